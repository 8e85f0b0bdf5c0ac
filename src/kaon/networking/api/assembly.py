"""Assembles the Networking API.

On PostgreSQL, a transaction takes its locks in this order: routers, trunks, agents, networks,
gateway hosts, ports, floating IPs, what those refer to (groups, pools, scopes, policies), RBAC
policies, and Placement's. Rows of one kind are locked together, in the order of their IDs. Where
a request's own object is not the first, its resource says what to `lock_first`. A quota's lock is
taken by the creates of one resource alone, each right after its parents'. An edit of a QoS rule
goes from the policy to its ports: see `subjects.bandwidth.claims`. If what a request read before it
had its locks has changed, it may still deadlock. The database ends one, and the store repeats it.
"""

from kaon.errors import ApiError
from kaon.networking.api import (
    address_groups,
    agent_reports,
    agent_schedulers,
    agents,
    auto_topologies,
    availability_zones,
    default_statefulness,
    extensions,
    floating_ips,
    host_tokens,
    ip_availability,
    logs,
    networks,
    port_bindings,
    port_forwardings,
    ports,
    qos_policies,
    qos_rules,
    quotas,
    rbac_policies,
    routers,
    scheduler,
    security_groups,
    segment_ranges,
    segments,
    service_providers,
    subnet_pools,
    subnets,
    trunks,
    virtual_functions,
)
from kaon.networking.crud.resource import Body, Resource
from kaon.networking.crud.routes import routes_for
from kaon.networking.crud.service import Service, Writer
from kaon.networking.subjects.bandwidth import provider_sync
from kaon.networking.subjects.security import default_rules
from kaon.networking.subjects.segments import default_ranges
from kaon.rest.http import Api, Reply, Request, Route
from kaon.rest.policy import ANYONE, PUBLIC
from kaon.settings import Settings
from kaon.store.database import Database
from kaon.store.transaction import Transaction

PREFIX = "/v2.0"

_RANGES = segment_ranges.SEGMENT_RANGE_RESOURCE
RESOURCES = (
    networks.NETWORK_RESOURCE,
    subnets.SUBNET_RESOURCE,
    ports.PORT_RESOURCE,
    trunks.TRUNK_RESOURCE,
    routers.ROUTER_RESOURCE,
    floating_ips.FLOATING_IP_RESOURCE,
    port_forwardings.PORT_FORWARDING_RESOURCE,
    segments.SEGMENT_RESOURCE,
    _RANGES,
    security_groups.SECURITY_GROUP_RESOURCE,
    security_groups.SECURITY_GROUP_RULE_RESOURCE,
    security_groups.DEFAULT_RULE_RESOURCE,
    address_groups.ADDRESS_GROUP_RESOURCE,
    logs.LOG_RESOURCE,
    qos_policies.QOS_POLICY_RESOURCE,
    *qos_rules.QOS_RULE_RESOURCES,
    subnet_pools.SUBNET_POOL_RESOURCE,
    subnet_pools.ADDRESS_SCOPE_RESOURCE,
    ip_availability.IP_AVAILABILITY_RESOURCE,
    rbac_policies.RBAC_POLICY_RESOURCE,
    agents.AGENT_RESOURCE,
    host_tokens.HOST_TOKEN_RESOURCE,
)
_WITH_OWN_ROUTES = (
    *(quotas, scheduler, port_bindings, ports, trunks, floating_ips),
    *(host_tokens, agent_reports, virtual_functions, availability_zones, agent_schedulers),
    *(auto_topologies, default_statefulness),
)


def prepare(tx: Transaction, settings: Settings) -> None:
    """What each start does to the database."""
    default_rules.seed(tx)
    default_ranges.reload(tx, settings)
    provider_sync.follow_settings(tx, settings)


def apis(
    database: Database, settings: Settings, more_routes: list[Route], writer: Writer | None = None
) -> list[Api]:
    service = Service(database, settings, writer)
    served = [r for r in RESOURCES if r is not _RANGES or settings.segment_range_api]
    routes = [
        Route(
            "GET", "", lambda request: _index(request, served), ANYONE.named("kaon_get_resources")
        ),
        *extensions.routes(settings),
        *qos_rules.TYPE_ROUTES,
        *service_providers.ROUTES,
        *logs.ROUTES,
        *(route for module in _WITH_OWN_ROUTES for route in module.routes(service)),
        *(route for resource in served for route in routes_for(service, resource)),
        *more_routes,
    ]
    versions = Api("", [Route("GET", "", _versions, PUBLIC)], _neutron_error)
    return [versions, Api(PREFIX, routes, _neutron_error, suffix=".json")]


def _neutron_error(error: ApiError) -> Body:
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
