"""Routers."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from typing import TypeVar

from sqlalchemy import literal

from kaon.errors import BadRequest
from kaon.networking.api.availability_zones import hints_field
from kaon.networking.api.ports import parse_fixed_ips
from kaon.networking.api.qos_fields import parse_policy_id
from kaon.networking.api.subnets import ROUTE
from kaon.networking.crud import fields, inputs, views
from kaon.networking.crud.resource import Action, Body, Create, Delete, Field, Resource, Update
from kaon.networking.model.context import Context
from kaon.networking.model.routers import ROUTERS, Router, RouterDraft, RouterPatch, WantedGateway
from kaon.networking.model.subnets import Route
from kaon.networking.model.topology import Gateway, outsides
from kaon.networking.operations import router_gateways, router_interfaces, router_ports, routers
from kaon.networking.operations.router_interfaces import Interface
from kaon.networking.subjects import zones
from kaon.networking.subjects.routers import health
from kaon.rest import values
from kaon.rest.policy import ADMIN, ANYONE

T = TypeVar("T")

_SEES_HOSTS = ADMIN.named("kaon_get_router:gateway_paths:hosts")
_GATEWAY = values.record(
    {"network_id": values.uuid},
    {
        "enable_snat": values.boolean,
        "external_fixed_ips": parse_fixed_ips,
        "qos_policy_id": parse_policy_id,
    },
)
_GATEWAY_PARTS = {
    "network_id": ANYONE,
    "enable_snat": ADMIN,
    "external_fixed_ips": ADMIN,
    "qos_policy_id": ANYONE,
}
_LISTED_GATEWAYS = Field("external_gateways", "Those to add, change or remove.")
_SET_GATEWAYS = replace(_LISTED_GATEWAYS, parts=_GATEWAY_PARTS)
_GATEWAYS = values.list_of(_GATEWAY, router_gateways.MAX_GATEWAYS, unique=False)
_INTERFACE = values.record(
    {}, dict.fromkeys(("subnet_id", "port_id"), values.optional(values.uuid))
)
_ROUTES = values.list_of(ROUTE)


def _only_true(value: object) -> bool:
    if not values.boolean(value):
        raise ValueError("with OVN, every router is highly available")
    return True


def _on_interface(
    operation: Callable[[Context, Router, str, str], Interface],
    ctx: Context,
    router: Router,
    body: object,
) -> Body:
    given = inputs.parse_value("the interface", _INTERFACE, body)
    subnet_id, port_id = given.get("subnet_id") or "", given.get("port_id") or ""
    if not (subnet_id or port_id):
        raise BadRequest("Either subnet_id or port_id must be specified.", "BadRequest")
    port, subnet_ids = operation(ctx, router, subnet_id, port_id)
    return {
        "id": router.id,
        "project_id": port.project_id,
        "tenant_id": port.project_id,
        "port_id": port.id,
        "network_id": port.network_id,
        "subnet_id": subnet_ids[-1],
        "subnet_ids": subnet_ids,
    }


def _routes_in(body: object) -> list[Route]:
    listed = inputs.unwrap(inputs.unwrap(body, "router"), "routes", list)
    return inputs.parse_as(list[Route], "routes", _ROUTES, listed)


def _gateways_in(body: object) -> list[WantedGateway]:
    listed = inputs.unwrap(body, "router").get("external_gateways")
    if listed is None:
        raise BadRequest("Unable to find 'external_gateways' in the router of the request body.")
    # `openstack router unset` sends an empty object for an empty list.
    listed = [] if listed == {} else listed
    return inputs.parse_as(list[WantedGateway], "external_gateways", _GATEWAYS, listed)


def _editing(
    name: str,
    parse: Callable[[object], T],
    edit: Callable[[Context, Router, T], Router],
    *ruled: Field,
) -> Action:
    """It starts a new revision whatever it changed, and answers with the whole router."""

    def run(ctx: Context, router: Router, body: object) -> Body:
        ROUTERS.change(ctx.tx, router, edit(ctx, router, parse(body)), parts_changed=True)
        return views.wrapped(ctx, ROUTER_RESOURCE, router.id)

    return Action(name, run, ruled)


def _load_gateways(ctx: Context, found: list[Router]) -> Iterator[Body]:
    with_hosts = _SEES_HOSTS.allows(ctx.caller)
    for topology in outsides(ctx.tx, found).values():
        shown = list(map(_show_gateway, topology.gateways))
        snat = topology.router.enable_snat
        hosts = (host for gateway in topology.gateways for host in gateway.hosts)
        in_zones = zones.of_hosts(topology.router.availability_zone_hints, hosts).values()
        yield {
            "availability_zones": sorted({zone for own in in_zones for zone in own}),
            "external_gateways": shown,
            "external_gateway_info": {**shown[0], "enable_snat": snat} if shown else None,
            "gateway_paths": [_show_path(path, with_hosts) for path in health.paths(topology)],
        }


def _show_gateway(gateway: Gateway) -> Body:
    policy = {"qos_policy_id": gateway.port.qos_policy_id} if gateway.port.qos_policy_id else {}
    return {"network_id": gateway.network.id, "external_fixed_ips": gateway.fixed_ips, **policy}


def _show_path(path: health.PathHealth, with_hosts: bool) -> Body:
    gateway = path.gateway
    hosts = {"host": gateway.port.binding_host_id or None, "hosts": [a.host for a in gateway.hosts]}
    return {
        "port_id": gateway.id,
        "network_id": gateway.network.id,
        "next_hop": path.next_hop,
        "default_route": path.is_default,
        "bfd_status": path.bfd_status,
        "status": path.status,
        "reason": path.reason,
        **(hosts if with_hosts else {}),
    }


ROUTER_RESOURCE = Resource(
    ROUTERS,
    "Routes between its interfaces, and out through its gateways.",
    [
        *fields.owned(ROUTERS),
        Field("status", "Always ACTIVE; see `gateway_paths`.", sql=literal("ACTIVE")),
        Field("admin_state_up", "A disabled router drops everything.", values.boolean),
        Field(
            "ha",
            "Always true: each gateway fails over to another host.",
            _only_true,
            read=ADMIN,
            sql=literal(True),
            drops_blank=True,
        ),
        Field(
            "external_gateway_info",
            "The first gateway: `network_id`, `qos_policy_id` and more.",
            inputs.blank_as_null(values.optional(_GATEWAY)),
            parts=_GATEWAY_PARTS,
            load=_load_gateways,
        ),
        Field("external_gateways", "All gateways; changed by the actions.", load=_load_gateways),
        Field(
            "gateway_paths",
            "The state of each way out, with the reason.",
            follows="external_gateway_info",
            load=_load_gateways,
        ),
        hints_field(ROUTERS.c.availability_zone_hints, "The zones that its gateways keep to."),
        Field("availability_zones", "Those that its gateways' hosts are in.", load=_load_gateways),
        Field("enable_snat", "As set with the first gateway; it holds for all."),
        Field(
            "enable_default_route_ecmp",
            "Whether every gateway gives a default route, or only the first.",
            values.boolean,
            write=ADMIN,
            drops_blank=True,
        ),
        Field(
            "enable_default_route_bfd",
            "Whether a default route is used only while its next hop answers BFD.",
            values.boolean,
            write=ADMIN,
            drops_blank=True,
        ),
        Field(
            "routes",
            "`destination` and `nexthop`. Several next hops for one destination are ECMP.",
            _ROUTES,
        ),
    ],
    create=Create(RouterDraft, routers.create),
    update=Update(RouterPatch, routers.update),
    delete=Delete(routers.delete),
    actions=[
        Action("add_router_interface", partial(_on_interface, router_interfaces.add)),
        Action("remove_router_interface", partial(_on_interface, router_interfaces.remove)),
        _editing("add_extraroutes", _routes_in, routers.with_routes),
        _editing("remove_extraroutes", _routes_in, routers.without_routes),
        _editing("add_external_gateways", _gateways_in, router_gateways.add, _SET_GATEWAYS),
        _editing("update_external_gateways", _gateways_in, router_gateways.update, _SET_GATEWAYS),
        _editing(
            "remove_external_gateways", _gateways_in, router_gateways.remove, _LISTED_GATEWAYS
        ),
    ],
    max_bulk=router_ports.MAX_BULK,
)
