"""What the page could otherwise learn only by listing the whole cloud, again and again.

Each summary is imported when it is first asked for, so a server that nobody watches pays nothing.
"""

from functools import partial

from kaon.networking.crud.service import Service
from kaon.rest.http import Reply, Request, Route
from kaon.rest.policy import ADMIN, ANYONE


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

    return Reply(service.read(request, host_usage.summarise))
