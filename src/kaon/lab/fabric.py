"""The physical network: one Linux bridge for each physnet, and one that carries the tunnels."""

from kaon.host import network
from kaon.lab.nodes import Node

UNDERLAY = "underlay"
PHYSNETS = ("public", "physnet0", "physnet1")
SEGMENTS = (UNDERLAY, *PHYSNETS)
# On the underlay, for a server that runs in the fabric.
SERVER_ADDRESS = "198.18.0.254"


def start(fabric: Node) -> None:
    fabric.create()
    with network.inside(fabric.namespace_path) as ip:
        network.disable_ipv6("default")
        for segment in SEGMENTS:
            if not ip.link_lookup(ifname=segment):
                ip.link("add", ifname=segment, kind="bridge", state="up")


def add_server_address(fabric: Node) -> None:
    with network.inside(fabric.namespace_path) as ip:
        (index,) = ip.link_lookup(ifname=UNDERLAY)
        ip.addr("replace", index=index, address=SERVER_ADDRESS, prefixlen=24)


def connect(fabric: Node, node: Node, segment: str) -> None:
    """Lay a cable, which is `<segment>` in the node and `<node>-<segment>` in the fabric."""
    cable = f"{node.name}-{segment}"
    with network.inside(fabric.namespace_path) as ip:
        if not ip.link_lookup(ifname=cable):
            network.add_veth(ip, cable, segment, node.namespace_path)
        network.finish_checksums(cable)
        ip.link("set", ifname=cable, master=ip.link_lookup(ifname=segment)[0], state="up")
    with network.inside(node.namespace_path) as ip:
        network.finish_checksums(segment)
        ip.link("set", ifname=segment, state="up")
