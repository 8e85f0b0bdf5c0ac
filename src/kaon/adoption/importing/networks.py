"""Networks with their segments and subnets, and the pools that those come from."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from itertools import count
from typing import TypeVar

import msgspec

from kaon.adoption import kinds
from kaon.adoption.importing.intake import Intake
from kaon.networking.model.networks import NETWORKS, Network
from kaon.networking.model.routers import Router
from kaon.networking.model.segments import (
    SEGMENT_RANGES,
    SEGMENTS,
    Segment,
    SegmentRange,
    id_space,
)
from kaon.networking.model.subnet_pools import (
    ADDRESS_SCOPES,
    SUBNET_POOLS,
    AddressScope,
    SubnetPool,
)
from kaon.networking.model.subnets import SUBNETS, AllocationPool, Route, Subnet, peer_routes
from kaon.networking.subjects import allocator
from kaon.rest import values
from kaon.settings import NETWORK_TYPES
from kaon.store.tables import replace

Hinted = TypeVar("Hinted", Network, Router)

_DELEGATED = "prefix_delegation"


class _Provider(msgspec.Struct, rename=lambda name: f"provider:{name}"):
    network_type: str | None = None
    physical_network: str | None = None
    segmentation_id: int | None = None


class _Parts(_Provider, rename=None):
    segments: Sequence[_Provider] = msgspec.field(default=(), name="segments")
    subnets: Sequence[str] = msgspec.field(default=(), name="subnets")


def add(intake: Intake) -> None:
    intake.add(ADDRESS_SCOPES, intake.records(kinds.ADDRESS_SCOPE, AddressScope))
    intake.add(SUBNET_POOLS, intake.records(kinds.SUBNET_POOL, SubnetPool))
    intake.add(SEGMENT_RANGES, intake.records(kinds.SEGMENT_RANGE, SegmentRange))
    listed = intake.records(kinds.NETWORK, Network)
    networks = intake.add(NETWORKS, (in_default_zones(intake, kinds.NETWORK, n) for n in listed))
    parts = intake.extras(kinds.NETWORK, _Parts)
    taken = defaultdict(list)
    for segment in intake.add(SEGMENTS, _segments(intake, networks, parts)):
        taken[segment.space].append(segment.number)
    for space, numbers in taken.items():
        allocator.take(intake.tx, space, numbers)
    intake.add(SUBNETS, _subnets(intake, parts))


def in_default_zones(intake: Intake, kind: kinds.Kind, record: Hinted) -> Hinted:
    """Neutron applies that option whenever it chooses hosts, and Kaon once, at a create."""
    if record.availability_zone_hints or not intake.settings.default_zones:
        return record
    intake.findings.explain(kind.words, record.id, "availability_zone_hints")
    what = "It has no zone hints, and gets those of default_availability_zones."
    intake.findings.note(kind.words, record.id, what)
    return replace(record, availability_zone_hints=intake.settings.default_zones)


def spelt_routes(routes: Sequence[Route]) -> tuple[Route, ...]:
    return tuple(
        Route(destination=values.cidr(route.destination), nexthop=values.address(route.nexthop))
        for route in routes
    )


def _segments(
    intake: Intake, networks: list[Network], parts: dict[str, _Parts]
) -> Iterator[Segment]:
    """A network tells their order. Only the plugin `segments` tells their IDs."""
    listed = {
        (each.network_id, each.network_type, each.physical_network, each.segmentation_id): each
        for each in intake.records(kinds.SEGMENT, Segment, position=0, space="", number=0)
    }
    unnumbered = count()
    for network in networks:
        shown = parts[network.id]
        for position, each in enumerate(shown.segments or [shown]):
            if not (kind := each.network_type):
                continue
            physnet, number = each.physical_network, each.segmentation_id
            segment = listed.get((network.id, kind, physnet, number)) or Segment(
                network_id=network.id,
                position=position,
                network_type=kind,
                physical_network=physnet,
                segmentation_id=number,
                space="",
                number=0,
                created_at=network.created_at,
                updated_at=network.created_at,
            )
            if kind not in NETWORK_TYPES:
                number = next(unnumbered)
                what = f"It keeps the type {kind}, which Kaon carries in tunnels and never makes."
                intake.findings.note(kinds.NETWORK.words, network.id, what)
            space = id_space(kind, physnet)
            yield replace(segment, position=position, space=space, number=number or 0)


def _subnets(intake: Intake, parts: dict[str, _Parts]) -> Iterator[Subnet]:
    positions = {key: n for network in parts.values() for n, key in enumerate(network.subnets)}
    siblings = defaultdict(list)
    for subnet in intake.checked(kinds.SUBNET, intake.records(kinds.SUBNET, Subnet), _spelt):
        siblings[subnet.network_id].append(replace(subnet, position=positions.get(subnet.id, 0)))
    for own in siblings.values():
        for subnet in own:
            if subnet.subnetpool_id == _DELEGATED:
                intake.findings.explain(kinds.SUBNET.words, subnet.id, "subnetpool_id")
                intake.findings.loss(
                    kinds.SUBNET.words,
                    subnet.id,
                    "Its prefix was delegated. Kaon keeps it as it is, and never renews it.",
                    "Have the upstream router route that prefix statically.",
                )
                subnet = replace(subnet, subnetpool_id=None)
            # Neutron stores the routes to a routed network's other subnets. Kaon derives them.
            derived = set(peer_routes(replace(subnet, host_routes=()), own))
            yield replace(
                subnet, host_routes=tuple(r for r in subnet.host_routes if r not in derived)
            )


def _spelt(subnet: Subnet) -> Subnet:
    return replace(
        subnet,
        cidr=values.cidr(subnet.cidr),
        gateway_ip=subnet.gateway_ip and values.address(subnet.gateway_ip),
        allocation_pools=tuple(
            AllocationPool(start=values.address(pool.start), end=values.address(pool.end))
            for pool in subnet.allocation_pools
        ),
        dns_nameservers=tuple(map(values.address, subnet.dns_nameservers)),
        host_routes=spelt_routes(subnet.host_routes),
    )
