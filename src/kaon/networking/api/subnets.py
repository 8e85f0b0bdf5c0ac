"""Subnets."""

from msgspec import to_builtins

from kaon.networking.crud import fields, filters
from kaon.networking.crud.inputs import blank_as_null
from kaon.networking.crud.resource import Body, Create, Delete, Field, Resource, Update
from kaon.networking.model.context import Context
from kaon.networking.model.rbac import is_external, is_shared
from kaon.networking.model.subnets import (
    IPV6_MODES,
    SUBNETS,
    Subnet,
    SubnetDraft,
    SubnetPatch,
    all_host_routes,
)
from kaon.networking.operations import subnets
from kaon.rest import values
from kaon.rest.policy import ADMIN, MEMBER, of_parent

ROUTE = values.record({"destination": values.cidr, "nexthop": values.address})
_POOL = values.record({"start": values.address, "end": values.address})
_MODE = values.optional(values.one_of(*IPV6_MODES))
_NETWORK_OWNER = of_parent("network owner", MEMBER)


def _service_type(value: object) -> str:
    if not values.short_text(value).startswith(("compute:", "network:", "baremetal:")):
        raise ValueError(
            f"{values.quote(value)} is no device owner: it starts with neither compute:,"
            " network: nor baremetal:"
        )
    return str(value)


def _load_routes(ctx: Context, found: list[Subnet]) -> list[Body]:
    routes = all_host_routes(ctx.tx, found)
    return [{"host_routes": to_builtins(routes[subnet.id])} for subnet in found]


SUBNET_RESOURCE = Resource(
    SUBNETS,
    "A block of addresses on a network.",
    [
        *fields.owned(SUBNETS),
        Field("network_id", "Its network.", values.uuid),
        Field("ip_version", "4 or 6.", values.ip_version),
        Field("cidr", "Needed unless a subnet pool chooses it.", values.optional(values.cidr)),
        Field(
            "gateway_ip",
            "By default the first address; null for none.",
            values.optional(values.address),
        ),
        Field(
            "allocation_pools",
            "`start` and `end` of what is handed out; by default all but the gateway.",
            blank_as_null(values.list_of(_POOL, unique=False)),
        ),
        Field("enable_dhcp", "Whether OVN answers DHCP.", values.boolean),
        Field(
            "dns_nameservers",
            "Sent by DHCP, in order.",
            blank_as_null(values.list_of(values.address)),
        ),
        Field(
            "host_routes",
            "`destination` and `nexthop`, sent by DHCP. A routed network adds its other subnets.",
            values.list_of(ROUTE),
            load=_load_routes,
            load_if=SUBNETS.c.segment_id.is_not(None),
        ),
        Field(
            "service_types",
            "If any, only ports with such a `device_owner` get an address.",
            blank_as_null(values.list_of(_service_type)),
        ),
        Field("ipv6_address_mode", "How guests get addresses.", _MODE),
        Field("ipv6_ra_mode", "What a router advertises.", _MODE),
        Field(
            "segment_id",
            "Confines it to one segment, which makes the network routed.",
            values.optional(values.uuid),
            write=ADMIN,
            read=ADMIN,
        ),
        Field("subnetpool_id", "The pool that the CIDR comes from.", values.optional(values.uuid)),
        Field(
            "prefixlen",
            "Input only: the size to ask of the pool.",
            values.optional(values.integer(0, 128)),
        ),
        Field("use_default_subnetpool", "Input only.", values.boolean),
        Field("router:external", "That of its network.", sql=is_external(SUBNETS.c.network_id)),
    ],
    create=Create(SubnetDraft, subnets.create, ADMIN | _NETWORK_OWNER),
    update=Update(SubnetPatch, subnets.update, ADMIN | MEMBER | _NETWORK_OWNER),
    delete=Delete(subnets.delete, ADMIN | MEMBER | _NETWORK_OWNER),
    extra_filters={"shared": filters.any_of("shared", is_shared(SUBNETS.c.network_id))},
)
