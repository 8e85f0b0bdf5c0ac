"""As much of the cloud as fits one drawing: some routers with their networks, and lone networks."""

from functools import cache
from typing import Any, NamedTuple

from sqlalchemy import ColumnElement, Select, or_, select, true

from kaon.dashboard import queries
from kaon.dashboard.port_search import COUNTS
from kaon.dashboard.queries import Paged, contains, seen
from kaon.networking.networks.resource import NETWORKS
from kaon.networking.networks.tables import networks
from kaon.networking.ports import status
from kaon.networking.ports.resource import PORTS
from kaon.networking.ports.tables import ports
from kaon.networking.routers.resource import ROUTERS
from kaon.networking.routers.tables import router_ports, routers
from kaon.networking.subnets.resource import SUBNETS
from kaon.networking.subnets.tables import subnets
from kaon.rest import reading
from kaon.rest.context import Context
from kaon.store.documents import as_text
from kaon.store.schema import among
from kaon.store.transaction import Row

ROUTERS_A_PAGE = 10
LONE_NETWORKS_A_PAGE = 20
NETWORKS_A_ROUTER = 5
NETWORKS_OF_A_SOLE_ROUTER = 100

_ROUTER_FIELDS = ("id", "name", "admin_state_up", "gateway_paths")
_NETWORK_FIELDS = (
    *("id", "name", "router:external", "segments"),
    *("provider:network_type", "provider:segmentation_id"),
)


class _Queries(NamedTuple):
    routers: Paged
    lone_networks: Paged
    attachments: Select[Any]
    cidrs: Select[Any]
    counts: Select[Any, int, int]


def summarise(ctx: Context) -> Row:
    given = queries.parameters(ctx)
    kinds = ROUTERS, NETWORKS, SUBNETS, PORTS
    restricted = (reading.is_restricted(kind, ctx.caller) for kind in kinds)
    query = _queries(bool(given["search"]), *restricted)
    router_rows, router_total = query.routers.read(ctx, given)
    lone_rows, lone_total = query.lone_networks.read(ctx, given)
    router_ids, lone_ids = ([row["id"] for row in rows] for rows in (router_rows, lone_rows))

    most = NETWORKS_OF_A_SOLE_ROUTER if router_total == 1 else NETWORKS_A_ROUTER
    interfaces: dict[str, Row] = {key: {"network_ids": [], "omitted": 0} for key in router_ids}
    drawn = set(lone_ids)
    attachments = ctx.tx.tuples(query.attachments, ids=router_ids, **given)
    for router_id, network_id, is_gateway in dict.fromkeys(map(tuple, attachments)):
        inside = interfaces[router_id]
        if is_gateway:
            drawn.add(network_id)
        elif len(inside["network_ids"]) < most:
            inside["network_ids"].append(network_id)
            drawn.add(network_id)
        else:
            inside["omitted"] += 1
    return {
        "routers": list(queries.show(ctx, ROUTERS, router_ids, _ROUTER_FIELDS).values()),
        "interfaces": interfaces,
        "networks": queries.show(ctx, NETWORKS, drawn, _NETWORK_FIELDS),
        "contents": _contents(ctx, query, drawn, given),
        "lone_network_ids": lone_ids,
        "router_total": router_total,
        "lone_network_total": lone_total,
        "pages": max(-(-router_total // ROUTERS_A_PAGE), -(-lone_total // LONE_NETWORKS_A_PAGE)),
    }


def _contents(ctx: Context, query: _Queries, ids: set[str], given: Row) -> dict[str, Row]:
    contents: dict[str, Row] = {key: {"cidrs": [], "ports": 0, "active": 0} for key in ids}
    for network_id, cidr in ctx.tx.tuples(query.cidrs, ids=ids, **given):
        contents[network_id]["cidrs"].append(cidr)
    for row in ctx.tx.all(query.counts, ids=ids, **given):
        contents[row.pop("network_id")] |= row
    return contents


@cache
def _queries(
    searching: bool, of_routers: bool, of_networks: bool, of_subnets: bool, of_ports: bool
) -> _Queries:
    """Each `of_` says whether the caller's sight of that kind is restricted."""
    sees_router, sees_network = seen(ROUTERS, of_routers), seen(NETWORKS, of_networks)
    network_fits = or_(*map(contains, networks.c["name", "id"])) if searching else true()
    attached = select(router_ports.c.router_id).join_from(router_ports, ports)
    on_networks = attached.join(networks, ports.c.network_id == networks.c.id).where(sees_network)

    found = select(routers.c.id).where(sees_router)
    if searching:
        by_network = routers.c.id.in_(on_networks.where(network_fits))
        found = found.where(or_(*map(contains, routers.c["name", "id"]), by_network))
    is_troubled = routers.c.id.in_(attached.where(_gateway_is_troubled()))
    routed = attached.join(routers, router_ports.c.router_id == routers.c.id).where(sees_router)
    is_lone = networks.c.id.not_in(routed.with_only_columns(ports.c.network_id))
    lone = select(networks.c.id).where(sees_network, network_fits, is_lone)
    by_name = networks.c["name", "id"]
    return _Queries(
        Paged(found.order_by(is_troubled.desc(), *routers.c["name", "id"]), ROUTERS_A_PAGE),
        Paged(lone.order_by(*by_name), LONE_NETWORKS_A_PAGE),
        on_networks.add_columns(networks.c.id, router_ports.c.is_gateway)
        .where(among(router_ports.c.router_id, "ids"))
        .order_by(*([network_fits.desc()] if searching else []), *by_name),
        select(*subnets.c["network_id", "cidr"])
        .where(among(subnets.c.network_id, "ids"), seen(SUBNETS, of_subnets))
        .order_by(*subnets.c["ip_version", "cidr"]),
        select(ports.c.network_id, *COUNTS)
        .where(among(ports.c.network_id, "ids"), seen(PORTS, of_ports))
        .group_by(ports.c.network_id),
    )


def _gateway_is_troubled() -> ColumnElement[bool]:
    """Only decides who comes first. `gateway_paths` has the verdict, but SQL cannot sort by it."""
    sessions = as_text(router_ports.c.bfd)
    is_silent = or_(sessions.like('%down"%'), sessions.like('%"init"%'))
    return router_ports.c.is_gateway & or_(ports.c.status != status.ACTIVE, is_silent)
