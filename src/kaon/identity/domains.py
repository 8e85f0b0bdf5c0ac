"""Domains. Kaon has one, which holds every user and project and cannot be changed."""

from kaon.errors import Forbidden, NotFound
from kaon.identity import wire
from kaon.identity.filters import filtered_page
from kaon.rest.http import Reply, Request, Route
from kaon.rest.policy import ADMIN, ANYONE

ID = "default"
NAME = "Default"
REFERENCE = {"id": ID, "name": NAME}
ONLY_ONE = f"Kaon has only the domain {NAME}, whose ID is {ID}."


def routes() -> list[Route]:
    return [
        Route("GET", "/v3/domains", _list, ADMIN),
        Route("GET", "/v3/domains/{domain_id}", _show, ANYONE),
        Route("POST", "/v3/domains", _refuse, ADMIN),
        Route("PATCH", "/v3/domains/{domain_id}", _refuse, ADMIN),
        Route("DELETE", "/v3/domains/{domain_id}", _refuse, ADMIN),
    ]


def _list(request: Request) -> Reply:
    return filtered_page(request, "domains", [_render(request.origin)], ("name", "enabled"))


def _show(request: Request) -> Reply:
    if request.path["domain_id"] != ID:
        raise NotFound(f"Could not find domain: {request.path['domain_id']}. {ONLY_ONE}")
    return Reply({"domain": _render(request.origin)})


def _refuse(_: Request) -> Reply:
    raise Forbidden(f"Domains cannot be created, changed or deleted. {ONLY_ONE}")


def _render(origin: str) -> wire.View:
    return {
        **REFERENCE,
        "description": "The default domain",
        "enabled": True,
        "tags": [],
        "options": {},
        "links": {"self": wire.url(origin, "domains", ID)},
    }
