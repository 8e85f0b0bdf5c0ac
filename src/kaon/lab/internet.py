"""The one host behind all upstream routers. It answers on two whole documentation prefixes."""

from collections.abc import Iterable
from ipaddress import ip_network
from pathlib import Path

from kaon.host import network, programs
from kaon.lab.nodes import UPSTREAM_NAMES, Node

PREFIXES = {4: "203.0.113.0/24", 6: "2001:db8:ffff::/64"}
# Its links to the upstream routers are numbered from these.
LINKS = {4: "198.19.0.0/24", 6: "2001:db8:fffe::/64"}
LINK_LENGTH = {4: 31, 6: 127}
WAN = "wan"


def number_of(upstream: Node) -> int:
    return UPSTREAM_NAMES.index(upstream.name) + 1


def connect(internet: Node, upstream: Node, cidrs: Iterable[str]) -> None:
    """Link the two. The lowest-numbered upstream whose link is up gets a prefix's replies."""
    internet.create()
    with network.inside(internet.namespace_path) as ip:
        tune(ignore_routes_with_linkdown=1)
        network.add_veth(ip, upstream.name, WAN, upstream.namespace_path)
        network.finish_checksums(upstream.name)
    number = number_of(upstream)
    near_side, far_side = [f"link set {upstream.name} up"], [f"link set {WAN} up"]
    for cidr in cidrs:
        version = ip_network(cidr).version
        near, far = (ip_network(LINKS[version])[2 * number + end] for end in (0, 1))
        own = ip_network(PREFIXES[version])[1]
        near_side += [
            f"address replace {own} dev lo{' nodad' if version == 6 else ''}",
            f"route replace local {PREFIXES[version]} dev lo",
            f"address replace {near}/{LINK_LENGTH[version]} dev {upstream.name}",
            f"route replace {cidr} via {far} metric {number} src {own}",
        ]
        far_side += [
            f"address replace {far}/{LINK_LENGTH[version]} dev {WAN}",
            f"route replace {PREFIXES[version]} via {near}",
        ]
    for node, commands in (upstream, far_side), (internet, near_side):
        _script(node).write_text("\n".join(commands) + "\n")
        _run_script(node)


def set_link(upstream: Node, *, working: bool) -> None:
    if working:
        _run_script(upstream)  # a link that goes down loses its routes
    else:
        programs.run("ip", "-netns", upstream.namespace, "link", "set", WAN, "down")


def tune(**settings: int) -> None:
    """In this thread's namespace, for both IP versions and for devices yet to be made.

    Paths may be asymmetric, and addresses are usable at once.
    """
    for name, value in {"rp_filter": 0, "accept_dad": 0, "accept_ra": 0, **settings}.items():
        for scope in "all", "default":
            for setting in Path("/proc/sys/net").glob(f"ipv[46]/conf/{scope}/{name}"):
                setting.write_text(str(value))


def _script(node: Node) -> Path:
    return node.directory / "wan.batch"


def _run_script(node: Node) -> None:
    programs.run("ip", "-netns", node.namespace, "-batch", _script(node))
