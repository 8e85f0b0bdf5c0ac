"""Network segment ranges. Nothing here costs more for a larger range."""

from collections.abc import Collection
from itertools import pairwise

from sqlalchemy import bindparam, select

from kaon.errors import BadRequest, Conflict
from kaon.networking.model import spans
from kaon.networking.model.base import drafted, given, patched
from kaon.networking.model.context import Context
from kaon.networking.model.networks import NETWORKS
from kaon.networking.model.segments import (
    SEGMENT_RANGES,
    SEGMENTS,
    SegmentRange,
    SegmentRangeDraft,
    SegmentRangePatch,
)
from kaon.networking.subjects import allocator
from kaon.networking.subjects.segments import ids
from kaon.settings import SEGMENT_ID_BOUNDS, Span
from kaon.store.schema import among
from kaon.store.tables import replace
from kaon.store.transaction import Transaction

_range, _segment = SEGMENT_RANGES.c, SEGMENTS.c
_IN_SPACE = _segment.space == _range.network_type + ":" + _range.physical_network
_USERS = (
    select(_range.id, _segment.number, NETWORKS.c.project_id, _segment.network_id)
    .join_from(SEGMENT_RANGES.sql, SEGMENTS.sql, _IN_SPACE)
    .join(NETWORKS.sql)
    .where(among(_range.id, "ids"))
)
_ALL_USERS = _USERS.where(_segment.number.between(_range.minimum, _range.maximum))
_ONE_USER = _USERS.where(_segment.number.between(bindparam("first"), bindparam("last"))).limit(1)


def create(ctx: Context, drafts: list[SegmentRangeDraft]) -> None:
    ids.lock(ctx.tx)
    ranges = [_new(ctx, draft) for draft in drafts]
    _check_no_overlap(ctx.tx, ranges)
    SEGMENT_RANGES.add(ctx.tx, ranges)


def update(ctx: Context, before: SegmentRange, patch: SegmentRangePatch) -> None:
    _check_not_default(before)
    after = patched(before, patch)
    if after.span != before.span:
        ids.lock(ctx.tx)
        _check_bounds(after)
        _check_no_overlap(ctx.tx, [after])
        for dropped in spans.subtract([before.span], [after.span]):
            _check_unused(ctx.tx, before, dropped)
    SEGMENT_RANGES.change(ctx.tx, before, after)


def delete(ctx: Context, held: SegmentRange) -> None:
    _check_not_default(held)
    ids.lock(ctx.tx)
    _check_unused(ctx.tx, held, held.span)
    SEGMENT_RANGES.remove(ctx, held)


def used_ids(tx: Transaction, ranges: Collection[SegmentRange]) -> list[dict[int, str]]:
    """For each range, the IDs in use, with the projects of their networks."""
    used: dict[str, dict[int, str]] = {each.id: {} for each in ranges}
    for range_id, number, project_id, _ in tx.tuples(_ALL_USERS, ids=used.keys()):
        used[range_id][number] = project_id
    return list(used.values())


def free_ids(tx: Transaction, ranges: Collection[SegmentRange]) -> list[list[Span]]:
    taken = allocator.taken(tx, {each.space for each in ranges})
    return [spans.subtract([each.span], taken[each.space]) for each in ranges]


def _new(ctx: Context, draft: SegmentRangeDraft) -> SegmentRange:
    kind, shared = draft.network_type, given(draft.shared, not draft.project_id)
    if kind not in ctx.settings.network_types:
        message = f"Network type {kind} is not loaded: see [ml2] type_drivers."
        raise BadRequest(message, "NetworkSegmentRangeNetTypeNotSupported")
    if kind == "vlan" and not draft.physical_network:
        raise BadRequest("A VLAN range needs a physical_network.", "BadRequest")
    if shared and draft.project_id:
        raise BadRequest("A shared range has no project. Give shared or project_id.", "BadRequest")
    new = replace(
        drafted(SegmentRange, draft),
        physical_network=draft.physical_network if kind == "vlan" else "",
        shared=shared,
        project_id=None if shared else draft.project_id or ctx.caller.project_id,
    )
    _check_bounds(new)
    return new


def _check_bounds(wanted: SegmentRange) -> None:
    lowest, highest = SEGMENT_ID_BOUNDS[wanted.network_type]
    if not lowest <= wanted.minimum <= wanted.maximum <= highest:
        raise BadRequest(
            f"Range {wanted.label} needs {lowest} <= minimum <= maximum <= {highest}.",
            "NetworkVlanRangeError" if wanted.network_type == "vlan" else "NetworkTunnelRangeError",
        )


def _check_no_overlap(tx: Transaction, wanted: list[SegmentRange]) -> None:
    """With other ranges made through the API. Default ranges may be overlapped."""
    by_id = {each.id: each for each in SEGMENT_RANGES.find(tx, default=False) + wanted}
    for low, high in pairwise(sorted(by_id.values(), key=lambda each: (each.space, each.minimum))):
        if low.space == high.space and high.minimum <= low.maximum:
            new, other = (high, low) if high in wanted else (low, high)
            message = f"Range {new.label} overlaps range {other.id}, {other.label}."
            raise Conflict(message, "NetworkSegmentRangeOverlaps")


def _check_not_default(held: SegmentRange) -> None:
    if held.default:
        message = f"Range {held.id} is a default range, and read-only. Change it in ml2_conf.ini."
        raise BadRequest(message, "NetworkSegmentRangeDefaultReadOnly")


def _check_unused(tx: Transaction, held: SegmentRange, span: Span) -> None:
    if users := tx.tuples(_ONE_USER, ids=[held.id], first=span[0], last=span[1]):
        _, number, project_id, network_id = users[0]
        raise Conflict(
            f"ID {number} of range {held.id} is in use by network {network_id}"
            f" of project {project_id}.",
            "NetworkSegmentRangeReferencedByProject",
        )
