"""The VLANs and tunnels that carry networks, and the ranges that their IDs come from."""

from collections.abc import Iterable
from typing import Annotated

from msgspec import UNSET
from sqlalchemy import BigInteger, UniqueConstraint, false

from kaon.networking.model.base import Identified, Maybe, Patch, Revised, UnownedDraft
from kaon.networking.model.networks import NETWORKS
from kaon.networking.model.objects import ObjectTable
from kaon.settings import PHYSICAL_TYPES, Settings, Span
from kaon.store.tables import Column, Table, reference
from kaon.store.transaction import Transaction

_BIG = Column(sql_type=BigInteger())


class Segment(Revised):
    network_id: Annotated[str, reference(NETWORKS, cascades=True)]
    position: int
    name: str | None = None
    network_type: Annotated[str, Column(16)]
    physical_network: Annotated[str | None, Column(64)]
    segmentation_id: Annotated[int | None, _BIG]
    # The three above without their NULLs, which a unique constraint would let through.
    space: Annotated[str, Column(80)]
    number: Annotated[int, _BIG]


SEGMENTS = ObjectTable(
    "segments",
    Segment,
    UniqueConstraint("space", "number"),
    noun="segment",
    parent=NETWORKS,
    in_ovn=True,
)


class SegmentDraft(UnownedDraft):
    name: str | None = None  # type: ignore[assignment]
    network_id: str
    network_type: str
    physical_network: str | None = None
    segmentation_id: int | None = None


class SegmentPatch(Patch):
    name: Maybe[str | None] = UNSET  # type: ignore[assignment]


class PublishedSegment(Identified):
    """A segment that may have something in Placement or Nova. It outlives the segment."""

    # Those that Kaon may have put into its aggregate.
    hosts: tuple[str, ...] = ()


PUBLISHED_SEGMENTS = Table("published_segments", PublishedSegment)


class SegmentRange(Revised):
    name: str = ""
    default: bool = False
    shared: bool = True
    project_id: str | None = None
    network_type: Annotated[str, Column(16)]
    physical_network: Annotated[str, Column(64)]
    minimum: Annotated[int, _BIG]
    maximum: Annotated[int, _BIG]

    @property
    def space(self) -> str:
        return id_space(self.network_type, self.physical_network)

    @property
    def span(self) -> Span:
        return self.minimum, self.maximum

    @property
    def label(self) -> str:
        return label(self.network_type, f"{self.minimum}-{self.maximum}", self.physical_network)


SEGMENT_RANGES = ObjectTable(
    "segment_ranges",
    SegmentRange,
    noun="network_segment_range",
    visible=lambda _: false(),
    has_tags=True,
)


class SegmentRangeDraft(UnownedDraft):
    shared: Maybe[bool] = UNSET
    network_type: str
    physical_network: str = ""
    minimum: int
    maximum: int


class SegmentRangePatch(Patch):
    minimum: Maybe[int] = UNSET
    maximum: Maybe[int] = UNSET


def id_space(network_type: str, physnet: str | None) -> str:
    """The set of IDs that a segment or a range lies in."""
    return f"{network_type}:{physnet or ''}"


def label(network_type: str | None, ids: int | str | None, physnet: str | None) -> str:
    """For messages, such as "vlan 100-199 on physnet1"."""
    return " ".join(str(part) for part in (network_type, ids, physnet and f"on {physnet}") if part)


def segments_of(tx: Transaction, network_ids: Iterable[str]) -> dict[str | None, list[Segment]]:
    return SEGMENTS.group_by(tx, "network_id", network_ids, order="position")


def max_mtu(settings: Settings, network_type: str, physnet: str | None = None) -> int:
    if network_type in PHYSICAL_TYPES:
        own = settings.physnet_mtus.get(physnet or "", settings.physnet_mtu)
        return min(own, settings.physnet_mtu)
    # Whatever the type, OVN carries it in Geneve, whose header it fills to 38 bytes.
    overhead = max(settings.geneve_header_size, 38) + {4: 20, 6: 40}[settings.overlay_ip_version]
    return min(settings.path_mtu or settings.physnet_mtu, settings.physnet_mtu) - overhead
