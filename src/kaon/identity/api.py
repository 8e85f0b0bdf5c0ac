"""The Identity API: version discovery, and every route of the package."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial

from kaon.identity import assignments, auth, catalog, domains, projects, roles, users, wire
from kaon.identity.throttle import Throttle
from kaon.rest.http import Api, Reply, Request, Route, keystone_error
from kaon.rest.policy import ADMIN, ANYONE, PUBLIC, Rule
from kaon.store.database import Database
from kaon.store.transaction import Transaction
from kaon.turns import READS

_HELD = "/v3/projects/{project_id}/users/{user_id}/roles"

# Each of these is one transaction. A policy that depends on the object is left to the handler.
_TRANSACTIONS: list[tuple[str, str, Callable[[Transaction, Request], Reply], Rule]] = [
    ("POST", "/v3/projects", projects.save, ADMIN),
    ("GET", "/v3/projects", projects.index, ADMIN),
    ("GET", "/v3/projects/{project_id}", projects.show, ANYONE),
    ("PATCH", "/v3/projects/{project_id}", projects.save, ADMIN),
    ("DELETE", "/v3/projects/{project_id}", projects.delete, ADMIN),
    ("GET", "/v3/users", users.index, ADMIN),
    ("GET", "/v3/users/{user_id}", users.show, ANYONE),
    ("DELETE", "/v3/users/{user_id}", users.delete, ADMIN),
    ("POST", "/v3/roles", roles.save, ADMIN),
    ("GET", "/v3/roles", roles.index, ADMIN),
    ("GET", "/v3/roles/{role_id}", roles.show, ADMIN),
    ("PATCH", "/v3/roles/{role_id}", roles.save, ADMIN),
    ("DELETE", "/v3/roles/{role_id}", roles.delete, ADMIN),
    ("PUT", _HELD + "/{role_id}", assignments.put, ADMIN),
    ("GET", _HELD + "/{role_id}", assignments.check, ADMIN),
    ("DELETE", _HELD + "/{role_id}", assignments.delete, ADMIN),
    ("GET", _HELD, assignments.list_roles, ADMIN),
    ("GET", "/v3/role_assignments", assignments.index, ADMIN),
    ("GET", "/v3/users/{user_id}/projects", assignments.list_projects, ANYONE),
    ("GET", "/v3/auth/projects", assignments.list_projects, ANYONE),
    ("POST", "/v3/regions", catalog.save_region, ADMIN),
    ("GET", "/v3/regions", catalog.list_regions, ANYONE),
    ("GET", "/v3/regions/{region_id}", catalog.show_region, ANYONE),
    ("PATCH", "/v3/regions/{region_id}", catalog.save_region, ADMIN),
    ("DELETE", "/v3/regions/{region_id}", catalog.delete_region, ADMIN),
    ("POST", "/v3/services", catalog.save_service, ADMIN),
    ("GET", "/v3/services", catalog.list_services, ADMIN),
    ("GET", "/v3/services/{service_id}", catalog.show_service, ADMIN),
    ("PATCH", "/v3/services/{service_id}", catalog.save_service, ADMIN),
    ("DELETE", "/v3/services/{service_id}", catalog.delete_service, ADMIN),
    ("POST", "/v3/endpoints", catalog.save_endpoint, ADMIN),
    ("GET", "/v3/endpoints", catalog.list_endpoints, ADMIN),
    ("GET", "/v3/endpoints/{endpoint_id}", catalog.show_endpoint, ADMIN),
    ("PATCH", "/v3/endpoints/{endpoint_id}", catalog.save_endpoint, ADMIN),
    ("DELETE", "/v3/endpoints/{endpoint_id}", catalog.delete_endpoint, ADMIN),
]


def api(database: Database) -> Api:
    throttle = Throttle(database)
    change_password = partial(users.change_password, database, throttle)
    routes = [
        Route("GET", "", _list_versions, PUBLIC),
        Route("GET", "/v3", _show_version, PUBLIC),
        *auth.routes(database, throttle),
        *domains.routes(),
        # These hash a password, which is too slow for a transaction.
        Route("POST", "/v3/users", partial(users.save, database), ADMIN),
        Route("PATCH", "/v3/users/{user_id}", partial(users.save, database), ADMIN),
        Route("POST", "/v3/users/{user_id}/password", change_password, PUBLIC, READS),
        *(
            Route(method, path, partial(_transact, database, handler), policy)
            for method, path, handler, policy in _TRANSACTIONS
        ),
    ]
    heads = [replace(route, method="HEAD") for route in routes if route.method == "GET"]
    return Api("/identity", [*routes, *heads], keystone_error)


def _transact(
    database: Database, handler: Callable[[Transaction, Request], Reply], request: Request
) -> Reply:
    transact = database.read if request.raw.method in ("GET", "HEAD") else database.write
    return transact(lambda tx: handler(tx, request))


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
