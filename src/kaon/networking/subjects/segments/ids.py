"""Chooses each segment's type, physnet and ID, and gives them back.

A project takes from its own ranges first, then from shared ones, and never from an ID that lies
in another project's range. One lock guards all IDs and ranges, so a range cannot shrink or go
while an ID is being taken from it.
"""

from collections.abc import Iterable

from kaon.errors import Conflict, InvalidInput, Unavailable
from kaon.networking.model import spans
from kaon.networking.model.networks import Network, WantedSegment
from kaon.networking.model.segments import SEGMENT_RANGES, Segment, SegmentRange, id_space, label
from kaon.networking.subjects import allocator
from kaon.settings import PHYSICAL_TYPES, SEGMENT_ID_BOUNDS, Settings, Span
from kaon.store.transaction import Transaction

MAX_SEGMENTS = 1000

_IN_USE = {"flat": "FlatNetworkInUse", "vlan": "VlanIdInUse"}


def lock(tx: Transaction) -> None:
    tx.lock_name("segment IDs")


def release(tx: Transaction, segments: Iterable[Segment]) -> None:
    lock(tx)
    for segment in segments:
        allocator.release(tx, segment.space, segment.number)


class FreeIds:
    """The ranges as they stand for one request, with the lock held."""

    def __init__(self, tx: Transaction, settings: Settings) -> None:
        lock(tx)
        self._tx, self._settings = tx, settings
        self._ranges = [
            each
            for each in SEGMENT_RANGES.find(tx)
            if each.network_type in settings.network_types
            and (each.default or settings.segment_range_api)
        ]

    def take(self, wanted: WantedSegment, network: Network, position: int = 0) -> Segment:
        """A new segment, with what `wanted` leaves open filled in. Only its ID is stored yet."""
        self._check(wanted)
        kind, physnet, number = wanted.network_type, wanted.physical_network, wanted.segmentation_id
        if kind is None or (number is None and kind != "flat"):
            source, number = self._choose(wanted, network.project_id)
            kind, physnet = source.network_type, source.physical_network or None
        elif not allocator.take(self._tx, id_space(kind, physnet), number or 0):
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
        known = {*configured, *(r.physical_network for r in self._ranges if r.network_type == kind)}
        if physnet not in known:
            raise InvalidInput(
                f"Physical network {physnet!r} is unknown for {kind} networks. These are known:"
                f" {', '.join(sorted(known)) or 'none'}."
            )

    def _choose(self, wanted: WantedSegment, project_id: str) -> tuple[SegmentRange, int]:
        ranges = self._eligible(wanted, project_id)
        for source in ranges:
            for span in self._open_parts(source):
                if taken := allocator.take_lowest(self._tx, source.space, span):
                    return source, taken[0]
        tried = ", ".join(f"{r.label} ({'shared' if r.shared else 'own'})" for r in ranges)
        use = label(wanted.network_type, None, wanted.physical_network) or "project networks"
        cause = f"These ranges are full: {tried}" if ranges else f"No range is open to it for {use}"
        raise Unavailable(
            f"No segment ID is left for project {project_id}. {cause}. An admin can add or grow a"
            " range with `openstack network segment range`.",
            "NoNetworkAvailable",
        )

    def _eligible(self, wanted: WantedSegment, project_id: str) -> list[SegmentRange]:
        preferred = self._settings.project_network_types
        order = [*preferred, *self._settings.network_types]
        fitting = [
            each
            for each in self._ranges
            if wanted.network_type in (None, each.network_type)
            and wanted.physical_network in (None, each.physical_network)
        ]
        fitting.sort(key=lambda r: (order.index(r.network_type), r.physical_network, r.minimum))
        own = [each for each in fitting if each.project_id == project_id]
        if own and not self._settings.shared_range_fallback:
            return own
        kinds = (wanted.network_type,) if wanted.network_type else preferred
        return own + [each for each in fitting if each.shared and each.network_type in kinds]

    def _open_parts(self, source: SegmentRange) -> list[Span]:
        reserved = (r.span for r in self._ranges if not r.shared and r.space == source.space)
        return spans.subtract([source.span], reserved if source.shared else ())
