"""Chooses each segment's type, physnet and ID, and gives them back.

A project takes from its own ranges first, then from shared ones, and never from an ID that lies
in another project's range. One lock guards all IDs and ranges, so a range cannot shrink or go
while an ID is being taken from it.
"""

from collections import defaultdict
from collections.abc import Iterable, Iterator

from kaon.errors import Conflict, InvalidInput, Unavailable
from kaon.networking.model import spans
from kaon.networking.model.networks import Network, WantedSegment
from kaon.networking.model.segments import SEGMENT_RANGES, Segment, SegmentRange, id_space, label
from kaon.networking.subjects import allocator
from kaon.settings import PHYSICAL_TYPES, SEGMENT_ID_BOUNDS, Settings, Span
from kaon.store.transaction import Transaction

MAX_SEGMENTS = 1000

_Taken = tuple[SegmentRange, int]
_IN_USE = {"flat": "FlatNetworkInUse", "vlan": "VlanIdInUse"}


def lock(tx: Transaction) -> None:
    tx.lock_name("segment IDs")


def release(tx: Transaction, segments: Iterable[Segment]) -> None:
    lock(tx)
    allocator.release(tx, ((segment.space, segment.number) for segment in segments))


class FreeIds:
    """The ranges as they stand for one request, with the lock held.

    If it will ask for several that are all `alike`, their IDs are taken together.
    """

    def __init__(self, tx: Transaction, settings: Settings, alike: int = 1) -> None:
        lock(tx)
        self._tx, self._settings, self._alike = tx, settings, alike
        ranges = [
            each
            for each in SEGMENT_RANGES.find(tx)
            if each.network_type in settings.network_types
            and (each.default or settings.segment_range_api)
        ]
        ranges.sort(key=self._preference)
        self._physnets = {(each.network_type, each.physical_network) for each in ranges}
        self._by_project: dict[str | None, list[SegmentRange]] = defaultdict(list)
        self._reserved: dict[str, list[Span]] = defaultdict(list)
        for each in ranges:
            self._by_project[None if each.shared else each.project_id].append(each)
            if not each.shared:
                self._reserved[each.space].append(each.span)
        # For each project and wish, the IDs that it will be given.
        self._supplies: dict[tuple[str | None, WantedSegment], Iterator[_Taken]] = {}

    def take(self, wanted: WantedSegment, network: Network, position: int = 0) -> Segment:
        """A new segment, with what `wanted` leaves open filled in. Only its ID is stored yet."""
        self._check(wanted)
        kind, physnet, number = wanted.network_type, wanted.physical_network, wanted.segmentation_id
        if kind is None or (number is None and kind != "flat"):
            source, number = self._choose(wanted, network.project_id)
            kind, physnet = source.network_type, source.physical_network or None
        elif allocator.take(self._tx, id_space(kind, physnet), [number or 0]) is not None:
            message = f"Another network uses {label(kind, number, physnet)}."
            raise Conflict(message, _IN_USE.get(kind, "TunnelIdInUse"))
        return Segment(
            network_id=network.id,
            position=position,
            network_type=kind,
            physical_network=physnet,
            segmentation_id=number,
            space=id_space(kind, physnet),
            number=number or 0,
        )

    def _preference(self, source: SegmentRange) -> tuple[int, bool, str, int]:
        """IDs that somebody chose come first, since the fabric is surer to carry them."""
        settings, physnet = self._settings, source.physical_network
        order = [*settings.project_network_types, *settings.network_types]
        is_implied = source.default and (settings.vlan_ranges or {}).get(physnet) == ()
        return order.index(source.network_type), is_implied, physnet, source.minimum

    def _check(self, wanted: WantedSegment) -> None:
        kind, physnet, number = wanted.network_type, wanted.physical_network, wanted.segmentation_id
        if kind is None:
            if physnet or number is not None:
                raise InvalidInput("A physical network or a segmentation ID needs a network type.")
            return
        if kind not in self._settings.network_types:
            loaded = ", ".join(self._settings.network_types)
            raise InvalidInput(f"Network type {kind} is not loaded. These are: {loaded}.")
        if physnet:
            self._check_physnet(kind, physnet)
        elif kind == "flat" or (kind == "vlan" and number is not None):
            raise InvalidInput(f"This {kind} network needs a physical network.")
        if number is not None:
            if kind == "flat":
                raise InvalidInput("A flat network has no segmentation ID.")
            if not spans.contains(bounds := SEGMENT_ID_BOUNDS[kind], number):
                raise InvalidInput(f"A {kind} ID lies between {bounds[0]} and {bounds[1]}.")

    def _check_physnet(self, kind: str, physnet: str) -> None:
        if kind not in PHYSICAL_TYPES:
            raise InvalidInput(f"A {kind} network has no physical network.")
        configured = self._settings.vlan_ranges if kind == "vlan" else self._settings.flat_physnets
        if configured is None:
            return
        if physnet not in configured and (kind, physnet) not in self._physnets:
            known = {*configured, *(name for of, name in self._physnets if of == kind)}
            raise InvalidInput(
                f"Physical network {physnet!r} is unknown for {kind} networks. These are known:"
                f" {', '.join(sorted(known)) or 'none'}."
            )

    def _choose(self, wanted: WantedSegment, project_id: str) -> _Taken:
        key = project_id if project_id in self._by_project else None, wanted
        if key not in self._supplies:
            self._supplies[key] = self._supply(self._eligible(wanted, project_id))
        if taken := next(self._supplies[key], None):
            return taken
        ranges = self._eligible(wanted, project_id)
        tried = ", ".join(f"{r.label} ({'shared' if r.shared else 'own'})" for r in ranges)
        use = label(wanted.network_type, None, wanted.physical_network) or "project networks"
        cause = f"These ranges are full: {tried}" if ranges else f"No range is open to it for {use}"
        raise Unavailable(
            f"No segment ID is left for project {project_id}. {cause}. An admin can add or grow a"
            " range with `openstack network segment range`.",
            "NoNetworkAvailable",
        )

    def _eligible(self, wanted: WantedSegment, project_id: str) -> list[SegmentRange]:
        own, shared = (
            [
                each
                for each in self._by_project.get(owner, ())
                if wanted.network_type in (None, each.network_type)
                and wanted.physical_network in (None, each.physical_network)
            ]
            for owner in (project_id, None)
        )
        if own and not self._settings.shared_range_fallback:
            return own
        preferred = self._settings.project_network_types
        kinds = (wanted.network_type,) if wanted.network_type else preferred
        return own + [each for each in shared if each.network_type in kinds]

    def _supply(self, ranges: list[SegmentRange]) -> Iterator[_Taken]:
        """It never goes back to what it has found full."""
        for source in ranges:
            reserved = self._reserved[source.space] if source.shared else ()
            for span in spans.subtract([source.span], reserved):
                while taken := allocator.take_lowest(self._tx, source.space, span, self._alike):
                    self._alike = max(self._alike - len(taken), 1)
                    yield from ((source, number) for number in taken)
