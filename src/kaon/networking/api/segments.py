"""Segments."""

from dataclasses import replace

from kaon.networking.crud import fields
from kaon.networking.crud.resource import Create, Delete, Field, Resource, Update
from kaon.networking.model.segments import SEGMENTS, SegmentDraft, SegmentPatch
from kaon.networking.operations import segments
from kaon.rest import values
from kaon.rest.policy import ADMIN
from kaon.settings import NETWORK_TYPES

SEGMENT_PARSERS: dict[str, values.Parser[object]] = {
    "network_type": values.optional(values.one_of(*NETWORK_TYPES)),
    "physical_network": values.optional(values.physnet),
    "segmentation_id": values.optional(values.integer(maximum=2**63 - 1)),
}

SEGMENT_RESOURCE = Resource(
    SEGMENTS,
    "One VLAN, flat network or tunnel of a network. With subnets on them, the network is routed.",
    [
        fields.ID,
        replace(fields.NAME, parse=values.optional(values.short_text)),
        replace(fields.DESCRIPTION, parse=values.optional(values.short_text, "")),
        Field("network_id", "Its network.", values.uuid),
        Field("network_type", "As on a network.", values.one_of(*NETWORK_TYPES)),
        Field("physical_network", "As on a network.", SEGMENT_PARSERS["physical_network"]),
        Field("segmentation_id", "As on a network.", SEGMENT_PARSERS["segmentation_id"]),
        *fields.DROPPED_OWNER,
        *fields.HISTORY,
    ],
    create=Create(SegmentDraft, segments.create, ADMIN),
    update=Update(SegmentPatch, SEGMENTS.apply, ADMIN),
    delete=Delete(segments.delete, ADMIN),
)
