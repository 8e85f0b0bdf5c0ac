"""RBAC policies, which open an object to other projects.

`shared` and `router:external` are not stored: they are read from the policies, and setting one
writes a policy whose target is every project.
"""

from typing import Annotated

import sqlalchemy
from msgspec import UNSET
from sqlalchemy import ColumnElement, UniqueConstraint, bindparam, exists, or_, select

from kaon.networking.model.base import Identified, Indexed, Maybe, OwnedDraft, Patch
from kaon.networking.model.context import Context
from kaon.networking.model.objects import (
    CALLER_PROJECT,
    Clause,
    ObjectTable,
    is_callers,
    reader_project,
)
from kaon.store.tables import Column

SHARED = "access_as_shared"
EXTERNAL = "access_as_external"
EVERYONE = "*"


class RbacPolicy(Identified):
    project_id: Indexed
    object_type: Annotated[str, Column(32)]
    object_id: Annotated[str, Column(36)]
    action: Annotated[str, Column(32)]
    target_tenant: Indexed


RBAC_POLICIES = ObjectTable(
    "rbac_policies",
    RbacPolicy,
    UniqueConstraint("object_id", "action", "target_tenant"),
    noun="rbac_policy",
)


class RbacPolicyDraft(OwnedDraft):
    object_type: str
    object_id: str
    action: str
    target_tenant: str


class RbacPolicyPatch(Patch):
    target_tenant: Maybe[str] = UNSET


_policy = RBAC_POLICIES.c
_FOR_CALLER = or_(_policy.target_tenant == EVERYONE, _policy.target_tenant == CALLER_PROJECT)


def is_shared(object_id: ColumnElement[str]) -> Clause:
    """With the caller's project, that is."""
    return exists().where(_policy.object_id == object_id, _policy.action == SHARED, _FOR_CALLER)


_IS_SHARED = select(is_shared(bindparam("id")))


def is_shared_with_caller(ctx: Context, object_id: str) -> bool:
    return bool(ctx.tx.scalar(_IS_SHARED, id=object_id, caller_project=reader_project(ctx.caller)))


def is_external(network_id: ColumnElement[str]) -> Clause:
    return exists().where(_policy.object_id == network_id, _policy.action == EXTERNAL)


def is_granted(object_id: ColumnElement[str]) -> Clause:
    return object_id.in_(select(_policy.object_id).where(_FOR_CALLER))


def is_owned_or_granted(table: sqlalchemy.Table) -> Clause:
    return or_(is_callers(table), is_granted(table.c.id))
