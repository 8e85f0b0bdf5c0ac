"""Network segment ranges."""

from collections.abc import Iterator
from dataclasses import replace
from itertools import chain, islice

from msgspec import UNSET

from kaon.networking.crud import fields, filters, tags
from kaon.networking.crud.resource import Body, Create, Delete, Field, Resource, Update
from kaon.networking.model import spans
from kaon.networking.model.context import Context
from kaon.networking.model.segments import (
    SEGMENT_RANGES,
    SegmentRange,
    SegmentRangeDraft,
    SegmentRangePatch,
)
from kaon.networking.subjects.segments import ranges
from kaon.rest import values
from kaon.rest.policy import ADMIN
from kaon.settings import SEGMENT_ID_BOUNDS

MAX_LISTED = 65_536
MAX_LISTED_IN_REPLY = 32 * MAX_LISTED

_BOUND = values.integer(1, 2**63 - 1)
_PROJECT = values.optional(values.short_text)


def _load_used(ctx: Context, found: list[SegmentRange]) -> Iterator[Body]:
    for used in ranges.used_ids(ctx.tx, found):
        yield {"used": {str(number): project_id for number, project_id in used.items()}}


def _load_free_spans(ctx: Context, found: list[SegmentRange]) -> Iterator[Body]:
    for free in ranges.free_ids(ctx.tx, found):
        shown = [{"minimum": first, "maximum": last} for first, last in free]
        yield {"available_ranges": shown, "available_count": spans.size(free)}


def _load_available(ctx: Context, found: list[SegmentRange]) -> Iterator[Body]:
    room = MAX_LISTED_IN_REPLY
    for free in ranges.free_ids(ctx.tx, found):
        numbers = chain.from_iterable(range(first, last + 1) for first, last in free)
        listed = list(islice(numbers, min(room, MAX_LISTED)))
        room -= len(listed)
        yield {"available": listed}


def _drop_from_defaults(_: Context, found: list[SegmentRange]) -> list[Body]:
    """As in Neutron, they lack these keys."""
    return [{"name": UNSET, "project_id": UNSET} if each.default else {} for each in found]


SEGMENT_RANGE_RESOURCE = Resource(
    SEGMENT_RANGES,
    "The IDs that project networks take: shared, or kept for one project.",
    [
        fields.ID,
        replace(fields.NAME, load=_drop_from_defaults),
        fields.DESCRIPTION,
        Field("default", "From the config file, and read-only."),
        Field("shared", "True unless a project is given.", values.boolean),
        Field("project_id", "The project that it is kept for.", _PROJECT, load=_drop_from_defaults),
        Field(
            "tenant_id",
            "The same as `project_id`, as an input.",
            _PROJECT,
            filter=filters.any_of("tenant_id", SEGMENT_RANGES.c.project_id),
        ),
        Field(
            "network_type",
            f"One of {', '.join(SEGMENT_ID_BOUNDS)}.",
            values.one_of(*SEGMENT_ID_BOUNDS),
        ),
        Field(
            "physical_network", "For vlan; empty otherwise.", values.optional(values.physnet, "")
        ),
        Field("minimum", "The first ID.", _BOUND),
        Field("maximum", "The last ID.", _BOUND),
        Field("used", "Each ID in use, with its network's project.", load=_load_used),
        Field(
            "available", f"The free IDs; the lowest {MAX_LISTED:,} at most.", load=_load_available
        ),
        Field("available_count", "How many IDs are free.", load=_load_free_spans),
        Field("available_ranges", "All free IDs, as spans.", load=_load_free_spans),
        tags.field(SEGMENT_RANGES),
        *fields.HISTORY,
    ],
    create=Create(SegmentRangeDraft, ranges.create, ADMIN),
    update=Update(SegmentRangePatch, ranges.update, ADMIN),
    delete=Delete(ranges.delete, ADMIN),
)
