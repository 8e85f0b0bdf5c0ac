"""Creates, changes and deletes subnets."""

from collections import Counter
from collections.abc import Iterable, Mapping

from kaon.errors import BadRequest, Conflict, InvalidInput
from kaon.networking.model.base import patched
from kaon.networking.model.context import Context
from kaon.networking.model.networks import NETWORKS, Network
from kaon.networking.model.port_addresses import FIXED_IPS
from kaon.networking.model.ports import PORTS
from kaon.networking.model.segments import SEGMENTS
from kaon.networking.model.subnets import (
    SUBNETS,
    Subnet,
    SubnetDraft,
    SubnetPatch,
    peer_routes,
    subnets_of,
)
from kaon.networking.operations import router_ports
from kaon.networking.subjects import allocator, quotas, rbac, subnets
from kaon.networking.subjects.ports import addresses, metadata_ports
from kaon.networking.subjects.routers import dependencies
from kaon.networking.subjects.subnet_pools import cidrs
from kaon.store.tables import replace
from kaon.store.transaction import Transaction


def create(ctx: Context, drafts: list[SubnetDraft], networks: Mapping[str, Network]) -> None:
    tx = ctx.tx
    quotas.claim(ctx, "subnet", drafts)
    by_network, new = subnets_of(tx, networks), []
    _check_counts(drafts, by_network)
    for draft in drafts:
        subnets.check_family(draft)
    with_cidrs = cidrs.assign(ctx, drafts)
    _check_segments(ctx, with_cidrs)
    for draft, bare in zip(drafts, with_cidrs, strict=True):
        siblings = by_network[draft.network_id]
        position = siblings[-1].position + 1 if siblings else 0
        subnet = replace(subnets.with_defaults(bare, draft.gateway_ip), position=position)
        subnets.check(subnet, ctx.settings)
        subnets.check_mtu(subnet, networks[subnet.network_id])
        siblings.append(subnet)
        new.append(subnet)
    for siblings in by_network.values():
        subnets.check_together(siblings)
        cidrs.check_affinity(tx, siblings)
        _mark_peers(tx, siblings)
    added = SUBNETS.add(tx, new)
    addresses.autoconfigure(tx, added)
    external = rbac.external_among(tx, networks.keys())
    router_ports.address_waiting_gateways(ctx, (s for s in added if s.network_id in external))
    NETWORKS.touch(tx, networks)
    metadata_ports.note_subnets(ctx, networks)


def update(ctx: Context, before: Subnet, patch: SubnetPatch) -> None:
    tx, asked = ctx.tx, patched(before, patch)
    grows = subnets.parts(asked) > subnets.parts(before)
    is_alone = not (grows or before.segment_id or asked.segment_id)
    siblings = [] if is_alone else subnets_of(tx, [before.network_id])[before.network_id]
    if grows:
        subnets.check_parts(asked if each.id == asked.id else each for each in siblings)
    # Clients send back the routes that they read, those to the peers among them.
    derived = peer_routes(before, siblings)
    subnet = replace(asked, host_routes=tuple(r for r in asked.host_routes if r not in derived))
    subnets.check_family(subnet)
    subnets.check(subnet, ctx.settings)
    if subnet.gateway_ip != before.gateway_ip:
        dependencies.check_gateway_ip_unused(tx, before)
        dependencies.check_gateway_ip_can_route(tx, subnet)
    if subnet.segment_id != before.segment_id:
        only_one = len(siblings) == len(SEGMENTS.find(tx, network_id=subnet.network_id)) == 1
        if before.segment_id or not only_one:
            raise BadRequest(
                "A subnet can only move from no segment to one, while its network has one segment"
                " and one subnet.",
                "NoUpdateSubnetWhenMultipleSegmentsOnNetwork",
            )
        _check_segments(ctx, [subnet])
        PORTS.lock(tx, [port.id for port in PORTS.find(tx, network_id=subnet.network_id)])
        tx.update(PORTS.sql, {"segment_id": subnet.segment_id}, network_id=subnet.network_id)
    if asked != before:
        NETWORKS.touch(tx, [subnet.network_id])
        SUBNETS.revise(tx, before, subnet)


def delete(ctx: Context, subnet: Subnet) -> None:
    tx = ctx.tx
    if subnet.is_autoconfigured:
        dependencies.check_subnet_unused(tx, subnet)
        addresses.withdraw(tx, subnet)
    while held := FIXED_IPS.get(tx, subnet_id=subnet.id):
        if not metadata_ports.leave(ctx, held.port_id, subnet):
            message = f"Subnet {subnet.id} is in use: port {held.port_id} has {held.ip_address}."
            raise Conflict(message, "SubnetInUse")
    metadata_ports.note_subnets(ctx, [subnet.network_id])
    allocator.forget(tx, [subnet.id])
    if subnet.segment_id:
        _mark_peers(tx, SUBNETS.find(tx, network_id=subnet.network_id))
    NETWORKS.touch(tx, [subnet.network_id])
    SUBNETS.remove(ctx, subnet)


def _check_counts(drafts: list[SubnetDraft], stored: Mapping[str | None, list[Subnet]]) -> None:
    totals = Counter(draft.network_id for draft in drafts)
    totals.update({key: len(stored[key]) for key in totals})
    if max(totals.values()) > subnets.MAX_PER_NETWORK:
        raise InvalidInput(f"A network has at most {subnets.MAX_PER_NETWORK} subnets.")
    if sum(totals[d.network_id] for d in drafts if d.segment_id) > subnets.MAX_PEER_ROUTES:
        raise InvalidInput(
            "Each subnet of a routed network has routes to the others, and a request makes at"
            f" most {subnets.MAX_PEER_ROUTES} such pairs. Split it."
        )


def _check_segments(ctx: Context, wanted: list[Subnet]) -> None:
    named = SEGMENTS.fetch_all(ctx, [subnet.segment_id for subnet in wanted if subnet.segment_id])
    for subnet in wanted:
        if subnet.segment_id and named[subnet.segment_id].network_id != subnet.network_id:
            message = f"Segment {subnet.segment_id} belongs to another network."
            raise BadRequest(message, "NetworkIdsDontMatch")


def _mark_peers(tx: Transaction, siblings: Iterable[Subnet]) -> None:
    """Their routes to each other change."""
    SUBNETS.mark(tx, (subnet.id for subnet in siblings if subnet.segment_id))
