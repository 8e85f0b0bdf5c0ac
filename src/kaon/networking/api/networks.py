"""Networks."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace

from sqlalchemy import literal, select

from kaon.networking.api.availability_zones import hints_field
from kaon.networking.api.qos_fields import policy_field
from kaon.networking.api.segments import SEGMENT_PARSERS
from kaon.networking.crud import fields, filters
from kaon.networking.crud.resource import MAX_BULK, Body, Create, Delete, Field, Resource, Update
from kaon.networking.model.context import Context
from kaon.networking.model.networks import NETWORKS, Network, NetworkDraft, NetworkPatch
from kaon.networking.model.rbac import is_external
from kaon.networking.model.segments import SEGMENTS, segments_of
from kaon.networking.model.subnet_pools import SUBNET_POOLS
from kaon.networking.model.subnets import SUBNETS
from kaon.networking.operations import networks
from kaon.networking.subjects.segments.ids import MAX_SEGMENTS
from kaon.rest import values
from kaon.rest.policy import ADMIN
from kaon.settings import NETWORK_TYPES
from kaon.store.schema import among

_SUBNETS = (
    select(*SUBNETS.c["network_id", "id", "segment_id", "ip_version"])
    .add_columns(SUBNET_POOLS.c.address_scope_id)
    .outerjoin_from(SUBNETS.sql, SUBNET_POOLS.sql)
    .where(among(SUBNETS.c.network_id, "ids"))
    .order_by(SUBNETS.c.position)
)
_HINTS = NETWORKS.c.availability_zone_hints
_PROVIDER = {f"provider:{key}": parse for key, parse in SEGMENT_PARSERS.items()}
_HAVING_SEGMENT = filters.through(NETWORKS.c.id, SEGMENTS.c.network_id)


def _load_subnets(ctx: Context, found: list[Network]) -> Iterator[Body]:
    subnet_ids, scopes, routed = defaultdict(list), {}, set()
    rows = ctx.tx.tuples(_SUBNETS, ids=[network.id for network in found])
    for network_id, subnet_id, segment_id, ip_version, scope_id in rows:
        subnet_ids[network_id].append(subnet_id)
        scopes[network_id, ip_version] = scope_id
        if segment_id:
            routed.add(network_id)
    for network in found:
        yield {
            "subnets": subnet_ids[network.id],
            "ipv4_address_scope": scopes.get((network.id, 4)),
            "ipv6_address_scope": scopes.get((network.id, 6)),
            "l2_adjacency": network.id not in routed,
        }


def _load_segments(ctx: Context, found: list[Network]) -> Iterator[Body]:
    by_network = segments_of(ctx.tx, (network.id for network in found))
    for network in found:
        shown: list[Body] = [
            {
                "provider:network_type": segment.network_type,
                "provider:physical_network": segment.physical_network,
                "provider:segmentation_id": segment.segmentation_id,
            }
            for segment in by_network[network.id]
        ] or [dict.fromkeys(_PROVIDER)]
        yield shown[0] if len(shown) == 1 else {"segments": shown}


def _segment(value: object) -> dict[str, object]:
    given = values.record({}, _PROVIDER)(value)
    return {name.removeprefix("provider:"): part for name, part in given.items()}


def _provider(name: str, about: str, parse: values.Parser[object] | None = None) -> Field:
    parse = parse or _PROVIDER[name]
    return Field(
        name, about, parse, write=ADMIN, read=ADMIN, load=_load_segments, max_entries=MAX_BULK
    )


NETWORK_RESOURCE = Resource(
    NETWORKS,
    "A layer 2 network or, with subnets on several segments, a routed one.",
    [
        *fields.owned(NETWORKS),
        Field("status", "Always ACTIVE.", sql=literal("ACTIVE")),
        Field("admin_state_up", "Information only, as in Neutron with OVN.", values.boolean),
        fields.shared(
            NETWORKS, "Whether the caller's project may attach ports. Setting it opens it to all."
        ),
        Field(
            "router:external",
            "Whether it leads out of the cloud.",
            values.boolean,
            write=ADMIN,
            sql=is_external(NETWORKS.c.id),
        ),
        Field("is_default", "Marks the one default external network.", values.boolean, write=ADMIN),
        Field("port_security_enabled", "The default for its new ports.", values.boolean),
        Field("mtu", "By default the most that its segments carry.", values.integer(0)),
        Field("dns_domain", "A zone in which its ports' names are answered too.", values.dns_zone),
        Field(
            "vlan_transparent",
            "Whether it carries frames that guests have tagged. It cannot change.",
            values.boolean,
            drops_blank=True,
        ),
        Field(
            "qinq",
            "The same for a VLAN whose own tag is to be 802.1ad's. It cannot change.",
            values.boolean,
            drops_blank=True,
        ),
        policy_field("For its ports that have none. By default the project's default."),
        _provider("provider:network_type", f"One of {', '.join(NETWORK_TYPES)}."),
        _provider("provider:physical_network", "For vlan and flat."),
        _provider(
            "provider:segmentation_id", "By default the lowest free one. Only a VLAN's can change."
        ),
        replace(
            _provider(
                "segments",
                "Stands in for the three above on a network with several segments.",
                values.list_of(_segment, MAX_SEGMENTS, unique=False),
            ),
            drops_blank=True,
        ),
        hints_field(_HINTS, "The zones whose hosts answer its bare-metal and SR-IOV ports."),
        Field("availability_zones", "The same, as in Neutron with OVN.", shown=_HINTS),
        Field("subnets", "The IDs of its subnets.", load=_load_subnets),
        Field("l2_adjacency", "False if it is routed.", load=_load_subnets),
        Field("ipv4_address_scope", "That of its IPv4 subnets' pool.", load=_load_subnets),
        Field("ipv6_address_scope", "That of its IPv6 subnets' pool.", load=_load_subnets),
    ],
    create=Create(NetworkDraft, networks.create),
    update=Update(NetworkPatch, networks.update),
    delete=Delete(networks.delete),
    # As in Neutron, a member may filter on these, though not read them.
    extra_filters={
        f"provider:{key}": filters.any_of(key, SEGMENTS.c[key], parse, _HAVING_SEGMENT)
        for key, parse in SEGMENT_PARSERS.items()
    },
)
