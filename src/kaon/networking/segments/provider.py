"""A network's segments, as its `provider:*` and `segments` fields show and set them."""

from kaon.errors import InvalidInput
from kaon.networking.networks.tables import networks
from kaon.networking.segments import ids
from kaon.networking.segments.tables import of_networks, segments
from kaon.rest import filters, standard, values
from kaon.rest.context import Context
from kaon.rest.policy import ADMIN
from kaon.rest.resource import Field
from kaon.settings import NETWORK_TYPES
from kaon.store.transaction import Row

MAX_SEGMENTS = 1000

PARSERS: dict[str, values.Parser] = {
    "network_type": values.optional(values.one_of(*NETWORK_TYPES)),
    "physical_network": values.optional(values.physnet),
    "segmentation_id": values.optional(values.integer(maximum=2**63 - 1)),
}


def take(ctx: Context, free: ids.Ids, network: Row) -> list[Row]:
    """The segments of a new network, with their IDs taken, ready to insert."""
    if network.get("segments") and any(network.get(f"provider:{key}") for key in PARSERS):
        raise InvalidInput("Give either segments or provider attributes, not both.")
    taken = []
    for position, wanted in enumerate(network.get("segments") or [network]):
        fields = {key: wanted.get(f"provider:{key}") for key in PARSERS}
        segment = standard.new_row(
            ctx.now, network_id=network["id"], position=position, name=None, **fields
        )
        free.take(segment, network["project_id"])
        taken.append(segment)
    return taken


def update(ctx: Context, network: Row, changes: Row) -> None:
    """Clients send the values back as they read them; only a VLAN's ID can really change."""
    current = {"id": network["id"]}
    _load(ctx, [current])
    asked = {k: v for k, v in changes.items() if k == "segments" or k.startswith("provider:")}
    differing = {key for key, value in asked.items() if current.get(key) != value}
    if not differing:
        return
    if differing != {"provider:segmentation_id"} or current.get("provider:network_type") != "vlan":
        raise InvalidInput(
            f"{', '.join(sorted(differing))} cannot change on this network. Only the ID of a"
            " network's one VLAN segment can."
        )
    [segment] = ctx.tx.find(segments, network_id=network["id"])
    moved = segment | {"segmentation_id": asked["provider:segmentation_id"]}
    ids.Ids(ctx).take(moved, network["project_id"])
    ids.release(ctx.tx, [segment])
    standard.save(ctx, segments, segment, moved)


def _load(ctx: Context, rows: list[Row]) -> None:
    by_network = of_networks(ctx.tx, [network["id"] for network in rows])
    for network in rows:
        shown = [
            {f"provider:{key}": segment[key] for key in PARSERS}
            for segment in by_network[network["id"]] or [dict.fromkeys(PARSERS)]
        ]
        network.update(shown[0] if len(shown) == 1 else {"segments": shown})


def _field(key: str, about: str) -> Field:
    name = f"provider:{key}"
    return Field(name, about, PARSERS[key], create=ADMIN, update=ADMIN, read=ADMIN, load=_load)


# As in Neutron, a member may filter on these, though not read them.
FILTERS = {
    f"provider:{key}": filters.any_of(
        key, segments.c[key], parse, filters.through(networks.c.id, segments.c.network_id)
    )
    for key, parse in PARSERS.items()
}
FIELDS = [
    _field("network_type", f"One of {', '.join(NETWORK_TYPES)}."),
    _field("physical_network", "For vlan and flat."),
    _field("segmentation_id", "By default the lowest free one. Only a VLAN's can change."),
    Field(
        "segments",
        "Stands in for the three above on a network with several segments.",
        values.list_of(
            values.record({}, {f"provider:{key}": parse for key, parse in PARSERS.items()}),
            MAX_SEGMENTS,
            unique=False,
        ),
        create=ADMIN,
        update=ADMIN,
        read=ADMIN,
        load=_load,
    ),
]
