"""The way from a guest to the metadata agent on its host.

Each switch has a `localport`, which exists on every host and whose frames leave none. It holds the
service's own addresses, so no subnet gives one up. Where Neutron left a metadata port, that is the
one: running guests have a route to its address, and its MAC in their caches.

The agent tells its callers apart by their addresses, so an address must say which port a request
came through. Port security sees to that. Where it is off, or admits other addresses too, a pair of
ACLs does. These rank above every security group.
"""

import re
from collections.abc import Iterable, Mapping, Sequence

import msgspec

from kaon.networking.model import spans
from kaon.networking.model.metadata import (
    DESCRIPTION_KEY,
    DEVICE_KEY,
    DEVICE_PREFIX,
    GROUP,
    MAC,
    PORT_PREFIX,
    PROJECT_KEY,
    TCP_PORT,
    Addressing,
    Description,
    sources,
)
from kaon.networking.model.networks import Network
from kaon.networking.model.port_addresses import Address, LocatedPort
from kaon.networking.model.segments import Segment
from kaon.networking.model.subnets import Route
from kaon.networking.model.topology import EVERYWHERE
from kaon.networking.subjects.ports import dns
from kaon.ovn.compile import switches
from kaon.ovn.rows import NbRow, Place, named, place
from kaon.settings import Settings

_SHUT, _OPEN, _GUARDED, _PROVEN = range(1010, 1014)
_PASS = "allow-stateless"
_HOST_NAME = re.compile(r"[a-zA-Z0-9]([-a-zA-Z0-9]{0,61}[a-zA-Z0-9])?")


def group_rows(settings: Settings) -> list[NbRow]:
    """What holds on every switch."""
    if not settings.metadata:
        return []
    request, reply = _request(settings), f"inport == @{GROUP} && tcp.src == {TCP_PORT}"
    impostor = f"{_at('src', _own(settings))} && tcp.src == {TCP_PORT}"
    rules = [
        ("from-lport", request, _OPEN, _PASS),
        ("to-lport", f"outport == @{GROUP} && {request}", _OPEN, _PASS),
        ("to-lport", f"outport == @{GROUP} && nd", _OPEN, _PASS),
        ("to-lport", f"outport == @{GROUP} && ip", _SHUT, "drop"),
        ("from-lport", reply, _OPEN, _PASS),
        ("to-lport", reply, _OPEN, _PASS),
        # A neighbour could otherwise hand a booting guest its own key and user data. No ACL stops
        # a tracked connection's replies, so the request must not reach it.
        ("from-lport", _for_service(settings), _SHUT, "drop"),
        ("from-lport", impostor, _SHUT, "drop"),
    ]
    within = place("Port_Group", GROUP, "acls")
    return [named("Port_Group", GROUP), *(_acl(within, *rule) for rule in rules)]


def network_rows(network: Network, neutrons: LocatedPort | None, settings: Settings) -> list[NbRow]:
    return _switch_rows(switches.switch_name(network.id, None), neutrons, settings)


def _switch_rows(switch: str, neutrons: LocatedPort | None, settings: Settings) -> list[NbRow]:
    if not settings.metadata:
        return []
    own_name = PORT_PREFIX + switch.removeprefix("neutron-")
    name = neutrons.id if neutrons and not _is_copy(neutrons) else own_name
    places = place("Logical_Switch", switch, "ports"), place("Port_Group", GROUP, "ports")
    held = [address.ip_address for address in neutrons.addresses] if neutrons else []
    addresses = {" ".join([_mac(neutrons), *held, *_own(settings)])}
    row = named("Logical_Switch_Port", name, *places, type="localport", addresses=addresses)
    if not neutrons:
        return [row]
    # The group's ACLs know only the usual MAC. No other port of this switch can have this one.
    request, within = _request(settings, neutrons), place("Logical_Switch", switch, "acls")
    ways = {"from-lport": request, "to-lport": f'outport == "{name}" && {request}'}
    acls = [_acl(within, direction, match, _OPEN, _PASS) for direction, match in ways.items()]
    for acl in acls:
        acl.key += f" {switch}"  # a port of another network may have it
    return [row, *acls]


def _is_copy(neutrons: LocatedPort) -> bool:
    """A network's port is on each of its switches, and only one row can have its name."""
    is_further = bool(neutrons.segment and neutrons.segment.position)
    return is_further and neutrons.port.device_id == DEVICE_PREFIX + neutrons.network.id


def next_hops(neutrons: Iterable[LocatedPort]) -> dict[str, str]:
    """By subnet, the address to which Neutron's DHCP has routed the service."""
    return {
        address.subnet.id: address.ip_address
        for port in neutrons
        for address in reversed(port.addresses)
    }


