"""Makes the default ranges match the config file, at each start.

A network's ID does not depend on the range that it came from, so a range can shrink or go
under it: the network keeps working, and its ID is not handed out again.
"""

from collections.abc import Iterator

from kaon.networking import spans
from kaon.networking.segments import ids
from kaon.networking.segments.tables import segment_ranges
from kaon.rest import standard
from kaon.rest.context import timestamp
from kaon.settings import Settings
from kaon.store.transaction import Row, Transaction


def reload(tx: Transaction, settings: Settings) -> None:
    ids.lock(tx)
    stale = tx.find(segment_ranges, default=True)
    for wanted in _configured(settings):
        # A range that was resized is still the same range, and keeps its UUID.
        known = next((row for row in stale if _overlap(row, wanted)), None)
        if known is None:
            blank = {"name": "", "default": True, "shared": True, "project_id": None}
            tx.insert(segment_ranges, [standard.new_row(timestamp(), **blank, **wanted)])
            continue
        stale.remove(known)
        if ids.span_of(known) != ids.span_of(wanted):
            tx.update(segment_ranges, wanted, id=known["id"])
            standard.touch(tx, segment_ranges, [known["id"]])
    tx.delete_among(segment_ranges, "id", [row["id"] for row in stale])


def _overlap(one: Row, other: Row) -> bool:
    same_space = ids.space_of(one) == ids.space_of(other)
    return same_space and bool(spans.find_overlap([ids.span_of(one), ids.span_of(other)]))


def _configured(settings: Settings) -> Iterator[Row]:
    by_space = {
        ("geneve", ""): settings.geneve_ranges,
        ("vxlan", ""): settings.vxlan_ranges,
        ("gre", ""): settings.gre_ranges,
        **{("vlan", physnet): ranges for physnet, ranges in (settings.vlan_ranges or {}).items()},
    }
    for (kind, physnet), ranges in by_space.items():
        for first, last in spans.merge(ranges) if kind in settings.network_types else ():
            yield {
                "network_type": kind,
                "physical_network": physnet,
                "minimum": first,
                "maximum": last,
            }
