"""Create, update and delete, the same for every resource: lock, authorise, run its operation."""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property

from msgspec import structs

from kaon.errors import BadRequest, Conflict, Forbidden
from kaon.networking.crud import inputs, notifying, tags
from kaon.networking.crud.attributes import Attributes
from kaon.networking.crud.inputs import Asked
from kaon.networking.crud.resource import Action, Field, Resource
from kaon.networking.model import rbac
from kaon.networking.model.base import Draft, Identified, Owned, Patch
from kaon.networking.model.context import Context
from kaon.networking.model.objects import ObjectTable
from kaon.rest.policy import OPERATOR, Rule, Target
from kaon.store.tables import Value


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
        return rbac.is_shared_with_caller(self.ctx, self.id)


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
    if ctx.notices:
        notifying.created(ctx, ctx.notices, resource, [draft.id for draft in drafts])


def update(
    ctx: Context, resource: Resource, object_id: str, asked: Asked[Patch], if_match: str | None
) -> None:
    assert resource.update is not None
    if resource.update.lock_first and ctx.tx.has_concurrent_writers:
        fetched = resource.table.fetch(ctx, object_id)
        resource.update.lock_first(ctx, fetched, asked.value)
        held = resource.table.hold_fetched(ctx, fetched)
    else:
        held = resource.table.hold(ctx, object_id)
    target = _admit_update(ctx, resource, held, resource.rule("update"), if_match, asked)
    for field in asked.fields:
        value = getattr(asked.value, field.attribute)
        _authorise_field(ctx, resource, "update", field, target._replace(value=value))
    resource.update.run(ctx, held, asked.value)
    if ctx.notices:
        notifying.updated(ctx, ctx.notices, resource, object_id)


def act(
    ctx: Context,
    resource: Resource,
    action: Action,
    object_id: str,
    body: object,
    if_match: str | None,
) -> object:
    if action.lock_first and ctx.tx.has_concurrent_writers:
        action.lock_first(ctx, body)
    held, target = hold_for_update(ctx, resource, object_id, resource.rule(action.name), if_match)
    _conceal(ctx, resource, object_id)  # as in Neutron, an action needs the right to read too
    given = body.get(resource.member) if isinstance(body, dict) else None
    for field in action.fields:
        if isinstance(given, dict) and field.name in given:
            value = given[field.name]
            _authorise_field(ctx, resource, action.name, field, target._replace(value=value))
    reply = action.run(ctx, held, body)
    if ctx.notices:
        notifying.acted(ctx.notices, action.name, reply)
    return reply


def hold_for_update(
    ctx: Context, resource: Resource, object_id: str, rule: Rule, if_match: str | None
) -> tuple[Identified, Target]:
    held = resource.table.hold(ctx, object_id)
    return held, _admit_update(ctx, resource, held, rule, if_match)


def _admit_update(
    ctx: Context,
    resource: Resource,
    held: Identified,
    rule: Rule,
    if_match: str | None,
    asked: Asked[Patch] | None = None,
) -> Target:
    assert resource.update is not None
    try:
        target = authorise(ctx, resource, rule, held, asked)
    except Forbidden:
        if resource.update.conceals:
            raise resource.table.not_found(held.id) from None
        raise
    _check_revision(held, if_match)
    return target


def delete(ctx: Context, resource: Resource, object_id: str, if_match: str | None) -> None:
    assert resource.delete is not None
    if resource.delete.lock_first and ctx.tx.has_concurrent_writers:
        resource.delete.lock_first(ctx, resource.table.fetch(ctx, object_id))
    held = resource.table.hold(ctx, object_id)
    authorise(ctx, resource, resource.rule("delete"), held)
    _check_revision(held, if_match)
    if ctx.notices:
        notifying.deleting(ctx, ctx.notices, resource, object_id)
    resource.delete.run(ctx, held)


def authorise(
    ctx: Context,
    resource: Resource,
    rule: Rule,
    held: Identified,
    asked: Asked[Patch] | None = None,
) -> Target:
    """Judge a request for a stored object by one of its resource's rules."""
    table, caller = resource.table, ctx.caller
    parent = _Parent(ctx, table.parent, getattr(held, table.parent_field)) if table.parent else None
    attributes = Attributes(ctx, resource, parent, held, asked) if caller.policy else None
    target = Target(getattr(held, "project_id", None), held, parent, attributes)
    try:
        rule.in_force(caller).enforce(caller, target)
    except Forbidden:
        _conceal(ctx, resource, held.id)
        raise
    return target


def _conceal(ctx: Context, resource: Resource, object_id: str) -> None:
    """Under a policy file, a write can reach an object that its caller may not see."""
    if ctx.caller.policy and not resource.table.is_seen(ctx, object_id):
        raise resource.table.not_found(object_id) from None


def _authorise_draft(
    ctx: Context, resource: Resource, item: Asked[Draft], parent: _Parent | None
) -> None:
    draft, caller = item.value, ctx.caller
    project_id = getattr(draft, "project_id", None)
    if project_id not in (None, caller.project_id) and not (
        caller.policy.may_name_projects if caller.policy else OPERATOR.allows(caller)
    ):
        raise BadRequest("Only admin and service may create objects in another project.")
    attributes = Attributes(ctx, resource, parent, None, item) if caller.policy else None
    whole = Target(project_id, draft, parent, attributes)
    resource.rule("create").in_force(caller).enforce(caller, whole)
    defaults = inputs.defaults(type(draft))
    for field in item.fields:
        value = getattr(draft, field.attribute, project_id)  # `tenant_id` has no attribute
        if field.attribute not in defaults or value != defaults[field.attribute]:
            target = Target(project_id, value, parent, attributes)
            _authorise_field(ctx, resource, "create", field, target)
            if field.guard:
                field.guard.enforce(caller, target, resource.rule_name("create", field.name))


def _authorise_field(
    ctx: Context, resource: Resource, verb: str, field: Field, target: Target
) -> None:
    caller, names = ctx.caller, [field.name]
    if field.parts:
        given = _keys_in(target.value)
        names += [f"{field.name}:{part}" for part in field.parts if part in given]
    for name in names:
        rule = resource.rule(verb, name)
        (caller.policy.field_rule(rule) if caller.policy else rule).enforce(caller, target)


def _keys_in(value: object) -> set[str]:
    """Those that the request gave, in an object or in any of a list of them."""
    keys: set[str] = set()
    for each in value if isinstance(value, list | tuple) else [value]:
        if isinstance(each, dict):
            keys.update(each)
        elif isinstance(each, Value):
            defaults, parts = inputs.defaults(type(each)), structs.asdict(each)
            keys.update(k for k in parts if k not in defaults or parts[k] != defaults[k])
    return keys


def _check_revision(held: Identified, if_match: str | None) -> None:
    current = getattr(held, "revision_number", None)
    if current and if_match and "revision_number=" in if_match:
        match = re.search(r'revision_number=([0-9]{1,10})"?\s*(,|$)', if_match)
        if not match:
            raise BadRequest("If-Match must have the form revision_number=N.", "BadRequest")
        if int(match[1]) != current:
            message = f"Constrained to {match[1]}, but current revision is {current}."
            raise Conflict(message, "RevisionNumberConstraintFailed", 412)