def segment_rows(segment: Segment, neutrons: LocatedPort | None, settings: Settings) -> list[NbRow]:
    """Nothing on a physnet is served, but for the external ports that `port_rows` lets in."""
    switch = switches.switch_name(segment.network_id, segment)
    rows = _switch_rows(switch, neutrons, settings) if segment.position else []
    if settings.metadata and segment.physical_network:
        rows.append(_guard(switch, switches.localnet_name(segment), settings))
    return rows


def port_rows(
    located: LocatedPort, neutrons: LocatedPort | None, settings: Settings
) -> list[NbRow]:
    if not settings.metadata:
        return []
    port, segment = located.port, located.segment
    switch = switches.switch_name(port.network_id, segment)
    if port.is_external and segment:
        inport, rows = switches.localnet_name(segment), []
    elif port.allowed_address_pairs or not port.port_security_enabled:
        inport, rows = port.id, [_guard(switch, port.id, settings)]
    else:
        return []
    own = sources(port.mac_address, (address.ip_address for address in located.addresses))
    sender = f'inport == "{inport}" && eth.src == {port.mac_address} && {_at("src", own)}'
    within = place("Logical_Switch", switch, "acls")
    match = f"{sender} && {_request(settings, neutrons)}"
    return [*rows, _acl(within, "from-lport", match, _PROVEN, _PASS)]


def labels(
    located: LocatedPort, host_routes: Mapping[str, Sequence[Route]], settings: Settings
) -> dict[str, str]:
    port = located.port
    if not settings.metadata or port.is_network_device:
        return {}
    addressing: list[Addressing] = []
    for address in located.addresses:
        routes = host_routes[address.subnet.id]
        addressing.append(_addressing(address, routes, addressing, settings))
    description = Description(
        hostname=_hostname(located, settings),
        network_id=port.network_id,
        mtu=located.network.mtu,
        addressing=tuple(addressing),
        is_novas=port.server_id is not None,
    )
    return {
        DEVICE_KEY: port.device_id,
        PROJECT_KEY: port.project_id,
        DESCRIPTION_KEY: msgspec.json.encode(description).decode(),
    }


def _hostname(located: LocatedPort, settings: Settings) -> str:
    port = located.port
    if port.dns_name:
        return dns.host_name(port.dns_name, settings.dns_domain)
    if _HOST_NAME.fullmatch(port.name):
        return port.name.lower()
    tail = located.addresses[0].ip_address if located.addresses else port.id[:8]
    return f"host-{re.sub('[.:]', '-', tail)}".rstrip("-")


def _addressing(
    address: Address, routes: Sequence[Route], earlier: Sequence[Addressing], settings: Settings
) -> Addressing:
    subnet, version = address.subnet, address.subnet.ip_version
    with_length = f"{address.ip_address}/{subnet.cidr.partition('/')[2]}"
    static = f"ipv{version}"
    if subnet.enable_dhcp:
        mode = subnet.ipv6_address_mode or subnet.ipv6_ra_mode
        method = "ipv4_dhcp" if version == 4 else f"ipv6_{mode}" if mode else static
        # DHCP gives a port one address of each version.
        is_leased = subnet.is_autoconfigured or all(each.method != method for each in earlier)
        if method != static and is_leased:
            return Addressing(with_length, method)
    hops = {route.destination: route.nexthop for route in routes}
    if subnet.gateway_ip and not any(each.method.startswith(static) for each in earlier):
        hops.setdefault(EVERYWHERE[version], subnet.gateway_ip)
    resolvers = subnet.dns_nameservers or settings.dns_servers
    usable = (each for each in resolvers if spans.version(each) == version and spans.number(each))
    return Addressing(with_length, static, tuple(hops.items()), tuple(usable))


def _own(settings: Settings) -> list[str]:
    return [settings.metadata_address, settings.metadata_address_v6]


def _at(end: str, addresses: Sequence[str]) -> str:
    listed = {v: ", ".join(a for a in addresses if spans.version(a) == v) for v in (4, 6)}
    terms = (f"ip{version}.{end} == {{{text}}}" for version, text in listed.items() if text)
    return f"({' || '.join(terms)})"


def _for_service(settings: Settings) -> str:
    return f"{_at('dst', _own(settings))} && tcp.dst == {TCP_PORT}"


def _mac(neutrons: LocatedPort | None) -> str:
    return neutrons.port.mac_address if neutrons else MAC


def _request(settings: Settings, neutrons: LocatedPort | None = None) -> str:
    """With any other MAC, it would be a way around a security group."""
    return f"eth.dst == {_mac(neutrons)} && {_for_service(settings)}"


def _guard(switch: str, inport: str, settings: Settings) -> NbRow:
    match = f'inport == "{inport}" && {_for_service(settings)}'
    return _acl(place("Logical_Switch", switch, "acls"), "from-lport", match, _GUARDED, "drop")


def _acl(within: Place, direction: str, match: str, priority: int, action: str) -> NbRow:
    columns = {"direction": direction, "priority": priority, "match": match, "action": action}
    return NbRow("ACL", f"{direction} {match}", columns, frozenset({within}))
