"""Opens an object to other projects, and closes it again if none of them relies on it."""

from collections.abc import Collection

from msgspec import UNSET
from sqlalchemy import ColumnElement, Select, bindparam, select, union

from kaon.errors import Conflict
from kaon.networking.model.base import Maybe
from kaon.networking.model.networks import NETWORKS, Network
from kaon.networking.model.ports import PORTS
from kaon.networking.model.qos import QOS_POLICIES, QosPolicy
from kaon.networking.model.rbac import (
    EVERYONE,
    EXTERNAL,
    RBAC_POLICIES,
    SHARED,
    RbacPolicy,
    is_external,
)
from kaon.networking.model.routers import FLOATING_IPS, ROUTER_LINKS, ROUTERS
from kaon.networking.model.security import (
    ADDRESS_GROUPS,
    GROUP_MEMBERS,
    SECURITY_GROUP_RULES,
    SECURITY_GROUPS,
    AddressGroup,
    SecurityGroup,
)
from kaon.networking.model.subnet_pools import (
    ADDRESS_SCOPES,
    SUBNET_POOLS,
    AddressScope,
    SubnetPool,
)
from kaon.networking.model.subnets import SUBNETS
from kaon.store.schema import among
from kaon.store.transaction import Transaction

Shareable = Network | SecurityGroup | AddressGroup | SubnetPool | AddressScope | QosPolicy
_TABLES = NETWORKS, SECURITY_GROUPS, ADDRESS_GROUPS, SUBNET_POOLS, ADDRESS_SCOPES, QOS_POLICIES
# By a policy's `object_type`.
SHAREABLE = {table.noun: table for table in _TABLES}
_OBJECT_TYPES = {table.record: table.noun for table in _TABLES}

_EXTERNAL = select(NETWORKS.c.id).where(among(NETWORKS.c.id, "ids"), is_external(NETWORKS.c.id))


_GRANTED = select(RBAC_POLICIES.c.target_tenant).where(
    RBAC_POLICIES.c.object_id == bindparam("object_id"),
    RBAC_POLICIES.c.action == bindparam("action"),
    among(RBAC_POLICIES.c.target_tenant, "targets"),
)


def _projects(reference: ColumnElement[str], project: ColumnElement[str]) -> Select[str]:
    return select(project).where(reference == bindparam("object_id"))


_port, _rule, _pool = PORTS.c, SECURITY_GROUP_RULES.c, SUBNET_POOLS.c
# For each type of object and action: the projects that have something built on such an object.
USERS = {
    ("network", SHARED): union(
        _projects(_port.network_id, _port.project_id),
        _projects(SUBNETS.c.network_id, SUBNETS.c.project_id),
    ),
    ("network", EXTERNAL): union(
        _projects(_port.network_id, ROUTERS.c.project_id).where(
            ROUTER_LINKS.c.port_id == _port.id,
            ROUTER_LINKS.c.is_gateway,
            ROUTERS.c.id == ROUTER_LINKS.c.router_id,
        ),
        _projects(FLOATING_IPS.c.floating_network_id, FLOATING_IPS.c.project_id).where(
            FLOATING_IPS.c.router_id.is_not(None)
        ),
    ),
    ("security_group", SHARED): union(
        _projects(GROUP_MEMBERS.c.security_group_id, _port.project_id).where(
            GROUP_MEMBERS.c.port_id == _port.id
        ),
        _projects(_rule.remote_group_id, _rule.project_id),
    ),
    ("address_group", SHARED): _projects(_rule.remote_address_group_id, _rule.project_id),
    ("qos_policy", SHARED): union(
        *(_projects(t.c.qos_policy_id, t.c.project_id) for t in (NETWORKS, PORTS, FLOATING_IPS))
    ),
    ("subnetpool", SHARED): _projects(SUBNETS.c.subnetpool_id, SUBNETS.c.project_id),
    ("address_scope", SHARED): union(
        _projects(_pool.address_scope_id, _pool.project_id),
        _projects(_pool.address_scope_id, RBAC_POLICIES.c.target_tenant).where(
            RBAC_POLICIES.c.object_id == _pool.id
        ),
    ),
}


def targets(tx: Transaction, object_id: str, action: str = SHARED) -> set[str]:
    granted = RBAC_POLICIES.find(tx, object_id=object_id, action=action)
    return {policy.target_tenant for policy in granted}


def granted(
    tx: Transaction, object_id: str, candidates: Collection[str | None], action: str = SHARED
) -> set[str]:
    """Those of the `targets` that are among a few."""
    return set(tx.scalars(_GRANTED, object_id=object_id, action=action, targets=candidates))


def external_among(tx: Transaction, network_ids: Collection[str]) -> set[str]:
    return set(tx.scalars(_EXTERNAL, ids=network_ids))


def mark_change(tx: Transaction, shared: Shareable, action: str) -> None:
    """After a grant or a revocation. A network's switch depends on whether it is external."""
    if action == EXTERNAL:
        tx.mark(NETWORKS.noun, [shared.id], shared.project_id, ("router_external",))


def open_to_everyone(tx: Transaction, shared: Shareable, action: str = SHARED) -> None:
    """For an object that is not so yet."""
    policy = RbacPolicy(
        project_id=shared.project_id,
        object_type=_OBJECT_TYPES[type(shared)],
        object_id=shared.id,
        action=action,
        target_tenant=EVERYONE,
    )
    RBAC_POLICIES.insert(tx, [policy])


def set_shared(tx: Transaction, shared: Shareable, wanted: Maybe[bool], error: str) -> bool:
    """Gives whether that changed anything."""
    if wanted is UNSET or wanted == bool(granted(tx, shared.id, [EVERYONE])):
        return False
    if wanted:
        open_to_everyone(tx, shared)
    else:
        revoke(tx, shared, SHARED, {EVERYONE}, error)
    return True


def revoke(
    tx: Transaction, shared: Shareable, action: str, lost: set[str], error: str, successor: str = ""
) -> None:
    """Remove the grants to `lost`, unless a project that relies on them would lose access.

    `successor` is a target that is about to be granted in their place.
    """
    kind, remaining = _OBJECT_TYPES[type(shared)], targets(tx, shared.id, action) - lost
    if lost and EVERYONE not in remaining:
        users = set(tx.scalars(USERS[kind, action], object_id=shared.id))
        # Neutron is stricter with QoS policies: it excuses neither the owner nor a new target.
        excused = set() if kind == "qos_policy" else {shared.project_id, successor}
        stranded = set() if EVERYONE in excused else users - remaining - excused - {""}
        if action == EXTERNAL and not (remaining or successor):  # it stops being external at all
            stranded = users
        elif EVERYONE not in lost:
            stranded &= lost
        if stranded:
            raise Conflict(
                f"A project still uses {kind.replace('_', ' ')} {shared.id}, and would lose"
                " its access. It must stop using it first.",
                error,
            )
    for target in lost:
        RBAC_POLICIES.delete(tx, object_id=shared.id, action=action, target_tenant=target)


def forget(tx: Transaction, deleted: Shareable) -> None:
    RBAC_POLICIES.delete(tx, object_id=deleted.id)
