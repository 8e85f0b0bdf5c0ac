"""Subnets, and what lies where in one."""

from collections.abc import Iterable
from typing import Annotated

from msgspec import UNSET
from sqlalchemy import Index, or_, text

from kaon.networking.model import spans
from kaon.networking.model.base import Indexed, Maybe, Owned, OwnedDraft, Patch
from kaon.networking.model.networks import NETWORKS, is_callers_network
from kaon.networking.model.objects import ObjectTable, is_callers
from kaon.networking.model.rbac import is_granted
from kaon.networking.model.segments import SEGMENTS
from kaon.networking.model.subnet_pools import SUBNET_POOLS
from kaon.rest.policy import OPERATOR
from kaon.settings import Span
from kaon.store.tables import Column, Value, reference
from kaon.store.transaction import Transaction

IPV6_MODES = ("slaac", "dhcpv6-stateless", "dhcpv6-stateful")


class AllocationPool(Value):
    start: str
    end: str

    @property
    def span(self) -> Span:
        return spans.number(self.start), spans.number(self.end)


class Route(Value):
    destination: str
    nexthop: str


class Subnet(Owned):
    name: Indexed
    network_id: Annotated[str, reference(NETWORKS, cascades=True)]
    # Ports take their addresses from a network's subnets in this order.
    position: int = 0
    segment_id: Annotated[str | None, reference(SEGMENTS)]
    subnetpool_id: Annotated[str | None, reference(SUBNET_POOLS)]
    ip_version: int
    cidr: Annotated[str, Column(64)]
    gateway_ip: Annotated[str | None, Column(64)] = None
    allocation_pools: tuple[AllocationPool, ...]
    enable_dhcp: bool
    dns_nameservers: tuple[str, ...]
    host_routes: tuple[Route, ...]
    service_types: tuple[str, ...]
    ipv6_ra_mode: Annotated[str | None, Column(16)]
    ipv6_address_mode: Annotated[str | None, Column(16)]
    # The one that Neutron chose, if the subnet was adopted. Guests hold leases from it.
    dhcp_server_mac: Annotated[str | None, Column(17)] = None

    @property
    def is_autoconfigured(self) -> bool:
        """Whether a port's address follows from its MAC."""
        return (self.ipv6_address_mode or self.ipv6_ra_mode) in IPV6_MODES[:2]

    @property
    def pool_spans(self) -> list[Span]:
        return sorted(pool.span for pool in self.allocation_pools)

    @property
    def usable(self) -> Span:
        """All but the network and broadcast addresses, which a point-to-point subnet lacks."""
        first, last = spans.of_cidr(self.cidr)
        if last - first < 2:
            return first, last
        return first + 1, last - 1 if self.ip_version == 4 else last

    @property
    def total_ips(self) -> int:
        return spans.size(self.pool_spans or [self.usable])

    def contains(self, address: str) -> bool:
        is_same_family = spans.version(address) == self.ip_version
        return is_same_family and spans.contains(spans.of_cidr(self.cidr), spans.number(address))

    def can_hold(self, address: str) -> bool:
        """Whether a port can have it. An IPv6 gateway is by default the very first address."""
        return self.contains(address) and (
            self.ip_version == 6 or spans.contains(self.usable, spans.number(address))
        )

    def eui64_address(self, mac: str) -> str:
        octets = bytes.fromhex(mac.replace(":", ""))
        interface_id = int.from_bytes(octets[:3] + b"\xff\xfe" + octets[3:]) ^ (1 << 57)
        return spans.address(spans.of_cidr(self.cidr)[0] | interface_id, 6)


SUBNETS = ObjectTable(
    "subnets",
    Subnet,
    noun="subnet",
    parent=NETWORKS,
    sees_all=OPERATOR,
    visible=lambda subnets: or_(
        is_callers(subnets),
        is_callers_network(subnets.c.network_id),
        is_granted(subnets.c.network_id),
    ),
    has_tags=True,
    in_ovn=True,
)
# As text, since a database uses a partial index only for a query that has the same constants.
IS_AUTOCONFIGURED = text(f"coalesce(ipv6_address_mode, ipv6_ra_mode) IN {IPV6_MODES[:2]}")
Index(
    "ix_subnets_autoconfigured",
    *SUBNETS.c["network_id", "position"],
    sqlite_where=IS_AUTOCONFIGURED,
    postgresql_where=IS_AUTOCONFIGURED,
)


class SubnetDraft(OwnedDraft):
    network_id: str
    ip_version: int
    segment_id: str | None = None
    cidr: str | None = None
    subnetpool_id: str | None = None
    use_default_subnetpool: bool = False
    prefixlen: int | None = None
    gateway_ip: Maybe[str | None] = UNSET
    allocation_pools: tuple[AllocationPool, ...] = ()
    enable_dhcp: bool = True
    dns_nameservers: tuple[str, ...] = ()
    host_routes: tuple[Route, ...] = ()
    service_types: tuple[str, ...] = ()
    ipv6_ra_mode: str | None = None
    ipv6_address_mode: str | None = None


class SubnetPatch(Patch):
    segment_id: Maybe[str | None] = UNSET
    gateway_ip: Maybe[str | None] = UNSET
    allocation_pools: Maybe[tuple[AllocationPool, ...]] = UNSET
    enable_dhcp: Maybe[bool] = UNSET
    dns_nameservers: Maybe[tuple[str, ...]] = UNSET
    host_routes: Maybe[tuple[Route, ...]] = UNSET
    service_types: Maybe[tuple[str, ...]] = UNSET


def subnets_of(tx: Transaction, network_ids: Iterable[str]) -> dict[str | None, list[Subnet]]:
    return SUBNETS.group_by(tx, "network_id", network_ids, order="position")


def peer_routes(subnet: Subnet, siblings: Iterable[Subnet]) -> tuple[Route, ...]:
    """On a routed network, the other segments' subnets are reached through the gateway."""
    if not (subnet.segment_id and subnet.gateway_ip):
        return ()
    routed_already = {route.destination for route in subnet.host_routes}
    return tuple(
        Route(destination=peer.cidr, nexthop=subnet.gateway_ip)
        for peer in siblings
        if peer.segment_id != subnet.segment_id
        and peer.ip_version == subnet.ip_version
        and peer.cidr not in routed_already
    )


def all_host_routes(tx: Transaction, subnets: Iterable[Subnet]) -> dict[str, tuple[Route, ...]]:
    """What DHCP sends on each subnet: its own routes, and those to its peers."""
    by_id = {subnet.id: subnet for subnet in subnets}
    siblings = subnets_of(tx, (each.network_id for each in by_id.values() if each.segment_id))
    return {
        key: subnet.host_routes + peer_routes(subnet, siblings[subnet.network_id])
        for key, subnet in by_id.items()
    }
