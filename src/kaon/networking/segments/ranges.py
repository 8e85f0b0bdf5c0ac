"""Network segment ranges. Nothing here costs more for a larger range."""

from dataclasses import replace
from itertools import chain, islice, pairwise

from sqlalchemy import bindparam, false, select

from kaon.errors import BadRequest, Conflict
from kaon.networking import allocator, spans
from kaon.networking.networks.tables import networks
from kaon.networking.segments import ids
from kaon.networking.segments.tables import segment_range_tags, segment_ranges, segments
from kaon.rest import filters, standard, tags, values
from kaon.rest.context import Context
from kaon.rest.policy import ADMIN, ANYONE
from kaon.rest.resource import REQUIRED, Field, Operation, Resource
from kaon.settings import SEGMENT_ID_BOUNDS, Span
from kaon.store.schema import among
from kaon.store.transaction import Row

MAX_LISTED = 65_536
MAX_LISTED_IN_REPLY = 32 * MAX_LISTED

_IN_SPACE = (
    segments.c.space == segment_ranges.c.network_type + ":" + segment_ranges.c.physical_network
)
_USERS = (
    select(segment_ranges.c.id, segments.c.number, networks.c.project_id, segments.c.network_id)
    .join_from(segment_ranges, segments, _IN_SPACE)
    .join(networks)
    .where(among(segment_ranges.c.id, "ids"))
)
_ALL_USERS = _USERS.where(segments.c.number.between(*segment_ranges.c["minimum", "maximum"]))
_ONE_USER = _USERS.where(segments.c.number.between(bindparam("first"), bindparam("last"))).limit(1)


def create(ctx: Context, rows: list[Row]) -> None:
    ids.lock(ctx.tx)
    for row in rows:
        kind = row["network_type"]
        if kind not in ctx.settings.network_types:
            message = f"Network type {kind} is not loaded: see [ml2] type_drivers."
            raise BadRequest(message, "NetworkSegmentRangeNetTypeNotSupported")
        if kind != "vlan":
            row["physical_network"] = ""
        elif not row["physical_network"]:
            raise BadRequest("A VLAN range needs a physical_network.", "BadRequest")
        _settle_owner(ctx, row)
        _check_bounds(row)
        row["default"] = False
    _check_no_overlap(ctx, rows)
    ctx.tx.insert(segment_ranges, rows)


def update(ctx: Context, row: Row, changes: Row) -> None:
    _check_not_default(row)
    if changes.keys() & {"minimum", "maximum"}:
        ids.lock(ctx.tx)
        resized = row | changes
        _check_bounds(resized)
        _check_no_overlap(ctx, [resized])
        for dropped in spans.subtract([ids.span_of(row)], [ids.span_of(resized)]):
            _check_unused(ctx, row, dropped)


def delete(ctx: Context, row: Row) -> None:
    _check_not_default(row)
    ids.lock(ctx.tx)
    _check_unused(ctx, row, ids.span_of(row))


def _settle_owner(ctx: Context, row: Row) -> None:
    row.setdefault("shared", not row["project_id"])
    if row["shared"] and row["project_id"]:
        raise BadRequest("A shared range has no project. Give shared or project_id.", "BadRequest")
    row["project_id"] = None if row["shared"] else row["project_id"] or ctx.caller.project_id


def _check_bounds(row: Row) -> None:
    lowest, highest = SEGMENT_ID_BOUNDS[row["network_type"]]
    if not lowest <= row["minimum"] <= row["maximum"] <= highest:
        raise BadRequest(
            f"Range {ids.describe(row)} needs {lowest} <= minimum <= maximum <= {highest}.",
            "NetworkVlanRangeError" if row["network_type"] == "vlan" else "NetworkTunnelRangeError",
        )


def _check_no_overlap(ctx: Context, rows: list[Row]) -> None:
    """With other ranges made through the API. Default ranges may be overlapped."""
    by_id = {row["id"]: row for row in chain(ctx.tx.find(segment_ranges, default=False), rows)}
    ordered = sorted(by_id.values(), key=lambda row: (ids.space_of(row), row["minimum"]))
    for low, high in pairwise(ordered):
        if ids.space_of(low) == ids.space_of(high) and high["minimum"] <= low["maximum"]:
            new, other = (high, low) if high in rows else (low, high)
            raise Conflict(
                f"Range {ids.describe(new)} overlaps range {other['id']}, {ids.describe(other)}.",
                "NetworkSegmentRangeOverlaps",
            )


