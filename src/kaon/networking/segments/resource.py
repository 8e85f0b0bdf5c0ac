"""Segments."""

from collections.abc import Collection

from kaon.errors import Conflict, InvalidInput
from kaon.networking.networks.resource import NETWORKS
from kaon.networking.ports.tables import ports
from kaon.networking.routers import guards
from kaon.networking.segments import ids, provider
from kaon.networking.segments.tables import of_networks, segments
from kaon.networking.subnets.tables import subnets
from kaon.rest import standard, values, writing
from kaon.rest.context import Context
from kaon.rest.policy import ADMIN, ANYONE
from kaon.rest.resource import REQUIRED, Field, Operation, Resource, no_rules
from kaon.settings import NETWORK_TYPES
from kaon.store.transaction import Row


def create(ctx: Context, rows: list[Row]) -> None:
    free = ids.Ids(ctx)
    siblings = of_networks(ctx.tx, {row["network_id"] for row in rows})
    for segment in rows:
        network, others = segment["parent"], siblings[segment["network_id"]]
        if len(others) >= provider.MAX_SEGMENTS:
            raise InvalidInput(f"A network has at most {provider.MAX_SEGMENTS} segments.")
        free.take(segment, network["project_id"])
        segment["position"] = others[-1]["position"] + 1 if others else 0
        others.append(segment)
        if (limit := ids.max_mtu(ctx.settings, segment)) < network["mtu"]:
            writing.change(ctx, NETWORKS, network, {"mtu": limit})
    ctx.tx.insert(segments, rows)
    _networks_changed(ctx, siblings.keys())


def delete(ctx: Context, segment: Row) -> None:
    for noun, table in ("subnet", subnets), ("port", ports):
        if user := ctx.tx.get(table, segment_id=segment["id"]):
            message = f"Segment {segment['id']} cannot be deleted: {noun} {user['id']} is on it."
            raise Conflict(message, "SegmentInUse")
    if (
        of_networks(ctx.tx, [segment["network_id"]])[segment["network_id"]][0]["id"]
        == segment["id"]
    ):
        guards.before_first_segment_delete(ctx, segment)
    ids.release(ctx.tx, [segment])
    _networks_changed(ctx, [segment["network_id"]])


def _networks_changed(ctx: Context, network_ids: Collection[str]) -> None:
    standard.touch(ctx.tx, NETWORKS.table, network_ids)
    ctx.tx.mark(NETWORKS.name, network_ids)


SEGMENTS = Resource(
    "segment",
    "One VLAN, flat network or tunnel of a network. With subnets on them, the network is routed.",
    segments,
    [
        standard.ID,
        Field(
            "name",
            "Need not be unique.",
            values.optional(values.short_text),
            create=ANYONE,
            update=ANYONE,
            default=None,
        ),
        Field(
            "description",
            "Free text.",
            values.optional(values.short_text, ""),
            create=ANYONE,
            update=ANYONE,
        ),
        Field("network_id", "Its network.", values.uuid, create=ANYONE, default=REQUIRED),
        Field(
            "network_type",
            "As on a network.",
            values.one_of(*NETWORK_TYPES),
            create=ANYONE,
            default=REQUIRED,
        ),
        *(
            Field(name, "As on a network.", provider.PARSERS[name], create=ANYONE, default=None)
            for name in ("physical_network", "segmentation_id")
        ),
        *standard.DROPPED_OWNER,
        *standard.HISTORY,
    ],
    create=Operation(create, ADMIN),
    update=Operation(no_rules, ADMIN),
    delete=Operation(delete, ADMIN),
    parent=NETWORKS,
    in_ovn=True,
)
