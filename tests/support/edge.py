"""The usual edge site: two hosts that run agents, and reach OVN through `--ovn-listen`."""

import select
import socket
import time
from contextlib import ExitStack, contextmanager

from kaon.lab import chassis, fabric, nodes
from kaon.state import StateDir
from tests.support.lab import lab_beside_server
from tests.support.loopback import free_ports
from tests.support.relay import Relay
from tests.support.site import Site
from tests.support.traffic import namespace

HOSTS = "host1", "host2"
ARP = 0x0806


def line(lab, host, port):
    """Carries a host's connections from its own loopback to the server's."""
    with namespace(lab, host):
        door = socket.create_server(("127.0.0.1", port))
    return Relay(port, door)


class Edge(Site):
    """`guest` is on host2."""

    def __init__(self, lab, lines):
        super().__init__(lab, "host2")
        self.lines = lines

    def cable_node(self, port, physnet):
        """A machine with no switch, which has the port's addresses. Returns its place."""
        place = nodes.Lab(StateDir(self.lab.server.state_dir))
        (node := place.node("node")).create()
        fabric.connect(place.node(nodes.FABRIC), node, physnet)
        [fixed_ip] = port["fixed_ips"]
        with namespace(self.lab, node.name) as ip:
            [index] = ip.link_lookup(ifname=physnet)
            ip.link("set", index=index, address=port["mac_address"])
            ip.addr("add", index=index, address=fixed_ip["ip_address"], prefixlen=24)
            ip.route(
                "add",
                gateway=self.admin.show("subnet", {"id": fixed_ip["subnet_id"]})["gateway_ip"],
            )
        return node.name

    def holders(self, address, physnet, patience=5):
        """The hosts that answer ARP for an address, each asked on its own cable.

        It listens for half a second, and for up to `patience` seconds while none has answered.
        """
        mac, wanted = bytes.fromhex("020000fffffe"), socket.inet_aton(address)
        sender = mac + wanted[:3] + bytes([250])
        asked = bytes.fromhex("0806 0001 0800 06 04 0001") + sender + bytes(6) + wanted
        found = set()
        with ExitStack() as stack:
            with namespace(self.lab, "fabric"):
                wires = {
                    stack.enter_context(socket.socket(socket.AF_PACKET, socket.SOCK_RAW)): host
                    for host in HOSTS
                }
                for wire, host in wires.items():
                    wire.bind((f"{host}-{physnet}", 3))  # all protocols, ahead of the bridge
                    wire.send(b"\xff" * 6 + mac + asked)
            asked_at = time.monotonic()
            while (left := asked_at + (0.5 if found else patience) - time.monotonic()) > 0:
                for wire in select.select(list(wires), [], [], left)[0]:
                    frame, (_, protocol, kind, *_) = wire.recvfrom(2048)
                    is_answer = protocol == ARP and frame[:6] == mac and frame[28:32] == wanted
                    if is_answer and kind != socket.PACKET_OUTGOING:
                        found.add(wires[wire])
        return found


@contextmanager
def new_edge(config=""):
    [port] = free_ports(1)
    with (
        lab_beside_server("--ovn-listen", f"127.0.0.1:{port}", config=config) as lab,
        ExitStack() as stack,
    ):
        place = nodes.Lab(StateDir(lab.server.state_dir))
        place.directory.mkdir(mode=0o700)
        for host in map(place.node, HOSTS):
            host.create()
            # With no `ovn_remote`, it takes the listener that the server names.
            host.agent_file.write_text(
                f"[ovs]\nbridge_mappings = {','.join(f'{n}:br-{n}' for n in fabric.PHYSNETS)}\n"
                f"local_ip = {chassis.tunnel_address(host)}\n"
                f"datapath_type = {place.datapath.bridge_type}\n[kaon]\ngateway = true\n"
            )
        lines = {host: stack.enter_context(line(lab, host, port)) for host in HOSTS}
        lab.command("up", "--agent")
        yield Edge(lab, lines)
