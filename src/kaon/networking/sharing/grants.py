"""What RBAC policies grant, for the resources that can be shared.

`shared` and `router:external` are not stored: they are read from the policies, and setting one
writes a policy whose target is every project.
"""

from collections.abc import Mapping
from typing import Any

from sqlalchemy import ColumnElement, Select, Table, bindparam, exists, or_, select, union

from kaon.errors import Conflict
from kaon.networking.networks.tables import networks
from kaon.networking.ports.tables import port_groups, ports
from kaon.networking.routers.tables import floating_ips, router_ports, routers
from kaon.networking.security.tables import security_group_rules as rules
from kaon.networking.sharing.tables import rbac_policies as policies
from kaon.networking.subnet_pools.tables import subnet_pools
from kaon.networking.subnets.tables import subnets
from kaon.rest import standard
from kaon.rest.context import Context
from kaon.rest.resource import CALLER_PROJECT, Changes
from kaon.store.transaction import Row

SHARED = "access_as_shared"
EXTERNAL = "access_as_external"
EVERYONE = "*"

_FOR_CALLER = or_(policies.c.target_tenant == EVERYONE, policies.c.target_tenant == CALLER_PROJECT)


def _projects(reference: ColumnElement[str], project: ColumnElement[str]) -> Select[Any]:
    return select(project).where(reference == bindparam("object_id"))


# For each kind of object and grant: the projects that have something built on such an object.
USERS: Mapping[tuple[str, str], list[Select[Any]]] = {
    ("network", SHARED): [
        _projects(ports.c.network_id, ports.c.project_id),
        _projects(subnets.c.network_id, subnets.c.project_id),
    ],
    ("network", EXTERNAL): [
        _projects(ports.c.network_id, routers.c.project_id).where(
            router_ports.c.port_id == ports.c.id,
            router_ports.c.is_gateway,
            routers.c.id == router_ports.c.router_id,
        ),
        _projects(floating_ips.c.floating_network_id, floating_ips.c.project_id).where(
            floating_ips.c.port_id.is_not(None)
        ),
    ],
    ("security_group", SHARED): [
        _projects(port_groups.c.security_group_id, ports.c.project_id).where(
            port_groups.c.port_id == ports.c.id
        ),
        _projects(rules.c.remote_group_id, rules.c.project_id),
    ],
    ("address_group", SHARED): [_projects(rules.c.remote_address_group_id, rules.c.project_id)],
    ("qos_policy", SHARED): [
        _projects(table.c.qos_policy_id, table.c.project_id)
        for table in (networks, ports, floating_ips)
    ],
    ("subnetpool", SHARED): [_projects(subnets.c.subnetpool_id, subnets.c.project_id)],
    ("address_scope", SHARED): [
        _projects(subnet_pools.c.address_scope_id, subnet_pools.c.project_id),
        _projects(subnet_pools.c.address_scope_id, policies.c.target_tenant).where(
            policies.c.object_id == subnet_pools.c.id
        ),
    ],
}
_USERS = {kind: union(*queries) for kind, queries in USERS.items()}


def is_shared(object_id: ColumnElement[str]) -> ColumnElement[bool]:
    """With the caller's project, that is."""
    return exists().where(
        policies.c.object_id == object_id, policies.c.action == SHARED, _FOR_CALLER
    )


def is_external(network_id: ColumnElement[str]) -> ColumnElement[bool]:
    return exists().where(policies.c.object_id == network_id, policies.c.action == EXTERNAL)


def is_granted(object_id: ColumnElement[str]) -> ColumnElement[bool]:
    return object_id.in_(select(policies.c.object_id).where(_FOR_CALLER))


def is_owned_or_granted(table: Table) -> ColumnElement[bool]:
    return or_(table.c.project_id == CALLER_PROJECT, is_granted(table.c.id))


def targets(ctx: Context, object_id: str, action: str = SHARED) -> set[str]:
    granted = ctx.tx.find(policies, object_id=object_id, action=action)
    return {policy["target_tenant"] for policy in granted}


def open_to_everyone(ctx: Context, kind: str, row: Row, action: str = SHARED) -> None:
    if EVERYONE not in targets(ctx, row["id"], action):
        grant = {"object_id": row["id"], "action": action, "target_tenant": EVERYONE}
        policy = standard.new_row(ctx.now, project_id=row["project_id"], object_type=kind, **grant)
        ctx.tx.insert(policies, [policy])


def follow_shared(ctx: Context, kind: str, row: Row, changes: Changes, error: str) -> None:
    """For an update. The row's `shared` is only as the caller sees it, so go by what was given."""
    wanted = changes.given.get("shared")
    if wanted is None or wanted == (EVERYONE in targets(ctx, row["id"])):
        return
    changes["shared"] = wanted
    if wanted:
        open_to_everyone(ctx, kind, row)
    else:
        revoke(ctx, kind, row, SHARED, {EVERYONE}, error)


def revoke(
    ctx: Context, kind: str, row: Row, action: str, lost: set[str], error: str, successor: str = ""
) -> None:
    """Remove the grants to `lost`, unless a project that relies on them would lose access.

    `successor` is a target that is about to be granted in their place.
    """
    remaining = targets(ctx, row["id"], action) - lost
    if lost and EVERYONE not in remaining:
        users = set(ctx.tx.scalars(_USERS[kind, action], object_id=row["id"]))
        # Neutron is stricter with QoS policies: it excuses neither the owner nor a new target.
        excused = set() if kind == "qos_policy" else {row["project_id"], successor}
        stranded = set() if EVERYONE in excused else users - remaining - excused - {""}
        if action == EXTERNAL and not (
            remaining or successor
        ):  # the network stops being external at all
            stranded = users
        elif EVERYONE not in lost:
            stranded &= lost
        if stranded:
            raise Conflict(
                f"A project still uses {kind.replace('_', ' ')} {row['id']}, and would lose"
                " its access. It must stop using it first.",
                error,
            )
    for target in lost:
        ctx.tx.delete(policies, object_id=row["id"], action=action, target_tenant=target)


def forget(ctx: Context, row: Row) -> None:
    """For an object that is being deleted."""
    ctx.tx.delete(policies, object_id=row["id"])
