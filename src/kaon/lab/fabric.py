"""The physical network: one Linux bridge for each physnet, and one that carries the tunnels."""

from kaon.host import network
from kaon.lab.nodes import Node

UNDERLAY = "underlay"
PHYSNETS = ("public", "physnet0", "physnet1")
SEGMENTS = (UNDERLAY, *PHYSNETS)


def start(fabric: Node) -> None:
    fabric.create()
    with network.inside(fabric.namespace_path) as ip:
        network.disable_ipv6("default")
        for segment in SEGMENTS:
            if not ip.link_lookup(ifname=segment):
                ip.link("add", ifname=segment, kind="bridge", state="up")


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
