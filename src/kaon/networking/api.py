"""Assembles the Networking API.

On PostgreSQL, a transaction takes its locks in this order: floating IPs, routers, trunks, agents,
networks, ports, what those refer to (pools, scopes, groups, policies), segment IDs, quotas, gateway
hosts, and Placement's. The few paths that cannot know early what they will need, such as an edit of
a QoS rule, may deadlock; the database ends one, and the store runs it again.
"""

from typing import Any

from kaon.errors import ApiError
from kaon.networking import extensions, quotas
from kaon.networking.agents import reports, tokens, zones
from kaon.networking.agents.resource import AGENTS
from kaon.networking.bandwidth import capacity, scheduler
from kaon.networking.networks.resource import NETWORKS
from kaon.networking.ports import bindings, bulk_delete
from kaon.networking.ports.resource import PORTS
from kaon.networking.qos import rules as qos_rules
from kaon.networking.qos.policies import QOS_POLICIES
from kaon.networking.routers import floating_ips
from kaon.networking.routers.resource import ROUTERS
from kaon.networking.security import default_rules
from kaon.networking.security.address_groups import ADDRESS_GROUPS
from kaon.networking.security.groups import SECURITY_GROUPS
from kaon.networking.security.rules import SECURITY_GROUP_RULES
from kaon.networking.segments import default_ranges
from kaon.networking.segments.ranges import SEGMENT_RANGES
from kaon.networking.segments.resource import SEGMENTS
from kaon.networking.sharing.resource import RBAC_POLICIES
from kaon.networking.subnet_pools.address_scopes import ADDRESS_SCOPES
from kaon.networking.subnet_pools.resource import SUBNET_POOLS
from kaon.networking.subnets.availability import IP_AVAILABILITY
from kaon.networking.subnets.resource import SUBNETS
from kaon.networking.trunks import resource as trunks
from kaon.rest.context import Service, Writer
from kaon.rest.http import Api, Reply, Request, Route
from kaon.rest.policy import ANYONE, PUBLIC
from kaon.rest.resource import Resource
from kaon.rest.routes import routes_for
from kaon.settings import Settings
from kaon.store.database import Database
from kaon.store.transaction import Transaction

PREFIX = "/v2.0"

RESOURCES = (
    NETWORKS,
    SUBNETS,
    PORTS,
    trunks.TRUNKS,
    ROUTERS,
    floating_ips.FLOATING_IPS,
    SEGMENTS,
    SEGMENT_RANGES,
    SECURITY_GROUPS,
    SECURITY_GROUP_RULES,
    default_rules.DEFAULT_RULES,
    ADDRESS_GROUPS,
    QOS_POLICIES,
    *qos_rules.RESOURCES,
    SUBNET_POOLS,
    ADDRESS_SCOPES,
    IP_AVAILABILITY,
    RBAC_POLICIES,
    AGENTS,
    tokens.HOST_TOKENS,
)


def prepare(tx: Transaction, settings: Settings) -> None:
    """What each start does to the database."""
    default_rules.seed(tx)
    default_ranges.reload(tx, settings)
    capacity.follow_settings(tx, settings)


def apis(
    database: Database, settings: Settings, more_routes: list[Route], writer: Writer | None = None
) -> list[Api]:
    service = Service(database, settings, writer)
    served = [r for r in RESOURCES if r is not SEGMENT_RANGES or settings.segment_range_api]
    routes = [
        Route("GET", "", lambda request: _index(request, served), ANYONE),
        *extensions.routes(settings),
        *quotas.routes(service),
        *qos_rules.TYPE_ROUTES,
        *scheduler.routes(service),
        *bindings.routes(service),
        *bulk_delete.routes(service),
        *trunks.routes(service),
        *tokens.routes(service),
        *reports.routes(service),
        *zones.routes(service),
        *floating_ips.pool_routes(service),
        *(route for resource in served for route in routes_for(service, resource)),
        *more_routes,
    ]
    versions = Api("", [Route("GET", "", _versions, PUBLIC)], _neutron_error)
    return [versions, Api(PREFIX, routes, _neutron_error, suffix=".json")]


def _neutron_error(error: ApiError) -> Any:
    return {"NeutronError": {"type": error.kind, "message": str(error), "detail": ""}}


def _links(request: Request, path: str) -> list[dict[str, str]]:
    return [{"rel": "self", "href": f"{request.origin}{PREFIX}/{path}"}]


def _versions(request: Request) -> Reply:
    return Reply({"versions": [{"id": "v2.0", "status": "CURRENT", "links": _links(request, "")}]})


def _index(request: Request, served: list[Resource]) -> Reply:
    entries = [
        {"name": r.name, "collection": r.collection, "links": _links(request, r.paths[0][1:])}
        for r in served
        if "{" not in r.paths[0]
    ]
    return Reply({"resources": entries})
