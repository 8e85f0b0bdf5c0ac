"""Chooses each segment's type, physnet and ID, and gives them back.

A project takes from its own ranges first, then from shared ones, and never from an ID that lies
in another project's range. One lock guards all IDs and ranges, so a range cannot shrink or go
while an ID is being taken from it.
"""

from collections.abc import Iterator

from kaon.errors import Conflict, InvalidInput, Unavailable
from kaon.networking import allocator, spans
from kaon.networking.segments.tables import segment_ranges
from kaon.rest.context import Context
from kaon.settings import PHYSICAL_TYPES, SEGMENT_ID_BOUNDS, Settings, Span
from kaon.store.transaction import Row, Transaction


def lock(tx: Transaction) -> None:
    tx.lock_name("segment IDs")


def space_of(row: Row) -> str:
    """The set of IDs that a segment or a range lies in."""
    return f"{row['network_type']}:{row['physical_network'] or ''}"


def span_of(segment_range: Row) -> Span:
    return segment_range["minimum"], segment_range["maximum"]


def describe(row: Row) -> str:
    ids = "{}-{}".format(*span_of(row)) if "minimum" in row else row["segmentation_id"]
    place = f"on {row['physical_network']}" if row["physical_network"] else None
    return " ".join(str(part) for part in (row["network_type"], ids, place) if part)


def max_mtu(settings: Settings, segment: Row) -> int:
    if segment["network_type"] in PHYSICAL_TYPES:
        own = settings.physnet_mtus.get(segment["physical_network"], settings.physnet_mtu)
        return min(own, settings.physnet_mtu)
    # Whatever the type, OVN carries it in Geneve, whose header it fills to 38 bytes.
    overhead = max(settings.geneve_header_size, 38) + {4: 20, 6: 40}[settings.overlay_ip_version]
    return min(settings.path_mtu or settings.physnet_mtu, settings.physnet_mtu) - overhead


class Ids:
    """The ranges as they stand for one request, with the lock held."""

    def __init__(self, ctx: Context) -> None:
        lock(ctx.tx)
        self._tx = ctx.tx
        self._settings = ctx.settings
        self._ranges = [
            row
            for row in ctx.tx.find(segment_ranges)
            if row["network_type"] in ctx.settings.network_types
            and (row["default"] or ctx.settings.segment_range_api)
        ]

    def take(self, segment: Row, project_id: str) -> None:
        """Check what the segment asks for, and fill in what it leaves open."""
        self._check(segment)
        if segment["network_type"] == "flat" or segment["segmentation_id"] is not None:
            if not allocator.take(self._tx, space_of(segment), segment["segmentation_id"] or 0):
                kinds = {"flat": "FlatNetworkInUse", "vlan": "VlanIdInUse"}
                kind = kinds.get(segment["network_type"], "TunnelIdInUse")
                raise Conflict(f"Another network uses {describe(segment)}.", kind)
        else:
            self._choose(segment, project_id)
        segment.update(space=space_of(segment), number=segment["segmentation_id"] or 0)

    def _check(self, segment: Row) -> None:
        kind, physnet = segment["network_type"], segment["physical_network"]
        wanted = segment["segmentation_id"]
        if kind is None:
            if physnet or wanted is not None:
                raise InvalidInput("A physical network or a segmentation ID needs a network type.")
            return
        if kind not in self._settings.network_types:
            loaded = ", ".join(self._settings.network_types)
            raise InvalidInput(f"Network type {kind} is not loaded. These are: {loaded}.")
        if physnet:
            self._check_physnet(kind, physnet)
        elif kind == "flat" or (kind == "vlan" and wanted is not None):
            raise InvalidInput(f"This {kind} network needs a physical network.")
        if wanted is not None:
            if kind == "flat":
                raise InvalidInput("A flat network has no segmentation ID.")
            if not spans.contains(bounds := SEGMENT_ID_BOUNDS[kind], wanted):
                raise InvalidInput(f"A {kind} ID lies between {bounds[0]} and {bounds[1]}.")

    def _check_physnet(self, kind: str, physnet: str) -> None:
        if kind not in PHYSICAL_TYPES:
            raise InvalidInput(f"A {kind} network has no physical network.")
        configured = self._settings.vlan_ranges if kind == "vlan" else self._settings.flat_physnets
        if configured is None:
            return
        known = {
            *configured,
            *(r["physical_network"] for r in self._ranges if r["network_type"] == kind),
        }
        if physnet not in known:
            raise InvalidInput(
                f"Physical network {physnet!r} is unknown for {kind} networks. These are known:"
                f" {', '.join(sorted(known)) or 'none'}."
            )

    def _choose(self, segment: Row, project_id: str) -> None:
        ranges = self._eligible(segment, project_id)
        for segment_range in ranges:
            for span in self._open_parts(segment_range):
                if taken := allocator.take_lowest(self._tx, space_of(segment_range), span):
                    segment["network_type"] = segment_range["network_type"]
                    segment["physical_network"] = segment_range["physical_network"] or None
                    segment["segmentation_id"] = taken[0]
                    return
        tried = ", ".join(f"{describe(r)} ({'shared' if r['shared'] else 'own'})" for r in ranges)
        wanted = describe(segment) or "project networks"
        cause = (
            f"These ranges are full: {tried}" if ranges else f"No range is open to it for {wanted}"
        )
        raise Unavailable(
            f"No segment ID is left for project {project_id}. {cause}. An admin can add or grow a"
            " range with `openstack network segment range`.",
            "NoNetworkAvailable",
        )

    def _eligible(self, segment: Row, project_id: str) -> list[Row]:
        preferred = self._settings.project_network_types
        order = list(dict.fromkeys((*preferred, *self._settings.network_types)))
        fitting = sorted(
            (
                row
                for row in self._ranges
                if segment["network_type"] in (None, row["network_type"])
                and segment["physical_network"] in (None, row["physical_network"])
            ),
            key=lambda r: (order.index(r["network_type"]), r["physical_network"], r["minimum"]),
        )
        own = [row for row in fitting if row["project_id"] == project_id]
        if own and not self._settings.shared_range_fallback:
            return own
        kinds = (segment["network_type"],) if segment["network_type"] else preferred
        return own + [row for row in fitting if row["shared"] and row["network_type"] in kinds]

    def _open_parts(self, segment_range: Row) -> Iterator[Span]:
        space = space_of(segment_range)
        reserved = (
            span_of(row)
            for row in self._ranges
            if segment_range["shared"] and not row["shared"] and space_of(row) == space
        )
        yield from spans.subtract([span_of(segment_range)], reserved)


def release(tx: Transaction, segments: list[Row]) -> None:
    lock(tx)
    for segment in segments:
        allocator.release(tx, segment["space"], segment["number"])
