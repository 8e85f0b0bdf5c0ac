"""How full each segment range is, by the count that `kaon doctor` and the metrics use."""

from kaon.dashboard import queries
from kaon.networking.api.segment_ranges import SEGMENT_RANGE_RESOURCE
from kaon.networking.crud.resource import Body
from kaon.networking.model.context import Context
from kaon.networking.subjects import usage


def summarise(ctx: Context) -> Body:
    uses = {use.labels["id"]: use for use in usage.of_segment_ranges(ctx.tx)}
    seen = queries.show_plainly(ctx, SEGMENT_RANGE_RESOURCE, uses.keys(), ("available_count",))
    return {
        "ranges": {
            key: {"used": use.used, "total": use.total, "reserved": use.reserved}
            for key, use in uses.items()
            if seen.get(key)
        }
    }
