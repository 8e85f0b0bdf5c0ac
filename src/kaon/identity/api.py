"""The Identity API: version discovery, and every route of the package."""

from collections.abc import Sequence
from dataclasses import replace

from kaon.identity import assignments, auth, domains, wire
from kaon.identity.catalog import ENDPOINTS, REGIONS, SERVICES
from kaon.identity.projects import PROJECTS
from kaon.identity.roles import ROLES
from kaon.identity.throttle import Throttle
from kaon.identity.users import USERS, password_route
from kaon.rest.http import Api, Reply, Request, Route, keystone_error
from kaon.rest.policy import PUBLIC
from kaon.store.database import Database


def api(database: Database, trusted_proxies: Sequence[str] = ()) -> Api:
    throttle = Throttle(trusted_proxies)
    resources = (PROJECTS, USERS, ROLES, REGIONS, SERVICES, ENDPOINTS)
    routes = [
        Route("GET", "", _list_versions, PUBLIC),
        Route("GET", "/v3", _show_version, PUBLIC),
        *auth.routes(database, throttle),
        password_route(database, throttle),
        *domains.routes(),
        *assignments.routes(database),
        *(route for resource in resources for route in resource.routes(database)),
    ]
    heads = [replace(route, method="HEAD") for route in routes if route.method == "GET"]
    return Api("/identity", [*routes, *heads], keystone_error)


def _list_versions(request: Request) -> Reply:
    location = {"Location": wire.url(request.origin, "")}
    return Reply({"versions": {"values": [_version(request.origin)]}}, 300, location)


def _show_version(request: Request) -> Reply:
    return Reply({"version": _version(request.origin)})


def _version(origin: str) -> wire.View:
    return {
        "id": "v3.14",
        "status": "stable",
        "updated": "2020-04-07T00:00:00Z",
        "links": [{"rel": "self", "href": wire.url(origin, "")}],
        "media-types": [
            {"base": "application/json", "type": "application/vnd.openstack.identity-v3+json"}
        ],
    }
