"""Reads `network_data.yaml`, version 2, into the networks and subnets that should exist."""

from dataclasses import dataclass
from ipaddress import ip_address, ip_network
from itertools import pairwise

from kaon.provision import document, shapes
from kaon.provision.mistakes import Mistakes
from kaon.provision.shapes import Keys, ListOf, MapOf, Record
from kaon.provision.site import CTLPLANE, INDEX_TAG, NAME_TAG, VLAN_TAG, Cidr, Tags
from kaon.remote.cloud import Json

MAX_PHYSNET = 64

# The API's name for a field, and the file's for each family.
_FAMILY_KEYS = {
    "cidr": {4: "ip_subnet", 6: "ipv6_subnet"},
    "gateway_ip": {4: "gateway_ip", 6: "gateway_ipv6"},
    "allocation_pools": {4: "allocation_pools", 6: "ipv6_allocation_pools"},
    "host_routes": {4: "routes", 6: "routes_ipv6"},
}
MODE_KEYS = ("ipv6_address_mode", "ipv6_ra_mode")


def _family_shapes(version: int) -> dict[str, shapes.Shape]:
    address, cidr = shapes.address(version), shapes.cidr(version)
    pool = Keys("a pool", {"start": address, "end": address}, ("start", "end"))
    route = Keys("a route", {"destination": cidr, "nexthop": address}, ("destination", "nexthop"))
    by_field: list[shapes.Shape] = [cidr, address, ListOf(pool), ListOf(route)]
    return {keys[version]: s for keys, s in zip(_FAMILY_KEYS.values(), by_field, strict=True)}


def _vlan(text: str) -> int:
    if (number := int(shapes.integer(1, 4096)(text))) > 4094:
        raise shapes.Doubtful(number, "is above 4094, so no NIC can be given it")
    return number


_SUBNET = Keys(
    "a subnet",
    {
        **_family_shapes(4),
        **_family_shapes(6),
        **dict.fromkeys(MODE_KEYS, shapes.one_of("slaac", "dhcpv6-stateful", "dhcpv6-stateless")),
        "enable_dhcp": shapes.boolean,
        "dns_nameservers": ListOf(shapes.address(), 5),
        "vlan": _vlan,
        "physical_network": shapes.physnet,
        "network_type": shapes.one_of("flat", "vlan"),
        "segmentation_id": shapes.integer(1, 4096),
    },
)
_VERSION_1 = "That is version 1 of the format. Move it into an entry of `subnets`."
_NETWORK = Keys(
    "a network",
    {
        **dict.fromkeys(("name", "name_lower", "service_net_map_replace"), shapes.identifier),
        **dict.fromkeys(("admin_state_up", "shared", "vip", "ipv6"), shapes.boolean),
        "mtu": shapes.integer(1000, 65536),
        "dns_domain": shapes.dns_name,
        "subnets": MapOf(_SUBNET, shapes.text),
    },
    ("name", "subnets"),
    misplaced=dict.fromkeys(_SUBNET.shapes, _VERSION_1),
)


@dataclass
class WantedSubnet:
    entry: Record
    fields: Json
    cidr: Cidr
    tags: Tags
    segment: str
    physical_network: str


@dataclass
class WantedNetwork:
    entry: Record
    name: str
    tags: Tags
    subnets: list[WantedSubnet]

    def fields(self, cloud_domain: str) -> Json:
        label = self.entry["name"].lower().replace("_", "-").strip("-.")
        domain = self.entry.get("dns_domain", f"{label}.{cloud_domain}")
        return {
            "name": self.name,
            "admin_state_up": self.entry.get("admin_state_up", self.name == CTLPLANE),
            "shared": self.entry.get("shared", False),
            "mtu": self.entry.get("mtu", 1500),
            "dns_domain": domain.lower().rstrip(".") + ".",
        }


def read(mistakes: Mistakes) -> list[WantedNetwork]:
    entries = shapes.read(ListOf(_NETWORK), document.load(mistakes), "the file", mistakes) or []
    networks: list[WantedNetwork] = []
    lines: dict[str, int] = {}
    index = 0
    for entry in entries:
        name = entry.get("name_lower", entry["name"].lower())
        if first := lines.get(name) or lines.get(entry["name"]):
            mistakes.error(entry.line, f"The network on line {first} has this name. Rename one.")
            continue
        lines[name] = lines[entry["name"]] = entry.line
        if not entry["subnets"].lines:
            mistakes.error(entry.line_of("subnets"), "A network needs a subnet. Add one.")
        tags = {
            NAME_TAG: entry["name"],
            INDEX_TAG: str(index),
            "tripleo_vip": "true" if entry.get("vip") else None,
            "tripleo_service_net_map_replace": entry.get("service_net_map_replace"),
        }
        index += name != CTLPLANE
        subnets = (_subnet(entry, name, subnet, mistakes) for subnet in entry["subnets"])
        network = WantedNetwork(entry, name, tags, list(filter(None, subnets)))
        if name == CTLPLANE:
            network.tags = {}
        networks.append(network)
    return networks


