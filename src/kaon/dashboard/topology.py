"""As much of the cloud as fits one drawing: some routers with their networks, and lone networks."""

from collections.abc import Mapping
from functools import lru_cache
from typing import Any, NamedTuple

from sqlalchemy import Select, or_, select, true

from kaon.dashboard import port_states, queries, troubled_routers
from kaon.dashboard.queries import Paged, seen
from kaon.networking.api.agents import AGENT_RESOURCE
from kaon.networking.api.networks import NETWORK_RESOURCE
from kaon.networking.api.ports import PORT_RESOURCE
from kaon.networking.api.routers import ROUTER_RESOURCE
from kaon.networking.api.subnets import SUBNET_RESOURCE
from kaon.networking.crud.resource import Body
from kaon.networking.model.agents import CHASSIS
from kaon.networking.model.context import Context
from kaon.networking.model.networks import NETWORKS
from kaon.networking.model.objects import Clause
from kaon.networking.model.ports import PORTS
from kaon.networking.model.routers import ROUTER_LINKS, ROUTERS
from kaon.networking.model.subnets import SUBNETS
from kaon.store.caseless import contains
from kaon.store.schema import among

ROUTERS_A_PAGE = 10
LONE_NETWORKS_A_PAGE = 20
NETWORKS_A_ROUTER = 5
NETWORKS_OF_A_SOLE_ROUTER = 100

_ROUTER_FIELDS = ("id", "name", "admin_state_up", "gateway_paths")
_SHOWN_OF_ROUTERS = (*_ROUTER_FIELDS, "project_id", "availability_zone_hints", "availability_zones")
_NETWORK_FIELDS = (
    *("id", "name", "project_id", "router:external", "segments", "vlan_transparent", "qinq"),
    *("provider:network_type", "provider:segmentation_id"),
)


class _Queries(NamedTuple):
    routers: Paged
    lone_networks: Paged
    attachments: Select[Any]
    cidrs: Select[Any]
    counts: Select[*tuple[Any, ...]]
    dead_hosts: Select[str]


def summarise(ctx: Context) -> Body:
    wanted, sees_router = queries.wanted(ctx), seen(ctx, ROUTER_RESOURCE, _ROUTER_FIELDS)
    troubled = troubled_routers.among_seen(ctx, sees_router)
    given = queries.parameters(ctx, wanted) | {"troubled": troubled}
    query = _queries(
        bool(wanted.text),
        bool(ctx.caller.policy),
        sees_router,
        seen(ctx, NETWORK_RESOURCE, ("id", "name")),
        seen(ctx, SUBNET_RESOURCE, ("network_id", "cidr")),
        seen(ctx, PORT_RESOURCE, ("network_id", "status")),
        seen(ctx, AGENT_RESOURCE, ("host", "alive")),
    )
    router_rows, router_total = query.routers.read(ctx, given)
    lone_rows, lone_total = query.lone_networks.read(ctx, given)
    router_ids, lone_ids = ([key for (key,) in rows] for rows in (router_rows, lone_rows))

    most = NETWORKS_OF_A_SOLE_ROUTER if router_total == 1 else NETWORKS_A_ROUTER
    inside: dict[str, list[str]] = {key: [] for key in router_ids}
    drawn = set(lone_ids)
    attachments = ctx.tx.tuples(query.attachments, ids=router_ids, **given)
    for router_id, network_id, is_gateway in dict.fromkeys(map(tuple, attachments)):
        if is_gateway:
            drawn.add(network_id)
        else:
            inside[router_id].append(network_id)
    drawn.update(key for ids in inside.values() for key in ids[:most])
    return {
        "routers": list(queries.show(ctx, ROUTER_RESOURCE, router_ids, _SHOWN_OF_ROUTERS).values()),
        "interfaces": {
            key: {"network_ids": ids[:most], "omitted": len(ids[most:])}
            for key, ids in inside.items()
        },
        "networks": queries.show(ctx, NETWORK_RESOURCE, drawn, _NETWORK_FIELDS),
        "contents": _contents(ctx, query, drawn, given),
        "lone_network_ids": lone_ids,
        "dead_hosts": ctx.tx.scalars(query.dead_hosts, **given),
        "router_total": router_total,
        "troubled_router_total": len(troubled),
        "lone_network_total": lone_total,
        "pages": max(-(-router_total // ROUTERS_A_PAGE), -(-lone_total // LONE_NETWORKS_A_PAGE)),
    }


def _contents(ctx: Context, query: _Queries, ids: set[str], given: Mapping[str, object]) -> Body:
    cidrs: dict[str, list[str]] = {key: [] for key in ids}
    for network_id, cidr in ctx.tx.tuples(query.cidrs, ids=ids, **given):
        cidrs[network_id].append(cidr)
    contents = {key: {"cidrs": cidrs[key], **port_states.counts()} for key in ids}
    for network_id, *amounts in ctx.tx.tuples(query.counts, ids=ids, **given):
        contents[network_id] |= port_states.counts(*amounts)
    return contents


@lru_cache(maxsize=64)
def _queries(
    searching: bool,
    has_policy_file: bool,
    sees_router: Clause,
    sees_network: Clause,
    sees_subnet: Clause,
    sees_port: Clause,
    sees_agent: Clause,
) -> _Queries:
    network_fits = or_(*map(contains, NETWORKS.c["name", "id"])) if searching else true()
    attached = select(ROUTER_LINKS.c.router_id).join_from(ROUTER_LINKS.sql, PORTS.sql)
    if has_policy_file and sees_port is not true():  # it may hide a router's own interfaces
        seen_ports = select(PORTS.c.id).where(sees_port).correlate(None)
        attached = attached.where(ROUTER_LINKS.c.is_gateway | PORTS.c.id.in_(seen_ports))
    on_networks = attached.join(NETWORKS.sql, PORTS.c.network_id == NETWORKS.c.id).where(
        sees_network
    )

    found = select(ROUTERS.c.id).where(sees_router)
    if searching:
        by_network = ROUTERS.c.id.in_(on_networks.where(network_fits))
        found = found.where(or_(*map(contains, ROUTERS.c["name", "id"]), by_network))
    is_troubled = among(ROUTERS.c.id, "troubled")
    routed = attached.join(ROUTERS.sql, ROUTER_LINKS.c.router_id == ROUTERS.c.id).where(sees_router)
    is_lone = NETWORKS.c.id.not_in(routed.with_only_columns(PORTS.c.network_id))
    lone = select(NETWORKS.c.id).where(sees_network, network_fits, is_lone)
    by_name = NETWORKS.c["name", "id"]
    return _Queries(
        Paged(found.order_by(is_troubled.desc(), *ROUTERS.c["name", "id"]), ROUTERS_A_PAGE),
        Paged(lone.order_by(*by_name), LONE_NETWORKS_A_PAGE),
        on_networks.add_columns(NETWORKS.c.id, ROUTER_LINKS.c.is_gateway)
        .where(among(ROUTER_LINKS.c.router_id, "ids"))
        .order_by(*([network_fits.desc()] if searching else []), *by_name),
        select(*SUBNETS.c["network_id", "cidr"])
        .where(among(SUBNETS.c.network_id, "ids"), sees_subnet)
        .order_by(*SUBNETS.c["ip_version", "cidr"]),
        port_states.counted_by(PORTS.c.network_id, among(PORTS.c.network_id, "ids"), sees_port),
        port_states.dead_hosts(CHASSIS).where(sees_agent),
    )
