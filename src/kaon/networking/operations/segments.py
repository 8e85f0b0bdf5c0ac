"""Adds segments to networks, and deletes them."""

from collections.abc import Collection, Mapping

from kaon.errors import Conflict, InvalidInput
from kaon.networking.model.base import drafted
from kaon.networking.model.context import Context
from kaon.networking.model.networks import NETWORKS, Network, NetworkPatch, WantedSegment
from kaon.networking.model.ports import PORTS
from kaon.networking.model.segments import SEGMENTS, Segment, SegmentDraft, max_mtu, segments_of
from kaon.networking.model.subnets import SUBNETS
from kaon.networking.operations import ports
from kaon.networking.operations.networks import update as update_network
from kaon.networking.subjects.routers import dependencies
from kaon.networking.subjects.segments import guest_tags, ids
from kaon.store.tables import replace
from kaon.store.transaction import Transaction


def create(ctx: Context, drafts: list[SegmentDraft], parents: Mapping[str, Network]) -> None:
    free, networks = ids.FreeIds(ctx.tx, ctx.settings), dict(parents)
    by_network, new = segments_of(ctx.tx, networks), []
    for draft in drafts:
        network, siblings = networks[draft.network_id], by_network[draft.network_id]
        if len(siblings) >= ids.MAX_SEGMENTS:
            raise InvalidInput(f"A network has at most {ids.MAX_SEGMENTS} segments.")
        position = siblings[-1].position + 1 if siblings else 0
        segment = free.take(drafted(WantedSegment, draft), network, position)
        guest_tags.check_segment(network, segment)
        siblings.append(segment)
        new.append(replace(segment, id=draft.id, name=draft.name, description=draft.description))
        mtu = max_mtu(ctx.settings, segment.network_type, segment.physical_network)
        if mtu < network.mtu:
            networks[network.id] = update_network(ctx, network, NetworkPatch(mtu=mtu))
    SEGMENTS.add(ctx.tx, new)
    _revise_networks(ctx.tx, networks)


def delete(ctx: Context, segment: Segment) -> None:
    subnet = SUBNETS.get(ctx.tx, segment_id=segment.id)
    user = subnet or ports.first_in_the_way(ctx, lambda: PORTS.get(ctx.tx, segment_id=segment.id))
    if user:
        noun = "subnet" if subnet else "port"
        message = f"Segment {segment.id} cannot be deleted: {noun} {user.id} is on it."
        raise Conflict(message, "SegmentInUse")
    if segment == segments_of(ctx.tx, [segment.network_id])[segment.network_id][0]:
        dependencies.check_first_segment_unused(ctx.tx, segment)
    ids.release(ctx.tx, [segment])
    _revise_networks(ctx.tx, [segment.network_id])
    SEGMENTS.remove(ctx, segment)


def _revise_networks(tx: Transaction, network_ids: Collection[str]) -> None:
    NETWORKS.touch(tx, network_ids)
    NETWORKS.mark(tx, network_ids)
