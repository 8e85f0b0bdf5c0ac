"""Which agents carry a router or serve a network's DHCP, and the reverse.

Heat reads these without asking whether the scheduler extensions are there.
"""

from collections.abc import Callable, Collection
from functools import partial

from sqlalchemy import bindparam, select

from kaon.networking.api.agents import AGENT_RESOURCE
from kaon.networking.api.networks import NETWORK_RESOURCE
from kaon.networking.api.routers import ROUTER_RESOURCE
from kaon.networking.crud import listing, views
from kaon.networking.crud.resource import Resource
from kaon.networking.crud.service import Service
from kaon.networking.model.context import Context
from kaon.networking.model.routers import GATEWAY_HOSTS, ROUTER_LINKS
from kaon.rest.http import Reply, Request, Route
from kaon.rest.policy import ADMIN

# Gives the IDs of what goes with one object.
_Finder = Callable[[Context, str], Collection[str]]

_CARRIED = ROUTER_LINKS.sql.join(
    GATEWAY_HOSTS.sql, GATEWAY_HOSTS.c.port_id == ROUTER_LINKS.c.port_id
)
_AGENTS_OF = (
    select(GATEWAY_HOSTS.c.agent_id)
    .select_from(_CARRIED)
    .where(ROUTER_LINKS.c.router_id == bindparam("id"), ROUTER_LINKS.c.is_gateway)
    .order_by(GATEWAY_HOSTS.c.rank, ROUTER_LINKS.c.position)
)
_ROUTERS_ON = (
    select(ROUTER_LINKS.c.router_id)
    .select_from(_CARRIED)
    .where(GATEWAY_HOSTS.c.agent_id == bindparam("id"))
    .order_by(ROUTER_LINKS.c.router_id)
)


def _gateway_hosts(ctx: Context, router_id: str) -> Collection[str]:
    """Best first."""
    return dict.fromkeys(ctx.tx.scalars(_AGENTS_OF, id=router_id))


def _carried_routers(ctx: Context, agent_id: str) -> Collection[str]:
    return dict.fromkeys(ctx.tx.scalars(_ROUTERS_ON, id=agent_id))


def _none(_: Context, __: str) -> Collection[str]:
    """OVN answers DHCP on each port's own host, so no network has an agent."""
    return ()


def routes(service: Service) -> list[Route]:
    def index(subject: Resource, listed: Resource, find: _Finder, request: Request) -> Reply:
        def work(ctx: Context) -> list[views.View]:
            ids = find(ctx, subject.table.fetch(ctx, request.path["id"]).id)
            plan = views.plan(ctx, listed, listing.wanted_fields(request))
            found = views.among_ids(ctx, plan, ids)
            return [found[each] for each in ids if each in found]

        return Reply({listed.collection: service.read(request, work)})

    return [
        Route(
            "GET",
            f"{subject.paths[0]}/{{id}}/{name}",
            partial(index, subject, listed, find),
            ADMIN.named(f"get_{name}"),
        )
        for subject, name, listed, find in (
            (ROUTER_RESOURCE, "l3-agents", AGENT_RESOURCE, _gateway_hosts),
            (AGENT_RESOURCE, "l3-routers", ROUTER_RESOURCE, _carried_routers),
            (NETWORK_RESOURCE, "dhcp-agents", AGENT_RESOURCE, _none),
            (AGENT_RESOURCE, "dhcp-networks", NETWORK_RESOURCE, _none),
        )
    ]
