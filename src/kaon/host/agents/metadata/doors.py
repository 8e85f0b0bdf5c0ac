"""A network's door: a namespace with the service's addresses, and a veth from it to the switch.

Networks may share a CIDR, so each has a TCP stack of its own. The namespace has no name and no
process. This process's descriptors hold it, and it ends with them.

It has a route to each caller's address and to no other, and a fixed neighbour with the MAC of that
address's port. So an answer goes to that port, whoever asked.
"""

import ctypes
import os
import secrets
import socket
from collections.abc import Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from pathlib import Path

from kaon.host import network
from kaon.host.agents.metadata.guests import Caller
from kaon.networking.model.metadata import TCP_PORT

DEVICE_PREFIX = "kmd"
INSIDE = "eth0"
BACKLOG = 1024
# From the kernel's sched.h, if_addr.h and neighbour.h.
CLONE_NEWNET, IFA_F_NODAD, NUD_PERMANENT = 0x40000000, 0x02, 0x80

_SYSCTLS = {
    # A stranger's ARP request then makes no entry in the table that the whole host shares.
    "ipv4/conf/all/rp_filter": "1",
    "ipv4/conf/default/rp_filter": "1",
    "ipv4/conf/all/forwarding": "0",
    "ipv4/conf/default/accept_redirects": "0",
    "ipv4/conf/all/accept_redirects": "0",
    "ipv6/conf/all/forwarding": "0",
    "ipv6/conf/default/disable_ipv6": "0",
    "ipv6/conf/default/accept_ra": "0",
    "ipv6/conf/default/accept_redirects": "0",
    # No link-local address, which every host would have alike.
    "ipv6/conf/default/addr_gen_mode": "1",
}
_HAS_IPV6 = Path("/proc/sys/net/ipv6").exists()
# The one thread that enters doors. To others, a process is wherever its main thread is.
_TRAVELLER = ThreadPoolExecutor(1)


class Door:
    """For one thread at a time, in the switch's namespace."""

    def __init__(self, addresses: Sequence[str], *, in_userspace: bool) -> None:
        # Its MAC comes first.
        self.addresses = addresses
        # A name is never used twice, so the switch cannot take a new veth for one that has gone.
        self.device = DEVICE_PREFIX + secrets.token_hex(6)
        # Another thread reads it, so it is replaced and never changed.
        self.callers: Mapping[str, Caller] = {}
        self.listeners: list[socket.socket] = []
        self._neighbours: dict[str, str] = {}
        _TRAVELLER.submit(self._build, in_userspace).result()

    def admit(self, callers: Mapping[str, Caller]) -> None:
        """An address has no caller from before its way is changed until after."""
        wanted = {address: each.nic.mac for address, each in callers.items() if _is_usable(address)}
        if wanted != self._neighbours:
            self.callers = {
                a: c for a, c in callers.items() if self._neighbours.get(a) == c.nic.mac
            }
            _TRAVELLER.submit(self._route, wanted).result()
        self.callers = callers

    def close(self) -> None:
        """The veth goes with the namespace, once its listeners and connections are closed too."""
        self.callers = {}
        os.close(self._namespace)

    @property
    def _path(self) -> Path:
        return Path(f"/proc/self/fd/{self._namespace}")

    def _build(self, in_userspace: bool) -> None:
        with ExitStack() as undo:
            self._namespace = _new_namespace()
            undo.callback(os.close, self._namespace)
            with network.inside(None) as ip:
                network.add_veth(ip, self.device, INSIDE, self._path, address=self.addresses[0])
                # On the userspace datapath the host's kernel hears guests too, and must not answer.
                network.disable_ipv6(self.device)
                ip.link("set", ifname=self.device, arp=False, state="up")
            with network.inside(self._path) as ip:
                if in_userspace:
                    network.finish_checksums(INSIDE)
                (self._index,) = ip.link_lookup(ifname=INSIDE)
                ip.link("set", index=self._index, state="up")
                for address in filter(_is_usable, self.addresses[1:]):
                    own = {"address": address, "prefixlen": _length(address)}
                    ip.addr("add", index=self._index, flags=IFA_F_NODAD, **own)
                    self.listeners.append(undo.enter_context(self._listen(address)))
            undo.pop_all()

    def _listen(self, address: str) -> socket.socket:
        place = (address, TCP_PORT, 0, self._index) if ":" in address else (address, TCP_PORT)
        listener = socket.create_server(place, family=_family(address), backlog=BACKLOG)
        listener.setblocking(False)
        return listener

    def _route(self, wanted: dict[str, str]) -> None:
        with network.inside(self._path) as ip:
            for address, _ in self._neighbours.items() - wanted.items():
                ip.route("del", dst=f"{address}/{_length(address)}", oif=self._index)
                ip.neigh("del", dst=address, ifindex=self._index, family=_family(address))
            for address, mac in wanted.items() - self._neighbours.items():
                fixed = {"lladdr": mac, "state": NUD_PERMANENT, "family": _family(address)}
                ip.neigh("replace", dst=address, ifindex=self._index, **fixed)
                ip.route("replace", dst=f"{address}/{_length(address)}", oif=self._index)
        self._neighbours = wanted


def _new_namespace() -> int:
    with network.inside(None):
        if ctypes.CDLL(None, use_errno=True).unshare(CLONE_NEWNET):
            raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()))
        for name, value in _SYSCTLS.items():
            if _HAS_IPV6 or name.startswith("ipv4"):
                Path("/proc/sys/net", name).write_text(value)
        return os.open("/proc/thread-self/ns/net", os.O_RDONLY)


def _is_usable(address: str) -> bool:
    return _HAS_IPV6 or ":" not in address


def _family(address: str) -> socket.AddressFamily:
    return socket.AF_INET6 if ":" in address else socket.AF_INET


def _length(address: str) -> int:
    return 128 if ":" in address else 32
