"""Routers."""

from collections.abc import Callable
from typing import Any

from sqlalchemy import literal

from kaon.errors import BadRequest, Conflict
from kaon.networking import quotas, spans
from kaon.networking.routers import gateways, health, interfaces, own_ports, topology
from kaon.networking.routers.tables import router_tags, routers
from kaon.networking.subnets.resource import ROUTE
from kaon.rest import inputs, standard, tags, values, views
from kaon.rest.context import Context
from kaon.rest.policy import ADMIN, ANYONE
from kaon.rest.resource import Action, Field, Operation, Resource
from kaon.store.transaction import Row

_ROUTES = values.list_of(ROUTE)


def create(ctx: Context, rows: list[Row]) -> None:
    for router in rows:
        router.setdefault("enable_default_route_ecmp", ctx.settings.default_route_ecmp)
        router.setdefault("enable_default_route_bfd", ctx.settings.default_route_bfd)
        router.update(routes=[], enable_snat=ctx.settings.snat_by_default)
    ctx.tx.insert(routers, rows)
    for router in rows:
        if info := router["external_gateway_info"]:
            ctx.tx.update(routers, gateways.set_first(ctx, router, info), id=router["id"])
    quotas.claim(ctx, "router", rows, inserted=True)


def update(ctx: Context, router: Row, changes: Row) -> None:
    if "external_gateway_info" in changes:
        # Routes that go in this request hold no gateway back; new ones are checked below.
        staying = [route for route in router["routes"] if route in (router | changes)["routes"]]
        info = changes["external_gateway_info"]
        changes |= gateways.set_first(ctx, router | {"routes": staying}, info)
    if "routes" in changes:
        _check_routes(ctx, router, changes["routes"])


def delete(ctx: Context, router: Row) -> None:
    topology.load(ctx.tx, [router])
    if attached := [port["id"] for port in router["interfaces"]]:
        message = f"Router {router['id']} has ports still attached: {', '.join(attached)}."
        raise Conflict(message, "RouterInUse")
    gateways.arrange(ctx, router | {"routes": []}, [])


def _check_routes(ctx: Context, router: Row, routes: list[Row]) -> None:
    if len(routes) > (limit := ctx.settings.max_routes):
        raise BadRequest(f"A router takes at most {limit} routes.", "RoutesExhausted")
    topology.load(ctx.tx, [router])
    own = {
        ip["ip_address"] for p in router["interfaces"] + router["gateways"] for ip in p["fixed_ips"]
    }
    for route in routes:
        next_hop = route["nexthop"]
        if spans.version(next_hop) != spans.version(route["destination"]):
            reason = "it is of another IP version"
        elif not topology.paths_to(router, next_hop):
            reason = "the nexthop is not connected with the router"
        elif next_hop in own:
            reason = "the nexthop is the router itself"
        else:
            continue
        message = f"Invalid route to {route['destination']} via {next_hop}: {reason}."
        raise BadRequest(message, "InvalidRoutes")


def _given_routes(body: Any) -> list[Row]:
    listed = inputs.unwrap(inputs.unwrap(body, "router"), "routes", list)
    return list(inputs.parse_value("routes", _ROUTES, listed))


def _add_routes(ctx: Context, router: Row, body: Any) -> Row:
    routes = router["routes"] + [r for r in _given_routes(body) if r not in router["routes"]]
    _check_routes(ctx, router, routes)
    return {"routes": routes}


def _remove_routes(_: Context, router: Row, body: Any) -> Row:
    leaving = _given_routes(body)
    return {"routes": [route for route in router["routes"] if route not in leaving]}


def _editing(name: str, edit: Callable[[Context, Row, Any], Row]) -> Action:
    """An action that returns changes to the router's row, and answers with the whole router."""

    def run(ctx: Context, router: Row, body: Any) -> Any:
        standard.save(ctx, routers, router, edit(ctx, router, body))
        ctx.tx.mark(ROUTERS.name, [router["id"]])
        return views.wrapped(ctx, ROUTERS, router["id"])

    return Action(name, run)


def _load_gateways(ctx: Context, rows: list[Row]) -> None:
    topology.load(ctx.tx, rows)
    for router in rows:
        router["external_gateways"] = shown = list(map(gateways.show, router["gateways"]))
        snat = {"enable_snat": router["enable_snat"]}
        router["external_gateway_info"] = shown[0] | snat if shown else None
        router["gateway_paths"] = health.describe(
            router, with_hosts=ADMIN.allows(ctx.caller, router)
        )


def _policy(name: str, about: str) -> Field:
    return Field(f"enable_default_route_{name}", about, values.boolean, create=ADMIN, update=ADMIN)


ROUTERS = Resource(
    "router",
    "Routes between its interfaces, and out through its gateways.",
    routers,
    [
        *standard.owned_fields(routers),
        standard.NAME,
        Field("status", "Always ACTIVE; see `gateway_paths`.", sql=literal("ACTIVE")),
        standard.switch("admin_state_up", "A disabled router drops everything.", True),
        Field(
            "external_gateway_info",
            "The first gateway: `network_id` and `qos_policy_id`, and for admins `enable_snat`"
            " and `external_fixed_ips`.",
            gateways.parse_info,
            create=ANYONE,
            update=ANYONE,
            default=None,
            load=_load_gateways,
        ),
        Field("external_gateways", "All gateways; changed by the actions.", load=_load_gateways),
        Field("gateway_paths", "The state of each way out, with the reason.", load=_load_gateways),
        Field("enable_snat", "As set with the first gateway; it holds for all."),
        _policy("ecmp", "Whether every gateway gives a default route, or only the first."),
        _policy("bfd", "Whether a default route is used only while its next hop answers BFD."),
        Field(
            "routes",
            "`destination` and `nexthop`. Several next hops for one destination are ECMP.",
            _ROUTES,
            update=ANYONE,
        ),
        tags.field(router_tags),
    ],
    create=Operation(create),
    update=Operation(update),
    delete=Operation(delete),
    actions=[
        Action("add_router_interface", interfaces.add),
        Action("remove_router_interface", interfaces.remove),
        _editing("add_extraroutes", _add_routes),
        _editing("remove_extraroutes", _remove_routes),
        _editing("add_external_gateways", gateways.add),
        _editing("update_external_gateways", gateways.update),
        _editing("remove_external_gateways", gateways.remove),
    ],
    tags=router_tags,
    max_bulk=own_ports.MAX_BULK,
    in_ovn=True,
)
