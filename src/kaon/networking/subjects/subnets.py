"""What makes a subnet sound, alone and beside the others of its network. No database."""

from collections.abc import Iterable, Sequence
from ipaddress import ip_network

from msgspec import UNSET

from kaon.errors import BadRequest, Conflict, InvalidInput
from kaon.networking.model import spans
from kaon.networking.model.base import Maybe
from kaon.networking.model.networks import Network
from kaon.networking.model.subnets import AllocationPool, Subnet, SubnetDraft
from kaon.settings import Settings
from kaon.store.tables import replace

MAX_PER_NETWORK = 2000
# Every port gets an address in each of these.
MAX_AUTOCONFIGURED = 16
# Pools and service types, over a network's subnets. A port's create may read them all.
MAX_PARTS_PER_NETWORK = 20_000
# New subnets on segments, times all of their network's: the reply has a route for each such pair.
MAX_PEER_ROUTES = 250_000
MIN_MTU = {4: 68, 6: 1280}


def with_defaults(subnet: Subnet, gateway_ip: Maybe[str | None]) -> Subnet:
    """With a gateway and pools, if the request did not say."""
    version, (first, last) = subnet.ip_version, spans.of_cidr(subnet.cidr)
    if gateway_ip is UNSET:
        lowest = subnet.usable[0] if version == 4 else first
        gateway_ip = spans.address(lowest, version) if first < last else None
    gateway = [(spans.number(gateway_ip), spans.number(gateway_ip))] if gateway_ip else []
    pools = subnet.allocation_pools or tuple(
        AllocationPool(start=spans.address(start, version), end=spans.address(end, version))
        for start, end in spans.subtract([subnet.usable], gateway)
    )
    return replace(subnet, gateway_ip=gateway_ip, allocation_pools=pools)


def check_family(subnet: Subnet | SubnetDraft) -> None:
    version = subnet.ip_version
    given: dict[str, Sequence[object]] = {
        "cidr": [subnet.cidr],
        "gateway_ip": [subnet.gateway_ip],
        "dns_nameservers": subnet.dns_nameservers,
        "allocation_pools": [ip for p in subnet.allocation_pools for ip in (p.start, p.end)],
        "host_routes": [ip for r in subnet.host_routes for ip in (r.destination, r.nexthop)],
    }
    for name, addresses in given.items():
        for address in addresses:
            if isinstance(address, str) and spans.version(address) != version:
                raise InvalidInput(f"{name} {address} does not match the ip_version {version}.")


def check(subnet: Subnet, settings: Settings) -> None:
    _check_dhcp(subnet)
    _check_ipv6_modes(subnet)
    _check_pools(subnet)
    _check_gateway(subnet)
    if len(subnet.dns_nameservers) > (most := settings.max_dns_nameservers):
        message = f"A subnet takes at most {most} dns_nameservers."
        raise BadRequest(message, "DNSNameServersExhausted")
    if len(subnet.host_routes) > (most := settings.max_host_routes):
        raise BadRequest(f"A subnet takes at most {most} host_routes.", "HostRoutesExhausted")


def check_mtu(subnet: Subnet, network: Network) -> None:
    version = subnet.ip_version
    if network.mtu < (needed := MIN_MTU[version]):
        message = f"IPv{version} needs MTU {needed} on network {network.id}, not {network.mtu}."
        raise Conflict(message, "NetworkMTUSubnetConflict")


def check_together(siblings: Sequence[Subnet]) -> None:
    check_parts(siblings)
    if sum(subnet.is_autoconfigured for subnet in siblings) > MAX_AUTOCONFIGURED:
        message = f"A network has at most {MAX_AUTOCONFIGURED} SLAAC or stateless subnets."
        raise InvalidInput(message)
    if len({bool(subnet.segment_id) for subnet in siblings}) > 1:
        message = "Either all subnets of a network are on a segment, or none is."
        raise BadRequest(message, "SubnetsNotAllAssociatedWithSegments")
    if overlap := spans.find_cidr_overlap(subnet.cidr for subnet in siblings):
        raise InvalidInput(
            f"Subnet {overlap[1]} overlaps with another subnet, {overlap[0]}, on network"
            f" {siblings[0].network_id}."
        )


def parts(subnet: Subnet) -> int:
    return len(subnet.allocation_pools) + len(subnet.service_types)


def check_parts(siblings: Iterable[Subnet]) -> None:
    if sum(map(parts, siblings)) > MAX_PARTS_PER_NETWORK:
        raise InvalidInput(
            f"A network's subnets have at most {MAX_PARTS_PER_NETWORK} allocation pools and"
            " service types in all."
        )


def _check_dhcp(subnet: Subnet) -> None:
    network = ip_network(subnet.cidr)
    if network.prefixlen == 0:
        raise InvalidInput("A subnet cannot have the prefix length 0.")
    if not subnet.enable_dhcp:
        return
    if network.num_addresses < 4:
        raise InvalidInput(f"{network} is too small for DHCP. Set enable_dhcp to false.")
    if network.is_multicast or network.is_loopback or network.network_address.is_unspecified:
        raise InvalidInput(f"DHCP cannot hand out {network}: these are no host addresses.")


def _check_ipv6_modes(subnet: Subnet) -> None:
    modes = {subnet.ipv6_ra_mode, subnet.ipv6_address_mode} - {None}
    if not modes:
        return
    if subnet.ip_version == 4:
        raise InvalidInput("ipv6_ra_mode and ipv6_address_mode are not valid for IPv4.")
    if len(modes) > 1:
        raise InvalidInput("ipv6_ra_mode and ipv6_address_mode must be equal if both are set.")
    if not subnet.enable_dhcp:
        raise InvalidInput("ipv6_ra_mode and ipv6_address_mode need enable_dhcp.")
    if subnet.is_autoconfigured and not subnet.cidr.endswith("/64"):
        raise InvalidInput(f"{modes.pop()} needs a /64, not {subnet.cidr}.")


def _check_pools(subnet: Subnet) -> None:
    for pool in subnet.allocation_pools:
        name, (first, last) = f"{pool.start}-{pool.end}", pool.span
        if first > last:
            raise BadRequest(f"The pool {name} ends before it starts.", "InvalidAllocationPool")
        if spans.subtract([pool.span], [subnet.usable]):
            message = f"The pool {name} spans beyond the host addresses of {subnet.cidr}."
            raise BadRequest(message, "OutOfBoundsAllocationPool")
    if overlap := spans.find_overlap(subnet.pool_spans):
        shared = spans.address(overlap[1][0], subnet.ip_version)
        raise Conflict(f"Two allocation pools overlap at {shared}.", "OverlappingAllocationPools")


def _check_gateway(subnet: Subnet) -> None:
    if not (gateway := subnet.gateway_ip):
        return
    if subnet.contains(gateway) and not subnet.can_hold(gateway):
        raise InvalidInput(f"Gateway {gateway} is the network or broadcast address of the subnet.")
    for pool in subnet.allocation_pools:
        if spans.contains(pool.span, spans.number(gateway)):
            message = f"Gateway {gateway} lies in the allocation pool {pool.start}-{pool.end}."
            raise Conflict(message, "GatewayConflictWithAllocationPools")
