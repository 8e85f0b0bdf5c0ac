"""Limits on how many objects a project owns. Use is counted from the objects themselves."""

from collections import Counter
from collections.abc import Callable, Mapping
from functools import cache
from typing import Any

from sqlalchemy import Column, Integer, Select, Table, bindparam, func, select

from kaon.errors import BadRequest, Conflict
from kaon.networking.networks.tables import networks
from kaon.networking.ports.tables import ports
from kaon.networking.routers.tables import floating_ips, routers
from kaon.networking.security.tables import security_group_rules, security_groups
from kaon.networking.sharing.tables import rbac_policies
from kaon.networking.subnet_pools.tables import subnet_pools
from kaon.networking.subnets.tables import subnets
from kaon.networking.trunks.tables import trunks
from kaon.rest import inputs, values
from kaon.rest.context import Context, Service
from kaon.rest.http import Reply, Request, Route
from kaon.rest.policy import ADMIN, ANYONE, READER, SERVICE
from kaon.rest.standard import text_column
from kaon.settings import UNLIMITED, Settings
from kaon.store.schema import metadata
from kaon.store.transaction import Row

quotas = Table(
    "quotas",
    metadata,
    text_column("project_id", primary_key=True),
    text_column("resource", 64, primary_key=True),
    Column("limit", Integer, nullable=False),
)

COUNTED: Mapping[str, Table] = {
    "network": networks,
    "subnet": subnets,
    "subnetpool": subnet_pools,
    "port": ports,
    "router": routers,
    "floatingip": floating_ips,
    "rbac_policy": rbac_policies,
    "security_group": security_groups,
    "security_group_rule": security_group_rules,
    "trunk": trunks,
}

_parse_limits = values.record(
    {},
    {
        **dict.fromkeys(COUNTED, values.integer(UNLIMITED)),
        "force": values.boolean,
        "check_limit": values.boolean,
    },
)


def claim(ctx: Context, resource: str, rows: list[Row], *, inserted: bool = False) -> None:
    """Call before inserting the rows, or after if other locks have to come first."""
    for project_id, wanted in sorted(Counter(row["project_id"] for row in rows).items()):
        own = ctx.tx.get(quotas, project_id=project_id, resource=resource)
        limit = own["limit"] if own else _default(ctx.settings, resource)
        if limit == UNLIMITED or not project_id:  # gateways' and floating IPs' ports have none
            continue
        ctx.tx.lock_name(f"quota {project_id}")
        used = _used(ctx, resource, project_id) - (wanted if inserted else 0)
        if used + wanted > limit:
            raise Conflict(
                f"Quota exceeded for resources: [{resource!r}]. Project {project_id} has {used}"
                f" of {limit} and asks for {wanted} more.",
                "OverQuota",
            )


def _default(settings: Settings, resource: str) -> int:
    return settings.quotas.get(resource, settings.default_quota)


def _defaults(settings: Settings) -> dict[str, int]:
    return {name: _default(settings, name) for name in COUNTED}


def _limits(ctx: Context, project_id: str) -> dict[str, int]:
    own = {row["resource"]: row["limit"] for row in ctx.tx.find(quotas, project_id=project_id)}
    return _defaults(ctx.settings) | own


def _used(ctx: Context, resource: str, project_id: str) -> int:
    return int(ctx.tx.scalar(_count(COUNTED[resource]), project_id=project_id))


@cache
def _count(table: Table) -> Select[Any]:
    return select(func.count()).where(table.c.project_id == bindparam("project_id"))


def _details(ctx: Context, project_id: str) -> Row:
    return {
        name: {"limit": limit, "used": _used(ctx, name, project_id), "reserved": 0}
        for name, limit in _limits(ctx, project_id).items()
    }


def _customised(ctx: Context) -> list[Row]:
    by_project: dict[str, Row] = {}
    for row in ctx.tx.find(quotas):
        owner = dict.fromkeys(("project_id", "tenant_id"), row["project_id"])
        entry = by_project.setdefault(row["project_id"], _defaults(ctx.settings) | owner)
        entry[row["resource"]] = row["limit"]
    return list(by_project.values())


def _set(ctx: Context, project_id: str, given: Row) -> Row:
    ctx.tx.lock_name(f"quota {project_id}")
    for name in given.keys() & COUNTED.keys():
        limit, used = given[name], _used(ctx, name, project_id)
        if limit != UNLIMITED and limit < used and not given.get("force"):
            raise BadRequest(
                f"Quota limit {limit} for {name} must be greater than or equal to already used"
                f" {used}. Pass force to set it all the same."
            )
        ctx.tx.delete(quotas, project_id=project_id, resource=name)
        ctx.tx.insert(quotas, [{"project_id": project_id, "resource": name, "limit": limit}])
    return _limits(ctx, project_id)


def routes(service: Service) -> list[Route]:
    def project_of(request: Request) -> str:
        project_id = str(inputs.parse_value("project_id", values.short_text, request.path["id"]))
        (ADMIN | SERVICE | READER).enforce(request.caller, {"project_id": project_id}, "get_quota")
        return project_id

    def showing(read: Callable[[Context, str], Any]) -> Callable[[Request], Reply]:
        return lambda request: Reply(
            {"quota": service.read(request, lambda ctx: read(ctx, project_of(request)))}
        )

    def index(request: Request) -> Reply:
        return Reply({"quotas": service.read(request, _customised)})

    def update(request: Request) -> Reply:
        given = inputs.parse_value("quota", _parse_limits, inputs.unwrap(request.body, "quota"))
        limits = service.write(request, lambda ctx: _set(ctx, project_of(request), given))
        return Reply({"quota": limits})

    def reset(request: Request) -> Reply:
        service.write(request, lambda ctx: ctx.tx.delete(quotas, project_id=project_of(request)))
        return Reply(status=204)

    def own_project(request: Request) -> Reply:
        return Reply({"tenant": {"tenant_id": request.caller.project_id}})

    return [
        Route("GET", "/quotas", index, ADMIN),
        Route("GET", "/quotas/tenant", own_project, ANYONE),
        Route("GET", "/quotas/{id}", showing(_limits), ANYONE),
        Route("PUT", "/quotas/{id}", update, ADMIN),
        Route("DELETE", "/quotas/{id}", reset, ADMIN),
        Route(
            "GET", "/quotas/{id}/default", showing(lambda ctx, _: _defaults(ctx.settings)), ANYONE
        ),
        Route("GET", "/quotas/{id}/details", showing(_details), ANYONE),
    ]
