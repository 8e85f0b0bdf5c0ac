"""Makes the default ranges match the config file, at each start.

A network's ID does not depend on the range that it came from, so a range can shrink or go
under it: the network keeps working, and its ID is not handed out again.
"""

from kaon.networking.model import spans
from kaon.networking.model.segments import SEGMENT_RANGES, SegmentRange
from kaon.networking.subjects.segments import ids
from kaon.settings import SEGMENT_ID_BOUNDS, Settings
from kaon.store.tables import replace
from kaon.store.transaction import Transaction


def reload(tx: Transaction, settings: Settings) -> None:
    ids.lock(tx)
    stale = SEGMENT_RANGES.find(tx, default=True)
    for wanted in _configured(settings):
        # A range that was resized is still the same range, and keeps its UUID.
        if known := next((each for each in stale if _overlap(each, wanted)), None):
            stale.remove(known)
            resized = replace(known, minimum=wanted.minimum, maximum=wanted.maximum)
            SEGMENT_RANGES.change(tx, known, resized)
        else:
            SEGMENT_RANGES.add(tx, [wanted])
    SEGMENT_RANGES.delete_among(tx, "id", [each.id for each in stale])


def _overlap(one: SegmentRange, other: SegmentRange) -> bool:
    return one.space == other.space and bool(spans.find_overlap([one.span, other.span]))


def _configured(settings: Settings) -> list[SegmentRange]:
    every_vlan = (SEGMENT_ID_BOUNDS["vlan"],)
    by_space = {
        ("geneve", ""): settings.geneve_ranges,
        ("vxlan", ""): settings.vxlan_ranges,
        ("gre", ""): settings.gre_ranges,
        **{("vlan", name): own or every_vlan for name, own in (settings.vlan_ranges or {}).items()},
    }
    return [
        SegmentRange(
            default=True, network_type=kind, physical_network=physnet, minimum=first, maximum=last
        )
        for (kind, physnet), ranges in by_space.items()
        if kind in settings.network_types
        for first, last in spans.merge(ranges)
    ]