def _subnet(network: Record, owner: str, name: str, mistakes: Mistakes) -> WantedSubnet | None:
    entry: Record = network["subnets"][name]
    version = _family(entry, network.get("ipv6", False), mistakes)
    keys = {field: by_family.get(version, "") for field, by_family in _FAMILY_KEYS.items()}
    if keys["cidr"] not in entry:
        return None
    cidr, gateway = ip_network(entry[keys["cidr"]]), entry.get(keys["gateway_ip"])
    pools = entry.get(keys["allocation_pools"], [])
    _check_gateway(cidr, gateway, entry.line_of(keys["gateway_ip"]), mistakes)
    _check_pools(cidr, gateway, pools, mistakes)
    routes = {tuple(sorted(r.items())): dict(r) for r in entry.get(keys["host_routes"], [])}
    fields = {
        "name": name,
        "ip_version": version,
        "cidr": str(cidr),
        "gateway_ip": gateway,
        "allocation_pools": [dict(pool) for pool in pools] or _whole_pool(cidr, gateway),
        "host_routes": list(routes.values()),
        "enable_dhcp": entry.get("enable_dhcp", False),
        **{key: entry[key] for key in MODE_KEYS if version == 6 and key in entry},
    }
    if (servers := entry.get("dns_nameservers")) is not None:
        fields["dns_nameservers"] = list(dict.fromkeys(servers))
        if any(ip_address(server).version != version for server in servers):
            mistakes.error(entry.line_of("dns_nameservers"), f"Give IPv{version} servers only.")
    if version == 6:
        _check_ipv6(network, entry, cidr, mistakes)
    segment = f"{owner}_{name}"
    # The installer put its first subnet on this physical network, and Ironic's ports name it.
    is_local = owner == CTLPLANE and name == next(iter(network["subnets"]))
    physnet = entry.get("physical_network", CTLPLANE if is_local else segment)
    if len(physnet) > MAX_PHYSNET or len(segment) > 255:
        mistakes.error(entry.line, "The name is too long for a physical network's. Shorten it.")
    return WantedSubnet(
        entry, fields, cidr, {VLAN_TAG: str(entry.get("vlan", 1))}, segment, physnet
    )


def _family(entry: Record, prefer_ipv6: bool, mistakes: Mistakes) -> int:
    """The one that is given; with both, the network's choice; with neither, 0."""
    given = [version for version, key in _FAMILY_KEYS["cidr"].items() if key in entry.lines]
    if not given:
        mistakes.error(entry.line, "A subnet needs `ip_subnet` or `ipv6_subnet`. Add one.")
        return 0
    for version in {4, 6} - set(given):
        cidr, *others = (keys[version] for keys in _FAMILY_KEYS.values())
        for key in entry.lines.keys() & {*others, *(MODE_KEYS if version == 6 else ())}:
            mistakes.error(entry.lines[key], f"{key} needs `{cidr}`. Add that, or remove this.")
    return given[-1 if prefer_ipv6 else 0]


def host_range(cidr: Cidr) -> range:
    """As numbers, the addresses that a port may have."""
    first, last = int(cidr.network_address), int(cidr.broadcast_address)
    if last - first < 2:
        return range(first, last + 1)
    return range(first + 1, last + (cidr.version == 6))


def pool_range(pool: Json) -> range:
    return range(int(ip_address(pool["start"])), int(ip_address(pool["end"])) + 1)


def _whole_pool(cidr: Cidr, gateway: str | None) -> list[Json]:
    hosts, address = host_range(cidr), type(cidr.network_address)
    spans = [hosts]
    if gateway and (number := int(ip_address(gateway))) in hosts:
        spans = [range(hosts.start, number), range(number + 1, hosts.stop)]
    return [{"start": str(address(s[0])), "end": str(address(s[-1]))} for s in spans if s]


def _check_gateway(cidr: Cidr, gateway: str | None, line: int, mistakes: Mistakes) -> None:
    if gateway and ip_address(gateway) not in cidr:
        if not ip_address(gateway).is_link_local:
            mistakes.warn(line, f"The gateway {gateway} lies outside {cidr}.")
    elif gateway and cidr.version == 4 and int(ip_address(gateway)) not in host_range(cidr):
        mistakes.error(line, f"{gateway} is no host's address in {cidr}. Correct the gateway.")


def _check_pools(cidr: Cidr, gateway: str | None, pools: list[Record], mistakes: Mistakes) -> None:
    hosts = host_range(cidr)
    for pool in pools:
        span = pool_range(pool)
        if not span:
            mistakes.error(pool.line, "The pool ends before it starts. Swap start and end.")
        elif span[0] not in hosts or span[-1] not in hosts:
            [whole] = _whole_pool(cidr, None)
            message = f"The pool leaves {cidr}. Keep it within {whole['start']} to {whole['end']}."
            mistakes.error(pool.line, message)
        elif gateway and int(ip_address(gateway)) in span:
            mistakes.error(pool.line, f"The pool holds the gateway, {gateway}. Leave that out.")
    for one, other in pairwise(sorted(pools, key=lambda pool: pool_range(pool).start)):
        if pool_range(other).start in pool_range(one):
            mistakes.error(other.line, f"The pool overlaps that on line {one.line}. Shrink one.")


def _check_ipv6(network: Record, entry: Record, cidr: Cidr, mistakes: Mistakes) -> None:
    modes, line = {entry[key] for key in MODE_KEYS if key in entry}, entry.line_of(*MODE_KEYS)
    if len(modes) > 1:
        mistakes.error(line, "ipv6_address_mode and ipv6_ra_mode differ. Make them equal.")
    if modes and not entry.get("enable_dhcp") and not entry.refused("enable_dhcp"):
        mistakes.error(line, "An IPv6 mode needs `enable_dhcp: true`. Add that, or remove it.")
    if modes - {"dhcpv6-stateful"} and cidr.prefixlen != 64:
        mistakes.error(line, f"This mode derives addresses from MACs. Make {cidr} a /64.")
    if network.get("mtu", 1500) < 1280:
        mistakes.error(network.line_of("mtu"), "IPv6 needs an mtu of 1280 or more. Raise it.")
