"""Sends packets from the lab's guests and sees what arrives.

A socket stays in the namespace that it was opened in, so one process can be every guest at once,
and a whole table of flows is tried in the time of one.
"""

import itertools
import os
import select
import socket
import struct
import time
import warnings
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass, replace
from ipaddress import ip_address
from unittest.mock import patch

from pyroute2 import netns

from kaon.host import programs
from kaon.host.switch import Switch
from kaon.lab import guest, nodes, vm
from kaon.remote.cloud import connect
from kaon.state import StateDir
from tests.support.ovn import Ovn
from tests.support.server import clean_environment

DEVICE = "eth0"
ETH_P_ALL = 3
FAMILY = {4: socket.AF_INET, 6: socket.AF_INET6}
RECORD_TYPES = {"A": 1, "AAAA": 28, "PTR": 12}
ATTEMPTS, ATTEMPT_SECONDS = 20, 0.5
# How long after the packets that pass one that should be dropped could still turn up.
STRAGGLER_SECONDS = 0.1

# Each attempt is a new connection, so none passes on the strength of an earlier one.
_source_ports = itertools.cycle(range(20000, 30000))


def _nodes(lab):
    return nodes.Lab(StateDir.locate(lab.server.state_dir))


def switch_of(lab, host):
    return Switch(_nodes(lab).host(host).directory)


def apply_changes(lab):
    """Until every host forwards as the API's objects say, with no cached verdict from before."""
    Ovn(lab.server).sync("hv")
    for host in _nodes(lab).hosts():
        Switch(host.directory).appctl("revalidator/purge")


@dataclass(frozen=True)
class Guest:
    """A port's guest, under the addresses that its packets are to carry."""

    name: str
    port: dict
    namespace: str
    mac: str
    addresses: dict

    def __repr__(self):
        return self.name

    def posing_as(self, *addresses, mac=None):
        """The same guest under other addresses, for `Udp`, `Ping` and `Claim`."""
        others = {ip_address(address).version: address for address in addresses}
        name = f"{self.name} as {' '.join(filter(None, [*addresses, mac]))}"
        return replace(self, name=name, mac=mac or self.mac, addresses=self.addresses | others)

    def run(self, *command):
        return programs.run("ip", "netns", "exec", self.namespace, *command)

    def socket(self, family, kind, protocol=0):
        netns.pushns()
        try:
            netns.setns(self.namespace, flags=0)
            return socket.socket(family, kind, protocol)
        finally:
            netns.popns()

    def wire(self):
        """Reads and writes whole frames."""
        wire = self.socket(socket.AF_PACKET, socket.SOCK_RAW)
        wire.bind((DEVICE, ETH_P_ALL))
        return wire

    def ask(self, request, address, port, source_port=0, seconds=ATTEMPT_SECONDS):
        """The answer to a UDP datagram, or None."""
        with self.socket(FAMILY[ip_address(address).version], socket.SOCK_DGRAM) as asker:
            asker.setsockopt(socket.SOL_SOCKET, socket.SO_BINDTODEVICE, DEVICE.encode())
            asker.setsockopt(socket.SOL_SOCKET, socket.SO_BROADCAST, 1)
            asker.bind(("", source_port))
            asker.settimeout(seconds)
            with suppress(OSError):  # no answer, or no source address yet
                asker.sendto(request, (address, port))
                return asker.recv(4096)
        return None

    def resolve(self, name, kind, resolver):
        """The A, AAAA or PTR records that come back, whether or not the resolver exists."""
        labels = b"".join(bytes([len(label)]) + label.encode() for label in name.split("."))
        question = labels + struct.pack("!xHH", RECORD_TYPES[kind], 1)
        answer = self.ask(struct.pack("!HHH6x", 7, 0x100, 1) + question, resolver, 53, seconds=0.3)
        records, rest = set(), (answer or b"")[12 + len(question) :]
        for _ in range(answer[7] if answer else 0):
            rest = rest[len(labels) + 1 :]  # OVN repeats the name in full
            (length,) = struct.unpack_from("!8xH", rest)
            data, rest = rest[10 : 10 + length], rest[10 + length :]
            records.add(_name(data) if kind == "PTR" else str(ip_address(data)))
        return records


@contextmanager
def booting(lab):
    """Yields a function that starts a guest, as `kaon lab vm` does but without its start-up time.

    When the block ends, OVN must match the database; the guests then go.
    """
    places, port_ids = _nodes(lab), []
    with (
        patch.dict(os.environ, clean_environment(), clear=True),  # never a developer's own cloud
        warnings.catch_warnings(action="ignore"),  # openstacksdk's, about its own code
    ):
        cloud = connect(places.state, None)

    def boot(name, port, host):
        port_ids.append(port["id"])
        vm.boot(places, cloud, cloud.find_port(port["id"]), places.host(host))
        port = lab.admin.show("port", port)
        [record] = guest.matching(places, port["id"])
        own = {ip_address(ip["ip_address"]).version: ip["ip_address"] for ip in port["fixed_ips"]}
        return Guest(name, port, record.node(places).namespace, port["mac_address"], own)

    try:
        yield boot
        Ovn(lab.server).settle()
    finally:
        for record in guest.guests(places):
            if record.port_id in port_ids:
                vm.remove(places, cloud, record)


