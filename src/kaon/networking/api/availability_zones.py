"""The list of availability zones, and the hints of routers and networks."""

from sqlalchemy import ColumnElement

from kaon.networking.crud.resource import Body, Field
from kaon.networking.crud.service import Service
from kaon.networking.model.context import Context
from kaon.networking.subjects import zones
from kaon.rest import values
from kaon.rest.http import Reply, Request, Route
from kaon.rest.policy import ANYONE
from kaon.store.schema import holds_any

MAX_HINTS = 64


def hints_field(column: ColumnElement[object], about: str) -> Field:
    clause = holds_any(column, "zones")
    return Field(
        "availability_zone_hints",
        f"{about} By default `default_availability_zones`.",
        values.list_of(values.short_text, MAX_HINTS),
        filter=lambda names: [(clause, {"zones": names})],
        drops_blank=True,
    )


def routes(service: Service) -> list[Route]:
    def index(request: Request) -> Reply:
        return Reply({"availability_zones": service.read(request, _zones)})

    return [Route("GET", "/availability_zones", index, ANYONE.named("get_availability_zone"))]


def _zones(ctx: Context) -> list[Body]:
    found = (
        {"name": name, "resource": noun, "state": "available" if is_up else "unavailable"}
        for (name, noun), is_up in sorted(zones.known(ctx.tx).items())
    )
    return [
        zone for zone in found if all(zone[key] in ctx.query.get(key, [zone[key]]) for key in zone)
    ]