def _check_not_default(row: Row) -> None:
    if row["default"]:
        raise BadRequest(
            f"Range {row['id']} is a default range, and read-only. Change it in ml2_conf.ini.",
            "NetworkSegmentRangeDefaultReadOnly",
        )


def _check_unused(ctx: Context, row: Row, span: Span) -> None:
    if user := ctx.tx.first(_ONE_USER, ids=[row["id"]], first=span[0], last=span[1]):
        raise Conflict(
            f"ID {user['number']} of range {row['id']} is in use by network {user['network_id']}"
            f" of project {user['project_id']}.",
            "NetworkSegmentRangeReferencedByProject",
        )


def _load_used(ctx: Context, rows: list[Row]) -> None:
    used = {row["id"]: row.setdefault("used", {}) for row in rows}
    for range_id, number, project_id, _ in ctx.tx.tuples(_ALL_USERS, ids=used.keys()):
        used[range_id][str(number)] = project_id


def _load_free_spans(ctx: Context, rows: list[Row]) -> None:
    if "available_ranges" in rows[0]:
        return
    taken = allocator.taken(ctx.tx, set(map(ids.space_of, rows)))
    for row in rows:
        free = spans.subtract([ids.span_of(row)], taken[ids.space_of(row)])
        row["available_ranges"] = [{"minimum": first, "maximum": last} for first, last in free]
        row["available_count"] = spans.size(free)


def _load_available(ctx: Context, rows: list[Row]) -> None:
    _load_free_spans(ctx, rows)
    room = MAX_LISTED_IN_REPLY
    for row in rows:
        free = (range(span["minimum"], span["maximum"] + 1) for span in row["available_ranges"])
        row["available"] = list(islice(chain.from_iterable(free), min(room, MAX_LISTED)))
        room -= len(row["available"])


def _drop_from_defaults(_: Context, rows: list[Row]) -> None:
    for row in rows:
        if row["default"]:  # as in Neutron, they lack these keys
            del row["name"], row["project_id"]


_BOUND = values.integer(1, 2**63 - 1)

SEGMENT_RANGES = Resource(
    "network_segment_range",
    "The IDs that project networks take: shared, or kept for one project.",
    segment_ranges,
    [
        standard.ID,
        replace(standard.NAME, load=_drop_from_defaults),
        standard.DESCRIPTION,
        Field("default", "From the config file, and read-only."),
        Field("shared", "True unless a project is given.", values.boolean, create=ANYONE),
        Field(
            "project_id",
            "The project that it is kept for.",
            values.optional(values.short_text),
            create=ANYONE,
            default=None,
            load=_drop_from_defaults,
        ),
        Field(
            "tenant_id",
            "The same as `project_id`, as an input.",
            values.optional(values.short_text),
            create=ANYONE,
            filter=filters.any_of("tenant_id", segment_ranges.c.project_id),
        ),
        Field(
            "network_type",
            f"One of {', '.join(SEGMENT_ID_BOUNDS)}.",
            values.one_of(*SEGMENT_ID_BOUNDS),
            create=ANYONE,
            default=REQUIRED,
        ),
        Field(
            "physical_network",
            "For vlan; empty otherwise.",
            values.optional(values.physnet, ""),
            create=ANYONE,
            default="",
        ),
        Field("minimum", "The first ID.", _BOUND, create=ANYONE, update=ANYONE, default=REQUIRED),
        Field("maximum", "The last ID.", _BOUND, create=ANYONE, update=ANYONE, default=REQUIRED),
        Field("used", "Each ID in use, with its network's project.", load=_load_used),
        Field(
            "available", f"The free IDs; the lowest {MAX_LISTED:,} at most.", load=_load_available
        ),
        Field("available_count", "How many IDs are free.", load=_load_free_spans),
        Field("available_ranges", "All free IDs, as spans.", load=_load_free_spans),
        tags.field(segment_range_tags),
        *standard.HISTORY,
    ],
    create=Operation(create, ADMIN),
    update=Operation(update, ADMIN),
    delete=Operation(delete, ADMIN),
    visible=false(),
    tags=segment_range_tags,
)