@dataclass(frozen=True)
class Tcp:
    """A handshake between the guests' kernels, which takes both directions and ARP or ND."""

    source: Guest
    target: Guest
    version: int
    port: int

    @contextmanager
    def attempt(self):
        family, address = FAMILY[self.version], (self.target.addresses[self.version], self.port)
        with (
            self.target.socket(family, socket.SOCK_STREAM) as server,
            self.source.socket(family, socket.SOCK_STREAM) as client,
        ):
            server.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEPORT, 1)
            server.bind(address)
            server.listen()
            client.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
            client.bind((self.source.addresses[self.version], next(_source_ports)))
            client.setblocking(False)
            client.connect_ex(address)
            yield lambda: _is_connected(client)


@dataclass(frozen=True)
class _Frame:
    """One packet, one way. It is built here, so it can have any address and needs no ARP."""

    source: Guest
    target: Guest
    version: int

    @contextmanager
    def attempt(self):
        token, heard = os.urandom(16), []
        with self.source.wire() as out, self.target.wire() as into:
            out.send(_mac(self.target.mac) + _mac(self.source.mac) + self.payload(token))

            def arrived():
                for _ in range(1000):
                    if not select.select([into], [], [], 0)[0]:
                        break
                    heard.append(into.recv(65536))
                return any(token in frame for frame in heard)

            yield arrived

    def ends(self):
        return b"".join(ip_address(g.addresses[self.version]).packed for g in self.guests())

    def guests(self):
        return self.source, self.target

    def ip(self, protocol, body, checksum_at):
        """The EtherType and an IP packet, with the body's checksum filled in."""
        pseudo = self.ends() + struct.pack("!HH", protocol, len(body))
        covered = body if protocol == socket.IPPROTO_ICMP else pseudo + body
        body = body[:checksum_at] + _checksum(covered) + body[checksum_at + 2 :]
        if self.version == 6:
            header = struct.pack("!IHBB", 6 << 28, len(body), protocol, 255)
            return b"\x86\xdd" + header + self.ends() + body
        start = struct.pack("!BBHIBB", 0x45, 0, 20 + len(body), 0, 64, protocol)
        return b"\x08\x00" + start + _checksum(start + self.ends()) + self.ends() + body


@dataclass(frozen=True)
class Udp(_Frame):
    port: int = 9
    size: int = 100  # of the IP packet

    def payload(self, token):
        length = self.size - (20 if self.version == 4 else 40)
        header = struct.pack("!HHHH", next(_source_ports), self.port, length, 0)
        return self.ip(socket.IPPROTO_UDP, (header + token).ljust(length, b"\0"), 6)


@dataclass(frozen=True)
class Ping(_Frame):
    def payload(self, token):
        protocol, kind = (1, 8) if self.version == 4 else (58, 128)
        return self.ip(
            protocol, struct.pack("!BBHHH", kind, 0, 0, next(_source_ports), 1) + token, 2
        )


@dataclass(frozen=True)
class Claim(_Frame):
    """An ARP reply or a neighbour advertisement, which says that the source's address is here."""

    def payload(self, token):
        own, peer = (ip_address(g.addresses[self.version]).packed for g in self.guests())
        if self.version == 4:
            arp = struct.pack("!HHHBBH", 0x0806, 1, 0x0800, 6, 4, 2)
            return arp + _mac(self.source.mac) + own + _mac(self.target.mac) + peer + token
        options = b"\x02\x01" + _mac(self.source.mac) + b"\xfd\x03" + token.ljust(22, b"\0")
        return self.ip(58, struct.pack("!BBHI", 136, 0, 0, 1 << 29) + own + options, 2)


def expect(lab, passing, dropped=()):
    """The flows that must pass are the control for those that must not, which are sent first."""
    assert passing, "a check of what is dropped needs a control"
    apply_changes(lab)
    for _ in range(ATTEMPTS):
        with ExitStack() as stack:
            leaks = [(flow, stack.enter_context(flow.attempt())) for flow in dropped]
            missing = [(flow, stack.enter_context(flow.attempt())) for flow in passing]
            deadline = time.monotonic() + ATTEMPT_SECONDS
            while missing and time.monotonic() < deadline:
                time.sleep(0.005)
                missing = [(flow, arrived) for flow, arrived in missing if not arrived()]
            time.sleep(STRAGGLER_SECONDS if dropped else 0)
            leaked = [flow for flow, arrived in leaks if arrived()]
        assert not leaked, f"passed, and should not have: {leaked}"
        if not missing:
            return
    raise AssertionError(f"did not pass: {[flow for flow, _ in missing]}")


def _is_connected(client):
    with suppress(OSError):
        return bool(client.getpeername())
    return False


def _mac(text):
    return bytes.fromhex(text.replace(":", ""))


def _name(data):
    label, rest = data[1 : 1 + data[0]].decode(), data[1 + data[0] :]
    return f"{label}.{_name(rest)}" if rest[0] else label


def _checksum(data):
    total = sum(struct.unpack(f"!{len(data) // 2}H", data))
    return struct.pack("!H", 0xFFFF - total % 0xFFFF)
