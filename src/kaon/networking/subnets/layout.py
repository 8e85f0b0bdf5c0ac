"""What lies where in a subnet: its usable addresses, its gateway and its pools. No database."""

from ipaddress import ip_network

from kaon.errors import BadRequest, Conflict, InvalidInput
from kaon.networking import spans
from kaon.settings import Settings, Span
from kaon.store.transaction import Row

IPV6_MODES = ("slaac", "dhcpv6-stateless", "dhcpv6-stateful")


def is_autoconfigured(subnet: Row) -> bool:
    """Whether a port's address follows from its MAC."""
    return (subnet["ipv6_address_mode"] or subnet["ipv6_ra_mode"]) in IPV6_MODES[:2]


def eui64_address(subnet: Row, mac: str) -> str:
    octets = bytes.fromhex(mac.replace(":", ""))
    interface_id = int.from_bytes(octets[:3] + b"\xff\xfe" + octets[3:]) ^ (1 << 57)
    return spans.address(spans.of_cidr(subnet["cidr"])[0] | interface_id, 6)


def usable(subnet: Row) -> Span:
    """All but the network and broadcast addresses, which a point-to-point subnet lacks."""
    first, last = spans.of_cidr(subnet["cidr"])
    if last - first < 2:
        return first, last
    return first + 1, last - 1 if subnet["ip_version"] == 4 else last


def can_hold(subnet: Row, address: str) -> bool:
    if spans.version(address) != subnet["ip_version"]:
        return False
    # An IPv6 gateway is by default the subnet's very first address.
    within = usable(subnet) if subnet["ip_version"] == 4 else spans.of_cidr(subnet["cidr"])
    return spans.contains(within, spans.number(address))


def fill_in(subnet: Row) -> None:
    """The default gateway and pools."""
    version = subnet["ip_version"]
    first, last = spans.of_cidr(subnet["cidr"])
    if "gateway_ip" not in subnet:
        gateway = usable(subnet)[0] if version == 4 else first
        subnet["gateway_ip"] = spans.address(gateway, version) if first < last else None
    if not subnet["allocation_pools"]:
        gateway_span = [(spans.number(ip),) * 2 for ip in [subnet["gateway_ip"]] if ip]
        subnet["allocation_pools"] = [
            {"start": spans.address(start, version), "end": spans.address(end, version)}
            for start, end in spans.subtract([usable(subnet)], gateway_span)
        ]


def check_family(subnet: Row) -> None:
    version = subnet["ip_version"]
    given = {
        "cidr": [subnet["cidr"]],
        "gateway_ip": [subnet.get("gateway_ip")],
        "dns_nameservers": subnet["dns_nameservers"],
        "allocation_pools": [ip for pool in subnet["allocation_pools"] for ip in pool.values()],
        "host_routes": [ip for route in subnet["host_routes"] for ip in route.values()],
    }
    for name, addresses in given.items():
        for address in filter(None, addresses):
            if spans.version(address) != version:
                raise InvalidInput(f"{name} {address} does not match the ip_version {version}.")


def check(subnet: Row, settings: Settings) -> None:
    _check_dhcp(subnet)
    _check_ipv6_modes(subnet)
    _check_pools(subnet)
    _check_gateway(subnet)
    for name, limit, kind in (
        ("dns_nameservers", settings.max_dns_nameservers, "DNSNameServersExhausted"),
        ("host_routes", settings.max_host_routes, "HostRoutesExhausted"),
    ):
        if len(subnet[name]) > limit:
            raise BadRequest(f"A subnet takes at most {limit} {name}.", kind)


def _check_dhcp(subnet: Row) -> None:
    network = ip_network(subnet["cidr"])
    if network.prefixlen == 0:
        raise InvalidInput("A subnet cannot have the prefix length 0.")
    if not subnet["enable_dhcp"]:
        return
    if network.num_addresses < 4:
        raise InvalidInput(f"{network} is too small for DHCP. Set enable_dhcp to false.")
    if network.is_multicast or network.is_loopback or network.network_address.is_unspecified:
        raise InvalidInput(f"DHCP cannot hand out {network}: these are no host addresses.")


def _check_ipv6_modes(subnet: Row) -> None:
    modes = {subnet["ipv6_ra_mode"], subnet["ipv6_address_mode"]} - {None}
    if not modes:
        return
    if subnet["ip_version"] == 4:
        raise InvalidInput("ipv6_ra_mode and ipv6_address_mode are not valid for IPv4.")
    if len(modes) > 1:
        raise InvalidInput("ipv6_ra_mode and ipv6_address_mode must be equal if both are set.")
    if not subnet["enable_dhcp"]:
        raise InvalidInput("ipv6_ra_mode and ipv6_address_mode need enable_dhcp.")
    if is_autoconfigured(subnet) and not subnet["cidr"].endswith("/64"):
        raise InvalidInput(f"{modes.pop()} needs a /64, not {subnet['cidr']}.")


def _check_pools(subnet: Row) -> None:
    for pool in subnet["allocation_pools"]:
        name, span = f"{pool['start']}-{pool['end']}", spans.of_pool(pool)
        if span[0] > span[1]:
            raise BadRequest(f"The pool {name} ends before it starts.", "InvalidAllocationPool")
        if spans.subtract([span], [usable(subnet)]):
            message = f"The pool {name} spans beyond the host addresses of {subnet['cidr']}."
            raise BadRequest(message, "OutOfBoundsAllocationPool")
    if overlap := spans.find_overlap(map(spans.of_pool, subnet["allocation_pools"])):
        shared = spans.address(overlap[1][0], subnet["ip_version"])
        raise Conflict(f"Two allocation pools overlap at {shared}.", "OverlappingAllocationPools")


def _check_gateway(subnet: Row) -> None:
    if not (gateway := subnet["gateway_ip"]):
        return
    number = spans.number(gateway)
    if spans.contains(spans.of_cidr(subnet["cidr"]), number) and not can_hold(subnet, gateway):
        raise InvalidInput(f"Gateway {gateway} is the network or broadcast address of the subnet.")
    for pool in subnet["allocation_pools"]:
        if spans.contains(spans.of_pool(pool), number):
            raise Conflict(
                f"Gateway {gateway} lies in the allocation pool {pool['start']}-{pool['end']}.",
                "GatewayConflictWithAllocationPools",
            )


def peer_routes(subnet: Row, siblings: list[Row]) -> list[Row]:
    """On a routed network, the other segments' subnets are reached through the gateway."""
    if not (subnet["segment_id"] and subnet["gateway_ip"]):
        return []
    routed_already = {route["destination"] for route in subnet["host_routes"]}
    return [
        {"destination": peer["cidr"], "nexthop": subnet["gateway_ip"]}
        for peer in siblings
        if peer["segment_id"] != subnet["segment_id"]
        and peer["ip_version"] == subnet["ip_version"]
        and peer["cidr"] not in routed_already
    ]
