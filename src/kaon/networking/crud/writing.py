"""Create, update and delete, the same for every resource: lock, authorise, run its operation."""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from sqlalchemy import bindparam, select

from kaon.errors import BadRequest, Conflict
from kaon.networking.crud import inputs, tags
from kaon.networking.crud.inputs import Asked
from kaon.networking.crud.resource import Resource
from kaon.networking.model import rbac
from kaon.networking.model.base import Draft, Identified, Owned, Patch
from kaon.networking.model.context import Context
from kaon.networking.model.objects import ObjectTable, reader_project
from kaon.rest.policy import OPERATOR, Target

_IS_SHARED = select(rbac.is_shared(bindparam("id")))


@dataclass
class _Parent:
    """It asks the database only what a rule asks of it."""

    ctx: Context
    table: ObjectTable[Owned]
    id: str
    known: Owned | None = None

    @cached_property
    def project_id(self) -> str:
        return (self.known or self.table.fetch(self.ctx, self.id, as_admin=True)).project_id

    @cached_property
    def is_shared(self) -> bool:
        project_id = reader_project(self.ctx.caller)
        return bool(self.ctx.tx.scalar(_IS_SHARED, id=self.id, caller_project=project_id))


def create(ctx: Context, resource: Resource, items: Sequence[Asked[Draft]]) -> None:
    assert resource.create is not None
    table, drafts = resource.table, [item.value for item in items]
    run: Callable[..., object] = resource.create.run
    if resource.create.lock_first and ctx.tx.has_concurrent_writers:
        resource.create.lock_first(ctx, drafts)
    if table.parent:
        parent_ids = [getattr(draft, table.parent_field) for draft in drafts]
        table.parent.lock(ctx.tx, set(parent_ids))
        parents = table.parent.fetch_all(ctx, dict.fromkeys(parent_ids))
        judged = {key: _Parent(ctx, table.parent, key, known) for key, known in parents.items()}
        for item, parent_id in zip(items, parent_ids, strict=True):
            _authorise_draft(ctx, resource, item, judged[parent_id])
        run(ctx, drafts, parents)
    else:
        for item in items:
            _authorise_draft(ctx, resource, item, None)
        run(ctx, drafts)
    if table.tags is not None:
        tags.add(ctx.tx, table.tags, {draft.id: draft.tags for draft in drafts if draft.tags})


def update(
    ctx: Context, resource: Resource, object_id: str, asked: Asked[Patch], if_match: str | None
) -> None:
    assert resource.update is not None
    if resource.update.lock_first and ctx.tx.has_concurrent_writers:
        resource.update.lock_first(ctx, resource.table.fetch(ctx, object_id), asked.value)
    held, target = hold_for_update(ctx, resource, object_id, resource.rule_name("update"), if_match)
    for field in asked.fields:
        value = getattr(asked.value, field.attribute)
        resource.rule("update", field.name).enforce(ctx.caller, target._replace(value=value))
    resource.update.run(ctx, held, asked.value)


def hold_for_update(
    ctx: Context, resource: Resource, object_id: str, rule_name: str, if_match: str | None
) -> tuple[Identified, Target]:
    assert resource.update is not None
    held, rule = resource.table.hold(ctx, object_id), resource.update.policy
    target = _target(ctx, resource.table, held)
    if resource.update.conceals and not rule.allows(ctx.caller, target):
        raise resource.table.not_found(object_id)
    rule.enforce(ctx.caller, target, rule_name)
    _check_revision(held, if_match)
    return held, target


def delete(ctx: Context, resource: Resource, object_id: str, if_match: str | None) -> None:
    assert resource.delete is not None
    if resource.delete.lock_first and ctx.tx.has_concurrent_writers:
        resource.delete.lock_first(ctx, resource.table.fetch(ctx, object_id))
    held = resource.table.hold(ctx, object_id)
    resource.rule("delete").enforce(ctx.caller, _target(ctx, resource.table, held))
    _check_revision(held, if_match)
    resource.delete.run(ctx, held)


def _authorise_draft(
    ctx: Context, resource: Resource, item: Asked[Draft], parent: _Parent | None
) -> None:
    draft, caller = item.value, ctx.caller
    project_id = getattr(draft, "project_id", None)
    if project_id not in (None, caller.project_id) and not OPERATOR.allows(caller):
        raise BadRequest("Only admin and service may create objects in another project.")
    resource.rule("create").enforce(caller, Target(project_id, draft, parent))
    defaults = inputs.defaults(type(draft))
    for field in item.fields:
        value = getattr(draft, field.attribute, project_id)  # `tenant_id` has no attribute
        if field.attribute not in defaults or value != defaults[field.attribute]:
            resource.rule("create", field.name).enforce(caller, Target(project_id, value, parent))


def _target(ctx: Context, table: ObjectTable[Any], held: Identified) -> Target:
    parent = None
    if table.parent:
        parent = _Parent(ctx, table.parent, getattr(held, table.parent_field))
    return Target(getattr(held, "project_id", None), held, parent)


def _check_revision(held: Identified, if_match: str | None) -> None:
    current = getattr(held, "revision_number", None)
    if current and if_match and "revision_number=" in if_match:
        match = re.search(r'revision_number=([0-9]{1,10})"?\s*(,|$)', if_match)
        if not match:
            raise BadRequest("If-Match must have the form revision_number=N.", "BadRequest")
        if int(match[1]) != current:
            message = f"Constrained to {match[1]}, but current revision is {current}."
            raise Conflict(message, "RevisionNumberConstraintFailed", 412)
