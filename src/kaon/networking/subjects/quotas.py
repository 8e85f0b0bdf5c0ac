"""Limits on how many objects a project owns. Use is counted from the objects themselves."""

from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from itertools import groupby
from typing import Protocol

from sqlalchemy import bindparam, func, or_, select

from kaon.errors import BadRequest, Conflict
from kaon.networking.model.context import Context
from kaon.networking.model.networks import NETWORKS
from kaon.networking.model.ports import PORTS
from kaon.networking.model.quotas import INHERITED, QUOTAS, Quota
from kaon.networking.model.rbac import RBAC_POLICIES
from kaon.networking.model.routers import FLOATING_IPS, ROUTERS
from kaon.networking.model.security import SECURITY_GROUP_RULES, SECURITY_GROUPS
from kaon.networking.model.subnet_pools import SUBNET_POOLS
from kaon.networking.model.subnets import SUBNETS
from kaon.networking.model.trunks import TRUNKS
from kaon.settings import UNLIMITED, Settings
from kaon.store.transaction import Transaction

# Each resource that has a quota, with the query for a project's use of it.
COUNTED = {
    table.noun: select(func.count()).where(table.c.project_id == bindparam("project_id"))
    for table in (
        NETWORKS,
        SUBNETS,
        SUBNET_POOLS,
        PORTS,
        ROUTERS,
        FLOATING_IPS,
        RBAC_POLICIES,
        SECURITY_GROUPS,
        SECURITY_GROUP_RULES,
        TRUNKS,
    )
}
# Unlike those, it limits each of a project's routers by itself.
ROUTES = "router_route"
RESOURCES = (*COUNTED, ROUTES)
_ROUTES = select(func.max(func.json_array_length(ROUTERS.c.routes))).where(
    ROUTERS.c.project_id == bindparam("project_id")
)
# The project's own comes after the inherited one.
_STORED = (
    select(QUOTAS.sql)
    .where(or_(QUOTAS.c.project_id == bindparam("project_id"), QUOTAS.c.project_id == INHERITED))
    .order_by(QUOTAS.c.project_id)
)
_STORED_FOR_ONE = _STORED.where(QUOTAS.c.resource == bindparam("resource"))


class InProject(Protocol):
    @property
    def project_id(self) -> str: ...


def claim(ctx: Context, resource: str, new: Iterable[InProject]) -> None:
    """Call before any other work, and so before inserting the objects."""
    for project_id, wanted in sorted(Counter(each.project_id for each in new).items()):
        if not project_id:  # gateways' and floating IPs' ports have none
            continue
        stored = QUOTAS.all(ctx.tx, _STORED_FOR_ONE, project_id=project_id, resource=resource)
        limit = _in_force(ctx.settings, stored).get(resource, _default(ctx.settings, resource))
        if limit == UNLIMITED or not ctx.settings.enforce_quotas:
            continue
        # One for each resource: only its creates take it, so they alone need agree on when.
        ctx.tx.lock_name(f"quota {project_id} {resource}")
        if (held := used(ctx.tx, resource, project_id)) + wanted > limit:
            raise Conflict(
                f"Quota exceeded for resources: [{resource!r}]. Project {project_id} has {held}"
                f" of {limit} and asks for {wanted} more.",
                "OverQuota",
            )


def check_routes(ctx: Context, project_id: str, count: int) -> None:
    """For one router."""
    own = QUOTAS.get(ctx.tx, project_id=project_id, resource=ROUTES)
    if not (own and ctx.settings.enforce_quotas):
        if UNLIMITED < (limit := ctx.settings.max_routes) < count:
            raise BadRequest(f"A router takes at most {limit} routes.", "RoutesExhausted")
    elif UNLIMITED < own.limit < count:
        raise Conflict(
            f"Quota exceeded for resources: [{ROUTES!r}]. A router of project {project_id} takes"
            f" at most {own.limit} routes.",
            "OverQuota",
        )


def used(tx: Transaction, resource: str, project_id: str) -> int:
    return int(tx.scalar(COUNTED.get(resource, _ROUTES), project_id=project_id) or 0)


def limits(settings: Settings, stored: Iterable[Quota] = ()) -> dict[str, int]:
    defaults = {resource: _default(settings, resource) for resource in COUNTED}
    return defaults | {ROUTES: settings.max_routes} | _in_force(settings, stored)


def of_project(tx: Transaction, settings: Settings, project_id: str) -> dict[str, int]:
    return limits(settings, QUOTAS.all(tx, _STORED, project_id=project_id))


def customised(tx: Transaction, settings: Settings) -> Iterator[dict[str, int | str]]:
    """Those of each project that has a limit of its own, as the API lists them."""
    stored = {key: list(rows) for key, rows in groupby(QUOTAS.find(tx), lambda q: q.project_id)}
    inherited = stored.pop(INHERITED, [])
    for project_id, own in stored.items():
        owner = {"project_id": project_id, "tenant_id": project_id}
        yield {**limits(settings, inherited + own), **owner}


def set_limits(tx: Transaction, project_id: str, wanted: Mapping[str, int], *, force: bool) -> None:
    tx.lock_name(f"quota {project_id}")
    for resource, limit in wanted.items():
        held = used(tx, resource, project_id)
        if limit != UNLIMITED and limit < held and not force:
            raise BadRequest(
                f"Quota limit {limit} for {resource} must be greater than or equal to already used"
                f" {held}. Pass force to set it all the same."
            )
        QUOTAS.delete(tx, project_id=project_id, resource=resource)
        QUOTAS.insert(tx, [Quota(project_id=project_id, resource=resource, limit=limit)])


def reset_limits(tx: Transaction, project_id: str) -> None:
    tx.lock_name(f"quota {project_id}")
    QUOTAS.delete(tx, project_id=project_id)


def _in_force(settings: Settings, stored: Iterable[Quota]) -> dict[str, int]:
    return {
        quota.resource: quota.limit
        for quota in stored
        if quota.project_id != INHERITED or quota.resource not in settings.quotas
    }


def _default(settings: Settings, resource: str) -> int:
    return settings.quotas.get(resource, settings.default_quota)
