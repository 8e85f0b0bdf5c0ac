"""The routers that have a gateway path down.

`health.paths` has the verdict, but must load a router to give it. So SQL first leaves out those
whose every gateway is plainly well.
"""

from functools import lru_cache
from typing import Any

from sqlalchemy import Select, and_, exists, select

from kaon.networking.model.agents import AGENTS
from kaon.networking.model.context import Context
from kaon.networking.model.objects import Clause, reader_project
from kaon.networking.model.port_addresses import FIXED_IPS
from kaon.networking.model.ports import ACTIVE, PORTS
from kaon.networking.model.routers import GATEWAY_HOSTS, ROUTER_LINKS, ROUTERS
from kaon.networking.model.subnets import SUBNETS
from kaon.networking.model.topology import outsides_by_id
from kaon.networking.subjects.routers import health

_IS_PLAINLY_WELL = and_(
    ROUTERS.c.admin_state_up,
    ~ROUTERS.c.enable_default_route_bfd,
    PORTS.c.admin_state_up,
    PORTS.c.status == ACTIVE,
    exists().where(
        GATEWAY_HOSTS.c.port_id == PORTS.c.id,
        AGENTS.c.id == GATEWAY_HOSTS.c.agent_id,
        AGENTS.c.alive,
    ),
    exists().where(
        FIXED_IPS.c.port_id == PORTS.c.id,
        SUBNETS.c.id == FIXED_IPS.c.subnet_id,
        SUBNETS.c.gateway_ip.is_not(None),
    ),
)


def among_seen(ctx: Context, sight: Clause) -> list[str]:
    suspects = ctx.tx.scalars(_suspects(sight), caller_project=reader_project(ctx.caller))
    return [
        router_id
        for router_id, topology in outsides_by_id(ctx.tx, suspects).items()
        if any(path.reason for path in health.paths(topology))
    ]


@lru_cache(maxsize=64)
def _suspects(sight: Clause) -> Select[Any]:
    return (
        select(ROUTERS.c.id)
        .join_from(ROUTERS.sql, ROUTER_LINKS.sql)
        .join(PORTS.sql, PORTS.c.id == ROUTER_LINKS.c.port_id)
        .where(sight, ROUTER_LINKS.c.is_gateway, ~_IS_PLAINLY_WELL)
    )
