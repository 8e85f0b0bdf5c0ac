"""The Placement API: version discovery, and every route of the package."""

from kaon.placement.api import allocations, candidates, inventories, names, providers, usages
from kaon.placement.api.call import cache_headers
from kaon.placement.api.protocol import PREFIX, RANGE, PlacementDialect, microversion, render_error
from kaon.rest.http import Api, Reply, Request, Route
from kaon.rest.policy import PUBLIC
from kaon.store.database import Database


def api(database: Database) -> Api:
    modules = (providers, inventories, names, allocations, usages, candidates)
    routes = [endpoint.route(database) for module in modules for endpoint in module.ENDPOINTS]
    discovery = Route("GET", "", _versions, PUBLIC)
    return Api(PREFIX, [discovery, *routes], render_error, PlacementDialect())


def _versions(request: Request) -> Reply:
    version = {"id": "v1.0", "status": "CURRENT", "links": [{"rel": "self", "href": ""}], **RANGE}
    return Reply({"versions": [version]}, headers=cache_headers(microversion(request.raw)))
