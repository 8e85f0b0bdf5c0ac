"""Creates, changes and deletes subnets."""

from collections.abc import Iterable, Mapping

from kaon.errors import BadRequest, Conflict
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
from kaon.networking.subjects.ports import addresses
from kaon.networking.subjects.routers import dependencies
from kaon.networking.subjects.subnet_pools import cidrs
from kaon.store.tables import replace
from kaon.store.transaction import Transaction


def create(ctx: Context, drafts: list[SubnetDraft], networks: Mapping[str, Network]) -> None:
    tx = ctx.tx
    for draft in drafts:
        subnets.check_family(draft)
    with_cidrs = cidrs.assign(ctx, drafts)
    quotas.claim(ctx, "subnet", drafts)
    by_network, new = subnets_of(tx, networks), []
    for draft, bare in zip(drafts, with_cidrs, strict=True):
        siblings = by_network[draft.network_id]
        position = siblings[-1].position + 1 if siblings else 0
        subnet = replace(subnets.with_defaults(bare, draft.gateway_ip), position=position)
        subnets.check(subnet, ctx.settings)
        subnets.check_mtu(subnet, networks[subnet.network_id])
        _check_segment(ctx, subnet)
        siblings.append(subnet)
        new.append(subnet)
    for siblings in by_network.values():
        subnets.check_together(siblings)
        cidrs.check_affinity(tx, siblings)
        _mark_peers(tx, siblings)
    added = SUBNETS.add(tx, new)
    for subnet in added:
        if subnet.is_autoconfigured:
            addresses.autoconfigure(tx, subnet)
    external = rbac.external_among(tx, networks.keys())
    for subnet in added:
        if subnet.network_id in external:
            router_ports.address_waiting_gateways(ctx, subnet)
    NETWORKS.touch(tx, networks)


def update(ctx: Context, before: Subnet, patch: SubnetPatch) -> None:
    tx, asked = ctx.tx, patched(before, patch)
    siblings = subnets_of(tx, [before.network_id])[before.network_id]
    # Clients send back the routes that they read, those to the peers among them.
    derived = peer_routes(before, siblings)
    subnet = replace(asked, host_routes=tuple(r for r in asked.host_routes if r not in derived))
    subnets.check_family(subnet)
    subnets.check(subnet, ctx.settings)
    if subnet.gateway_ip != before.gateway_ip:
        dependencies.check_gateway_ip_unused(tx, before)
    if subnet.segment_id != before.segment_id:
        only_one = len(siblings) == len(SEGMENTS.find(tx, network_id=subnet.network_id)) == 1
        if before.segment_id or not only_one:
            raise BadRequest(
                "A subnet can only move from no segment to one, while its network has one segment"
                " and one subnet.",
                "NoUpdateSubnetWhenMultipleSegmentsOnNetwork",
            )
        _check_segment(ctx, subnet)
        tx.update(PORTS.sql, {"segment_id": subnet.segment_id}, network_id=subnet.network_id)
    if asked != before:
        NETWORKS.touch(tx, [subnet.network_id])
        SUBNETS.change(tx, before, subnet, parts_changed=True)


def delete(ctx: Context, subnet: Subnet) -> None:
    tx = ctx.tx
    if subnet.is_autoconfigured:
        dependencies.check_subnet_unused(tx, subnet)
        addresses.withdraw(tx, subnet)
    if held := FIXED_IPS.get(tx, subnet_id=subnet.id):
        message = f"Subnet {subnet.id} is in use: port {held.port_id} has {held.ip_address}."
        raise Conflict(message, "SubnetInUse")
    allocator.forget(tx, [subnet.id])
    _mark_peers(tx, SUBNETS.find(tx, network_id=subnet.network_id))
    NETWORKS.touch(tx, [subnet.network_id])
    SUBNETS.remove(ctx, subnet)


def _check_segment(ctx: Context, subnet: Subnet) -> None:
    if subnet.segment_id and SEGMENTS.fetch(ctx, subnet.segment_id).network_id != subnet.network_id:
        message = f"Segment {subnet.segment_id} belongs to another network."
        raise BadRequest(message, "NetworkIdsDontMatch")


def _mark_peers(tx: Transaction, siblings: Iterable[Subnet]) -> None:
    """Their routes to each other change."""
    SUBNETS.mark(tx, (subnet.id for subnet in siblings if subnet.segment_id))
