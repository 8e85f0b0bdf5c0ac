"""RBAC policies."""

from typing import Any

from kaon.errors import Conflict, InvalidInput
from kaon.networking import quotas
from kaon.networking.networks.resource import NETWORKS
from kaon.networking.qos.policies import QOS_POLICIES
from kaon.networking.security.address_groups import ADDRESS_GROUPS
from kaon.networking.security.groups import SECURITY_GROUPS
from kaon.networking.sharing import grants
from kaon.networking.sharing.tables import rbac_policies
from kaon.networking.subnet_pools import resource as subnet_pools
from kaon.networking.subnet_pools.address_scopes import ADDRESS_SCOPES
from kaon.rest import reading, standard, values
from kaon.rest.context import Context
from kaon.rest.policy import ADMIN, ANYONE, Rule
from kaon.rest.resource import REQUIRED, Field, Operation, Resource
from kaon.store.transaction import Row

SHAREABLE = {
    resource.name: resource
    for resource in (
        NETWORKS,
        SECURITY_GROUPS,
        ADDRESS_GROUPS,
        subnet_pools.SUBNET_POOLS,
        ADDRESS_SCOPES,
        QOS_POLICIES,
    )
}


def _target(value: Any) -> str:
    return grants.EVERYONE if value == grants.EVERYONE else values.uuid(value).replace("-", "")


def _hold_object(ctx: Context, policy: Row, *, as_admin: bool) -> Row:
    resource = SHAREABLE[policy["object_type"]]
    ctx.tx.lock_rows(resource.table, [policy["object_id"]])
    shared = reading.fetch(ctx, resource, policy["object_id"], as_admin=as_admin)
    if "revision_number" in shared:
        standard.save(ctx, resource.table, shared, {})
    return shared


def _grant(ctx: Context, policy: Row, shared: Row) -> None:
    if ctx.tx.get(
        rbac_policies, **{key: policy[key] for key in ("object_id", "action", "target_tenant")}
    ):
        raise Conflict("An RBAC policy already exists with those values.", "DuplicateRbacPolicy")
    if policy["object_type"] == "subnetpool":
        subnet_pools.check_scope_is_open(ctx, shared, {policy["target_tenant"]})
    ctx.tx.insert(rbac_policies, [policy])


def _revoke(ctx: Context, policy: Row, shared: Row, successor: str = "") -> None:
    kind, action, target = policy["object_type"], policy["action"], policy["target_tenant"]
    if (action, target) == (grants.EXTERNAL, grants.EVERYONE) and shared["is_default"]:
        message = f"Network {shared['id']} is the default external one, so it stays open to all."
        raise Conflict(message, "RbacPolicyInUse")
    grants.revoke(ctx, kind, shared, action, {target}, "RbacPolicyInUse", successor)


def create(ctx: Context, policies: list[Row]) -> None:
    distinct = {(policy["object_id"], policy["object_type"]): policy for policy in policies}
    held = {key: _hold_object(ctx, distinct[key], as_admin=False) for key in sorted(distinct)}
    quotas.claim(ctx, "rbac_policy", policies)
    for policy in policies:
        kind = policy["object_type"]
        shared = held[policy["object_id"], kind]
        if (kind, policy["action"]) not in grants.USERS:
            raise InvalidInput(f"{policy['action']} does not apply to a {kind}.")
        if shared["project_id"] != ctx.caller.project_id and not ADMIN.allows(ctx.caller, policy):
            raise InvalidInput("Only admins can share objects that they do not own.")
        _grant(ctx, policy, shared)


def update(ctx: Context, policy: Row, changes: Row) -> None:
    if changes:
        shared = _hold_object(ctx, policy, as_admin=True)
        _revoke(ctx, policy, shared, changes["target_tenant"])
        _grant(ctx, policy | changes, shared)


def delete(ctx: Context, policy: Row) -> None:
    _revoke(ctx, policy, _hold_object(ctx, policy, as_admin=True))


_NOT_EVERYONE = Rule("anyone, except for `*`", lambda _, p: p["target_tenant"] != grants.EVERYONE)

RBAC_POLICIES = Resource(
    "rbac_policy",
    "Opens one object to one other project, or to all.",
    rbac_policies,
    [
        standard.ID,
        *standard.owner_fields(rbac_policies),
        Field(
            "object_type",
            f"One of {', '.join(SHAREABLE)}.",
            values.one_of(*SHAREABLE),
            create=ANYONE,
            default=REQUIRED,
        ),
        Field("object_id", "What is shared.", values.uuid, create=ANYONE, default=REQUIRED),
        Field(
            "action",
            f"{grants.SHARED}, or for a network {grants.EXTERNAL}.",
            values.one_of(grants.SHARED, grants.EXTERNAL),
            create=ANYONE,
            default=REQUIRED,
        ),
        Field(
            "target_tenant",
            "A project's ID, or `*`.",
            _target,
            create=ADMIN | _NOT_EVERYONE,
            update=ADMIN | _NOT_EVERYONE,
            default=REQUIRED,
        ),
    ],
    max_bulk=1000,
    create=Operation(create),
    update=Operation(update),
    delete=Operation(delete),
)
