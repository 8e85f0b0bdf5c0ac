"""Availability zones, which are those that gateway hosts say they are in."""

from kaon.networking.crud.resource import Body
from kaon.networking.crud.service import Service
from kaon.networking.model.agents import AGENTS, GATEWAY_AGENT
from kaon.networking.model.context import Context
from kaon.rest.http import Reply, Request, Route
from kaon.rest.policy import ANYONE


def routes(service: Service) -> list[Route]:
    def index(request: Request) -> Reply:
        return Reply({"availability_zones": service.read(request, _zones)})

    return [Route("GET", "/availability_zones", index, ANYONE.named("get_availability_zone"))]


def _zones(ctx: Context) -> list[Body]:
    usable: dict[str, bool] = {}
    for agent in AGENTS.find(ctx.tx, agent_type=GATEWAY_AGENT):
        for name in filter(None, agent.availability_zone.split(", ")):
            usable[name] = usable.get(name) or (agent.alive and agent.admin_state_up)
    zones = (
        {"name": name, "resource": "router", "state": "available" if is_up else "unavailable"}
        for name, is_up in sorted(usable.items())
    )
    return [
        zone for zone in zones if all(zone[key] in ctx.query.get(key, [zone[key]]) for key in zone)
    ]
