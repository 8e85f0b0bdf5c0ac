"""Creates, changes and deletes RBAC policies. Each starts a new revision of its object."""

from typing import Any

from kaon.errors import Conflict, InvalidInput
from kaon.networking.model.base import drafted, patched
from kaon.networking.model.context import Context
from kaon.networking.model.networks import Network
from kaon.networking.model.objects import ObjectTable
from kaon.networking.model.rbac import (
    EVERYONE,
    EXTERNAL,
    RBAC_POLICIES,
    RbacPolicy,
    RbacPolicyDraft,
    RbacPolicyPatch,
)
from kaon.networking.model.subnet_pools import SubnetPool
from kaon.networking.subjects import quotas, rbac
from kaon.networking.subjects.rbac import Shareable
from kaon.networking.subjects.subnet_pools import pools
from kaon.rest.policy import ADMIN


def create(ctx: Context, drafts: list[RbacPolicyDraft]) -> None:
    objects = sorted({(draft.object_id, draft.object_type) for draft in drafts})
    held = {key: _hold_object(ctx, *key, as_admin=False) for key in objects}
    quotas.claim(ctx, "rbac_policy", drafts)
    for draft in drafts:
        shared = held[draft.object_id, draft.object_type]
        if (draft.object_type, draft.action) not in rbac.USERS:
            raise InvalidInput(f"{draft.action} does not apply to a {draft.object_type}.")
        if shared.project_id != ctx.caller.project_id and not ADMIN.allows(ctx.caller):
            raise InvalidInput("Only admins can share objects that they do not own.")
        _grant(ctx, drafted(RbacPolicy, draft), shared)


def update(ctx: Context, before: RbacPolicy, patch: RbacPolicyPatch) -> None:
    if (policy := patched(before, patch)) != before:
        shared = _hold_object(ctx, policy.object_id, policy.object_type)
        _revoke(ctx, before, shared, successor=policy.target_tenant)
        _grant(ctx, policy, shared)


def delete(ctx: Context, policy: RbacPolicy) -> None:
    _revoke(ctx, policy, _hold_object(ctx, policy.object_id, policy.object_type))


def _hold_object(ctx: Context, object_id: str, kind: str, *, as_admin: bool = True) -> Shareable:
    table: ObjectTable[Any] = rbac.SHAREABLE[kind]
    table.lock(ctx.tx, [object_id])
    shared: Shareable = table.revise(ctx.tx, table.fetch(ctx, object_id, as_admin=as_admin))
    return shared


def _grant(ctx: Context, policy: RbacPolicy, shared: Shareable) -> None:
    target = policy.target_tenant
    if RBAC_POLICIES.get(ctx.tx, object_id=shared.id, action=policy.action, target_tenant=target):
        raise Conflict("An RBAC policy already exists with those values.", "DuplicateRbacPolicy")
    if isinstance(shared, SubnetPool):
        pools.check_scope_is_open(ctx, shared, {target})
    RBAC_POLICIES.add(ctx.tx, [policy])


def _revoke(ctx: Context, policy: RbacPolicy, shared: Shareable, successor: str = "") -> None:
    action, target = policy.action, policy.target_tenant
    is_default = isinstance(shared, Network) and shared.is_default
    if is_default and (action, target) == (EXTERNAL, EVERYONE):
        message = f"Network {shared.id} is the default external one, so it stays open to all."
        raise Conflict(message, "RbacPolicyInUse")
    rbac.revoke(ctx.tx, shared, action, {target}, "RbacPolicyInUse", successor)
