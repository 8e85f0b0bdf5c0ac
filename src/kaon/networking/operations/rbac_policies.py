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
    quotas.claim(ctx, "rbac_policy", drafts)
    held = {
        (shared.id, kind): shared
        for kind in rbac.SHAREABLE
        for shared in _hold(ctx, kind, {d.object_id for d in drafts if d.object_type == kind})
    }
    for draft in drafts:
        shared = held[draft.object_id, draft.object_type]
        if (draft.object_type, draft.action) not in rbac.USERS:
            raise InvalidInput(f"{draft.action} does not apply to a {draft.object_type}.")
        if shared.project_id != ctx.caller.project_id and not ADMIN.allows(ctx.caller):
            raise InvalidInput("Only admins can share objects that they do not own.")
        _grant(ctx, drafted(RbacPolicy, draft), shared)


def update(ctx: Context, before: RbacPolicy, patch: RbacPolicyPatch) -> None:
    if (policy := patched(before, patch)) != before:
        shared = _hold_object(ctx, policy)
        _revoke(ctx, before, shared, successor=policy.target_tenant)
        _grant(ctx, policy, shared)


def delete(ctx: Context, policy: RbacPolicy) -> None:
    _revoke(ctx, policy, _hold_object(ctx, policy))


def lock_object(ctx: Context, policy: RbacPolicy, *_: RbacPolicyPatch) -> None:
    """Before the policy, since whoever holds the object may delete its policies."""
    rbac.SHAREABLE[policy.object_type].lock(ctx.tx, [policy.object_id])


def _hold_object(ctx: Context, policy: RbacPolicy) -> Shareable:
    return _hold(ctx, policy.object_type, {policy.object_id}, as_admin=True)[0]


def _hold(ctx: Context, kind: str, ids: set[str], *, as_admin: bool = False) -> list[Shareable]:
    table: ObjectTable[Any] = rbac.SHAREABLE[kind]
    table.lock(ctx.tx, ids)
    found = table.fetch_all(ctx, sorted(ids), as_admin=as_admin)
    return [table.revise(ctx.tx, shared) for shared in found.values()]


def _grant(ctx: Context, policy: RbacPolicy, shared: Shareable) -> None:
    target = policy.target_tenant
    if RBAC_POLICIES.get(ctx.tx, object_id=shared.id, action=policy.action, target_tenant=target):
        raise Conflict("An RBAC policy already exists with those values.", "DuplicateRbacPolicy")
    if isinstance(shared, SubnetPool):
        pools.check_scope_is_open(ctx, shared, {target})
    RBAC_POLICIES.add(ctx.tx, [policy])
    rbac.mark_change(ctx.tx, shared, policy.action)


def _revoke(ctx: Context, policy: RbacPolicy, shared: Shareable, successor: str = "") -> None:
    action, target = policy.action, policy.target_tenant
    is_default = isinstance(shared, Network) and shared.is_default
    if is_default and (action, target) == (EXTERNAL, EVERYONE):
        message = f"Network {shared.id} is the default external one, so it stays open to all."
        raise Conflict(message, "RbacPolicyInUse")
    rbac.revoke(ctx.tx, shared, action, {target}, "RbacPolicyInUse", successor)
    rbac.mark_change(ctx.tx, shared, action)
