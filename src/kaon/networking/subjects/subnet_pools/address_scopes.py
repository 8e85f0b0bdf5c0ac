"""Address scopes."""

from kaon.errors import BadRequest, Conflict
from kaon.networking.model.base import drafted
from kaon.networking.model.context import Context
from kaon.networking.model.rbac import EVERYONE
from kaon.networking.model.subnet_pools import (
    ADDRESS_SCOPES,
    SUBNET_POOLS,
    AddressScope,
    AddressScopeDraft,
    AddressScopePatch,
)
from kaon.networking.subjects import rbac


def create(ctx: Context, drafts: list[AddressScopeDraft]) -> None:
    scopes = ADDRESS_SCOPES.add(ctx.tx, (drafted(AddressScope, draft) for draft in drafts))
    for draft, scope in zip(drafts, scopes, strict=True):
        if draft.shared:
            rbac.open_to_everyone(ctx.tx, scope)


def update(ctx: Context, scope: AddressScope, patch: AddressScopePatch) -> None:
    if patch.shared is False and rbac.targets(ctx.tx, scope.id) & {EVERYONE, ctx.caller.project_id}:
        raise BadRequest("A shared address scope cannot be unshared.", "AddressScopeUpdateError")
    if patch.shared is True and EVERYONE not in rbac.targets(ctx.tx, scope.id):
        rbac.open_to_everyone(ctx.tx, scope)
    ADDRESS_SCOPES.apply(ctx, scope, patch)


def delete(ctx: Context, scope: AddressScope) -> None:
    if SUBNET_POOLS.get(ctx.tx, address_scope_id=scope.id):
        raise Conflict(f"Address scope {scope.id} still has subnet pools.", "AddressScopeInUse")
    rbac.forget(ctx.tx, scope)
    ADDRESS_SCOPES.remove(ctx, scope)
