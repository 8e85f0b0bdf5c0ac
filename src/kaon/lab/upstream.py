"""An upstream router: the next hop of an external subnet, with BIRD to answer BFD."""

from collections.abc import Sequence
from ipaddress import ip_address, ip_network
from urllib.parse import urlencode

from kaon.errors import KaonError
from kaon.host import network, programs
from kaon.lab import fabric, internet
from kaon.lab.nodes import FABRIC, INTERNET, UPSTREAM_NAMES, Lab, Node
from kaon.remote.cloud import Cloud, Json, is_uuid

# BFD settles on the slower end's interval, so the server's configuration decides.
BFD_TIMERS = "interval 100 ms; multiplier 3;"


def find_subnet(cloud: Cloud, name_or_id: str) -> Json:
    field = "id" if is_uuid(name_or_id) else "name"
    found: list[Json] = cloud.get(f"subnets?{urlencode({field: name_or_id})}")["subnets"]
    if len(found) != 1:
        raise KaonError(f"{len(found)} subnets have the name or ID {name_or_id!r}. Name just one.")
    return found[0]


def start(
    lab: Lab, cloud: Cloud, name: str, subnets: Sequence[Json], addresses: Sequence[str]
) -> tuple[list[str], list[str]]:
    """Replace any upstream of this name. Returns its addresses, and its BFD neighbours."""
    lab.require_up()
    if name not in UPSTREAM_NAMES:
        raise KaonError(f"An upstream router is named {UPSTREAM_NAMES[0]} to {UPSTREAM_NAMES[-1]}.")
    if programs.missing(["bird"]):
        raise KaonError("An upstream router needs bird. On Debian: apt install bird2")
    physnet = _physnet(cloud, subnets)
    own = _own_addresses(subnets, addresses)
    neighbours = _gateway_addresses(cloud, subnets)

    node = lab.node(name)
    _remove(node)
    node.create()
    with network.inside(node.namespace_path):
        internet.tune(forwarding=1, send_redirects=0)
    fabric.connect(lab.node(FABRIC), node, physnet)
    with network.inside(node.namespace_path) as ip:
        (index,) = ip.link_lookup(ifname=physnet)
        # OVN remembers a neighbour's MAC, so one that is started again must keep it.
        ip.link("set", index=index, address=f"02:00:00:00:01:{internet.number_of(node):02x}")
        for address in own:
            ip.addr("add", index=index, address=address)
    internet.connect(lab.node(INTERNET), node, [subnet["cidr"] for subnet in subnets])
    _start_bird(node, physnet, neighbours)
    return own, neighbours


def _remove(node: Node) -> None:
    """The cables go first: a namespace takes its devices with it only some time later."""
    if node.exists():
        with network.inside(node.namespace_path) as ip:
            for cable in (*fabric.PHYSNETS, internet.WAN):
                for index in ip.link_lookup(ifname=cable):
                    ip.link("del", index=index)
    node.remove()


def _physnet(cloud: Cloud, subnets: Sequence[Json]) -> str:
    network_id, *others = {subnet["network_id"] for subnet in subnets}
    if others:
        raise KaonError("An upstream router's subnets must be on one network.")
    found = cloud.get(f"networks/{network_id}")["network"]
    physnet = str(found.get("provider:physical_network"))
    if found.get("provider:network_type") != "flat" or physnet not in fabric.PHYSNETS:
        raise KaonError(
            f"An upstream router needs a flat network on one of {', '.join(fabric.PHYSNETS)}, "
            f"which network {network_id} is not."
        )
    return physnet


def _own_addresses(subnets: Sequence[Json], given: Sequence[str]) -> list[str]:
    """One with its prefix length for each subnet: a given one that fits, else the gateway_ip."""
    try:
        unused = [ip_address(address) for address in given]
    except ValueError as error:
        raise KaonError(f"{error}.") from None
    own = []
    for subnet in subnets:
        prefix = ip_network(subnet["cidr"])
        for reserved in internet.PREFIXES[prefix.version], internet.LINKS[prefix.version]:
            if prefix.overlaps(ip_network(reserved)):
                raise KaonError(f"{prefix} overlaps {reserved}, which the lab's internet uses.")
        address = next((address for address in unused if address in prefix), subnet["gateway_ip"])
        if not address:
            raise KaonError(f"Subnet {subnet['id']} has no gateway_ip. Give --address.")
        unused = [other for other in unused if other != address]
        own.append(f"{address}/{prefix.prefixlen}")
    if unused:
        raise KaonError(f"No subnet is left for {unused[0]}. Give at most one address in each.")
    return own


def _gateway_addresses(cloud: Cloud, subnets: Sequence[Json]) -> list[str]:
    query = f"device_owner=network:router_gateway&network_id={subnets[0]['network_id']}"
    held = (ip for port in cloud.get(f"ports?{query}")["ports"] for ip in port["fixed_ips"])
    return [ip["ip_address"] for ip in held if ip["subnet_id"] in (s["id"] for s in subnets)]


def _start_bird(node: Node, device: str, neighbours: list[str]) -> None:
    lines = [
        f"router id 0.0.0.{internet.number_of(node)};",
        f'log "{node.directory}/bird.log" all;',
        "protocol device {}",
        "protocol bfd {",
        f'  interface "{device}" {{ {BFD_TIMERS} }};',
        *(f'  neighbor {address} dev "{device}";' for address in neighbours),
        "}",
    ]
    config = node.directory / "bird.conf"
    config.write_text("\n".join(lines) + "\n")
    with network.inside(node.namespace_path):
        programs.run("bird", "-c", config, "-s", node.directory / "bird.ctl")
