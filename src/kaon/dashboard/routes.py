"""What the page could otherwise learn only by listing the whole cloud, again and again.

Each summary is imported when it is first asked for, so a server that nobody watches pays nothing.
"""

from functools import partial

from kaon.networking.crud.service import Service
from kaon.rest.http import Reply, Request, Route
from kaon.rest.policy import ADMIN, ANYONE

_SEES_RANGE_USAGE = ADMIN.named("kaon_get_range_usage")


def routes(service: Service) -> list[Route]:
    return [
        Route("GET", "/kaon/caller", _caller, ANYONE.named("kaon_get_caller")),
        Route(
            "GET", "/kaon/topology", partial(_topology, service), ANYONE.named("kaon_get_topology")
        ),
        Route(
            "GET",
            "/kaon/port-search",
            partial(_port_search, service),
            ANYONE.named("get_port"),
            screens=True,
        ),
        Route("GET", "/kaon/search", partial(_search, service), ANYONE.named("kaon_search")),
        Route(
            "GET",
            "/kaon/range-usage",
            partial(_range_usage, service),
            _SEES_RANGE_USAGE,
            screens=True,
        ),
        Route(
            "GET",
            "/kaon/host-usage",
            partial(_host_usage, service),
            ADMIN.named("kaon_get_host_usage"),
        ),
    ]


def _caller(request: Request) -> Reply:
    """Which views to offer. The page cannot ask an outside Keystone."""
    caller = request.caller
    roles = {"is_admin": "admin" in caller.roles, "is_service": "service" in caller.roles}
    return Reply({"caller": {"project_id": caller.project_id, **roles}})


def _topology(service: Service, request: Request) -> Reply:
    from kaon.dashboard import topology

    return Reply(service.read(request, topology.summarise))


def _port_search(service: Service, request: Request) -> Reply:
    from kaon.dashboard import port_search

    return Reply(service.read(request, port_search.summarise))


def _host_usage(service: Service, request: Request) -> Reply:
    from kaon.dashboard import host_usage

    return Reply(host_usage.summarise(service, request))


def _search(service: Service, request: Request) -> Reply:
    from kaon.dashboard import search

    return Reply(service.read(request, search.summarise))


def _range_usage(service: Service, request: Request) -> Reply:
    from kaon.dashboard import range_usage

    _SEES_RANGE_USAGE.in_force(request.caller).enforce(request.caller)
    return Reply(service.read(request, range_usage.summarise))
