"""Which agents carry a router or serve a network's DHCP, and the reverse.

Heat reads these without asking whether the scheduler extensions are there.
"""

from collections.abc import Callable, Collection
from functools import partial

import msgspec
from sqlalchemy import bindparam, select

from kaon.networking.api.agents import AGENT_RESOURCE
from kaon.networking.api.networks import NETWORK_RESOURCE
from kaon.networking.api.routers import ROUTER_RESOURCE
from kaon.networking.crud import inputs, listing, views
from kaon.networking.crud.resource import Body, Resource
from kaon.networking.crud.routes import NO_CONTENT
from kaon.networking.crud.service import Service
from kaon.networking.model.context import Context
from kaon.networking.model.routers import GATEWAY_HOSTS, ROUTER_LINKS, ROUTERS
from kaon.networking.model.topology import outside_of
from kaon.networking.operations import router_hosts
from kaon.rest import values
from kaon.rest.http import Reply, Request, Route
from kaon.rest.policy import ADMIN
from kaon.store.tables import Value

# Gives the IDs of what goes with one object.
_Finder = Callable[[Context, str], Collection[str]]
_Work = Callable[[Request, Context], Reply]

_ROUTERS_ON = (
    select(ROUTER_LINKS.c.router_id)
    .join(GATEWAY_HOSTS.sql, GATEWAY_HOSTS.c.port_id == ROUTER_LINKS.c.port_id)
    .where(GATEWAY_HOSTS.c.agent_id == bindparam("id"))
    .order_by(ROUTER_LINKS.c.router_id)
)
_PRIORITY = "ha_chassis_priority"
_SETTABLE = {_PRIORITY: values.optional(values.integer())}
_NEW = values.record({"router_id": values.short_text}, _SETTABLE)
_CHANGED = values.record({}, _SETTABLE)


class _Asked(Value):
    router_id: str = ""
    ha_chassis_priority: int | None = None


def routes(service: Service) -> list[Route]:
    def route(method: str, path: str, work: _Work, rule: str) -> Route:
        transact = service.read if method == "GET" else service.write
        return Route(
            method,
            path,
            lambda request: transact(request, partial(work, request)),
            ADMIN.named(rule),
        )

    return [
        route("GET", "/routers/{id}/l3-agents", _hosts, "get_l3-agents"),
        route("DELETE", "/routers/{id}/l3-agents", _hand_back, "kaon_delete_l3-agents"),
        route("POST", "/agents/{id}/l3-routers", _add, "create_l3-router"),
        route("PUT", "/agents/{id}/l3-routers/{router_id}", _reorder, "update_l3-router"),
        route("DELETE", "/agents/{id}/l3-routers/{router_id}", _remove, "delete_l3-router"),
        *(
            route(
                "GET",
                f"{subject.paths[0]}/{{id}}/{name}",
                partial(_index, subject, listed, find),
                f"get_{name}",
            )
            for subject, name, listed, find in (
                (AGENT_RESOURCE, "l3-routers", ROUTER_RESOURCE, _carried_routers),
                (NETWORK_RESOURCE, "dhcp-agents", AGENT_RESOURCE, _none),
                (AGENT_RESOURCE, "dhcp-networks", NETWORK_RESOURCE, _none),
            )
        ),
    ]


def _index(
    subject: Resource, listed: Resource, find: _Finder, request: Request, ctx: Context
) -> Reply:
    ids = find(ctx, subject.table.fetch(ctx, request.path["id"]).id)
    return Reply({listed.collection: list(_shown(request, ctx, listed, ids).values())})


def _shown(
    request: Request, ctx: Context, listed: Resource, ids: Collection[str]
) -> dict[str, views.View]:
    found = views.among_ids(ctx, views.plan(ctx, listed, listing.wanted_fields(request)), ids)
    return {each: found[each] for each in ids if each in found}


def _carried_routers(ctx: Context, agent_id: str) -> Collection[str]:
    return dict.fromkeys(ctx.tx.scalars(_ROUTERS_ON, id=agent_id))


def _none(_: Context, __: str) -> Collection[str]:
    """OVN answers DHCP on each port's own host, so no network has an agent."""
    return ()


def _hosts(request: Request, ctx: Context) -> Reply:
    topology = outside_of(ctx.tx, ROUTERS.fetch(ctx, request.path["id"]))
    priorities = router_hosts.listed(ctx.tx, topology)
    is_wanted = _PRIORITY in (listing.wanted_fields(request) or [_PRIORITY])

    def with_priority(agent_id: str, view: views.View) -> Body:
        agent = msgspec.json.decode(msgspec.json.encode(view))
        return {**agent, **({_PRIORITY: priorities[agent_id]} if is_wanted else {})}

    shown = _shown(request, ctx, AGENT_RESOURCE, priorities)
    return Reply({"agents": [with_priority(*each) for each in shown.items()]})


def _add(request: Request, ctx: Context) -> Reply:
    asked = inputs.parse_as(_Asked, "the request body", _NEW, request.body)
    router = ROUTERS.hold(ctx, asked.router_id)
    router_hosts.add(ctx, router, request.path["id"], asked.ha_chassis_priority)
    _tell(request, ctx, "add", router.id)
    return Reply(None, 201)  # the SDK reads the body as JSON, and Neutron's is `null`


def _reorder(request: Request, ctx: Context) -> Reply:
    asked = inputs.parse_as(_Asked, "the request body", _CHANGED, request.body)
    router = ROUTERS.hold(ctx, request.path["router_id"])
    router_hosts.reorder(ctx, router, request.path["id"], asked.ha_chassis_priority)
    _tell(request, ctx, "update", router.id)
    return Reply(None)


def _remove(request: Request, ctx: Context) -> Reply:
    router_hosts.remove(ctx, ROUTERS.hold(ctx, request.path["router_id"]), request.path["id"])
    _tell(request, ctx, "remove", request.path["router_id"])
    return NO_CONTENT


def _tell(request: Request, ctx: Context, verb: str, router_id: str) -> None:
    if ctx.notices:
        payload = {"agent": {"id": request.path["id"], "router_id": router_id}}
        ctx.notices.tell(f"l3_agent.router.{verb}", payload, publisher="router")


def _hand_back(request: Request, ctx: Context) -> Reply:
    router_hosts.hand_back(ctx, ROUTERS.hold(ctx, request.path["id"]))
    return NO_CONTENT
