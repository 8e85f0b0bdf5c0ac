"""Subnets."""

from typing import Any

from sqlalchemy import or_

from kaon.networking.networks.resource import NETWORKS, is_callers
from kaon.networking.sharing import grants
from kaon.networking.subnets import layout, rules
from kaon.networking.subnets.tables import of_networks, subnet_tags, subnets
from kaon.rest import filters, standard, tags, values
from kaon.rest.policy import ADMIN, ANYONE, MEMBER, SERVICE, parent_owner
from kaon.rest.resource import CALLER_PROJECT, REQUIRED, Field, Operation, Resource
from kaon.store.transaction import Row, Transaction

ROUTE = values.record({"destination": values.cidr, "nexthop": values.address})
_POOL = values.record({"start": values.address, "end": values.address})
_MODE = values.optional(values.one_of(*layout.IPV6_MODES))


def _service_type(value: Any) -> str:
    if not values.short_text(value).startswith(("compute:", "network:", "baremetal:")):
        raise ValueError(
            f"{values.quote(value)} is no device owner: it starts with neither compute:,"
            " network: nor baremetal:"
        )
    return str(value)


def add_peer_routes(tx: Transaction, rows: list[Row]) -> None:
    routed = [subnet for subnet in rows if subnet["segment_id"]]
    siblings = of_networks(tx, {subnet["network_id"] for subnet in routed})
    for subnet in routed:
        subnet["host_routes"] += layout.peer_routes(subnet, siblings[subnet["network_id"]])


def _list(name: str, about: str, parse: values.Parser, **options: Any) -> Field:
    options = {"create": ANYONE, "update": ANYONE, "default": [], **options}
    return Field(name, about, parse, **options)


SUBNETS = Resource(
    "subnet",
    "A block of addresses on a network.",
    subnets,
    [
        *standard.owned_fields(subnets),
        standard.NAME,
        Field("network_id", "Its network.", values.uuid, create=ANYONE, default=REQUIRED),
        Field("ip_version", "4 or 6.", values.ip_version, create=ANYONE, default=REQUIRED),
        Field(
            "cidr",
            "Needed unless a subnet pool chooses it.",
            values.optional(values.cidr),
            create=ANYONE,
            default=None,
        ),
        Field(
            "gateway_ip",
            "By default the first address; null for none.",
            values.optional(values.address),
            create=ANYONE,
            update=ANYONE,
        ),
        _list(
            "allocation_pools",
            "`start` and `end` of what is handed out; by default all but the gateway.",
            values.list_of(_POOL, unique=False),
        ),
        standard.switch("enable_dhcp", "Whether OVN answers DHCP.", True),
        _list("dns_nameservers", "Sent by DHCP, in order.", values.list_of(values.address)),
        _list(
            "host_routes",
            "`destination` and `nexthop`, sent by DHCP. A routed network adds its other subnets.",
            values.list_of(ROUTE),
            load=lambda ctx, rows: add_peer_routes(ctx.tx, rows),
            load_if=subnets.c.segment_id.is_not(None),
        ),
        _list(
            "service_types",
            "If any, only ports with such a `device_owner` get an address by default.",
            values.list_of(_service_type),
        ),
        Field("ipv6_address_mode", "How guests get addresses.", _MODE, create=ANYONE, default=None),
        Field("ipv6_ra_mode", "What a router advertises.", _MODE, create=ANYONE, default=None),
        Field(
            "segment_id",
            "Confines it to one segment, which makes the network routed.",
            values.optional(values.uuid),
            create=ADMIN,
            update=ADMIN,
            read=ADMIN,
            default=None,
        ),
        Field(
            "subnetpool_id",
            "The pool that the CIDR comes from.",
            values.optional(values.uuid),
            create=ANYONE,
            default=None,
        ),
        Field(
            "prefixlen",
            "Input only: the size to ask of the pool.",
            values.optional(values.integer(0, 128)),
            create=ANYONE,
            default=None,
        ),
        Field(
            "use_default_subnetpool", "Input only.", values.boolean, create=ANYONE, default=False
        ),
        Field(
            "router:external", "That of its network.", sql=grants.is_external(subnets.c.network_id)
        ),
        tags.field(subnet_tags),
    ],
    create=Operation(rules.create, ADMIN | parent_owner("network")),
    update=Operation(rules.update, ADMIN | MEMBER | parent_owner("network")),
    delete=Operation(rules.delete, ADMIN | MEMBER | parent_owner("network")),
    parent=NETWORKS,
    sees_all=ADMIN | SERVICE,
    visible=or_(
        subnets.c.project_id == CALLER_PROJECT,
        is_callers(subnets.c.network_id),
        grants.is_granted(subnets.c.network_id),
    ),
    tags=subnet_tags,
    in_ovn=True,
    extra_filters={"shared": filters.any_of("shared", grants.is_shared(subnets.c.network_id))},
)
