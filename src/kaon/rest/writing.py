"""Create, update and delete, the same for every resource: lock, authorise, apply its rules."""

import re
from collections.abc import Sequence

from kaon.errors import BadRequest, Conflict
from kaon.rest import inputs, reading, standard, tags
from kaon.rest.context import Context
from kaon.rest.policy import ADMIN, SERVICE
from kaon.rest.resource import Changes, Operation, Resource
from kaon.store.transaction import Row

_ANY_PROJECT = ADMIN | SERVICE


def create(ctx: Context, resource: Resource, items: Sequence[Row]) -> list[Row]:
    """`items` holds what the client gave, parsed. Returns the new rows."""
    assert resource.create is not None
    rows = [draft(ctx, resource, item) for item in items]
    if resource.parent:
        parent_ids = dict.fromkeys(row[resource.parent_key] for row in rows)
        ctx.tx.lock_rows(resource.parent.table, parent_ids)
        parents = reading.fetch_all(ctx, resource.parent, parent_ids)
        for row in rows:
            row["parent"] = parents[row[resource.parent_key]]
    for row, item in zip(rows, items, strict=True):
        elsewhere = row["project_id"] not in (None, ctx.caller.project_id)
        if elsewhere and not _ANY_PROJECT.allows(ctx.caller, row):
            raise BadRequest("Only admin and service may create objects in another project.")
        resource.create.policy.enforce(ctx.caller, row, f"create_{resource.name}")
        for name, value in item.items():
            field = resource.by_name[name]
            if field.create and value != field.default:
                field.create.enforce(ctx.caller, row, f"create_{resource.name}:{name}")
    insert(ctx, resource, rows)
    return rows


def draft(ctx: Context, resource: Resource, item: Row) -> Row:
    defaults = {"project_id": ctx.caller.project_id, **inputs.defaults(resource)}
    return standard.new_row(ctx.now, **defaults | item)


def insert(ctx: Context, resource: Resource, rows: list[Row]) -> None:
    """Create drafts that need no authorisation, such as the parts of another object."""
    assert resource.create is not None
    resource.create.run(ctx, rows)
    if resource.tags is not None:
        tags.add(ctx.tx, resource.tags, rows)
    _mark(ctx, resource, rows)


def hold_for_update(ctx: Context, resource: Resource, object_id: str, if_match: str | None) -> Row:
    assert resource.update is not None
    return _authorised(ctx, resource, object_id, if_match, resource.update, "update")


def update(ctx: Context, resource: Resource, row: Row, given: Row) -> None:
    """`row` comes from `hold_for_update`."""
    for name in given:
        rule = resource.by_name[name].update
        assert rule is not None
        rule.enforce(ctx.caller, row | given, f"update_{resource.name}:{name}")
    change(ctx, resource, row, given)


def change(
    ctx: Context, resource: Resource, row: Row, given: Row, *, by_owner: bool = False
) -> None:
    """Update a held object, with no authorisation."""
    assert resource.update is not None
    changes = Changes(row, given, by_owner=by_owner)
    resource.update.run(ctx, row, changes)
    if changes:
        standard.save(ctx, resource.table, row, changes)
        _mark(ctx, resource, [row])


def delete(ctx: Context, resource: Resource, object_id: str, if_match: str | None) -> None:
    assert resource.delete is not None
    row = _authorised(ctx, resource, object_id, if_match, resource.delete, "delete")
    resource.delete.run(ctx, row)
    ctx.tx.delete(resource.table, id=object_id)
    _mark(ctx, resource, [row])


def _authorised(
    ctx: Context,
    resource: Resource,
    object_id: str,
    if_match: str | None,
    operation: Operation,
    verb: str,
) -> Row:
    row = reading.hold(ctx, resource, object_id)
    if operation.conceals and not operation.policy.allows(ctx.caller, row):
        raise resource.not_found(object_id)
    operation.policy.enforce(ctx.caller, row, f"{verb}_{resource.name}")
    if if_match and "revision_number=" in if_match and "revision_number" in row:
        match = re.search(r'revision_number=([0-9]{1,10})"?\s*(,|$)', if_match)
        if not match:
            raise BadRequest("If-Match must have the form revision_number=N.", "BadRequest")
        if int(match[1]) != row["revision_number"]:
            raise Conflict(
                f"Constrained to {match[1]}, but current revision is {row['revision_number']}.",
                "RevisionNumberConstraintFailed",
                412,
            )
    return row


def _mark(ctx: Context, resource: Resource, rows: list[Row]) -> None:
    if resource.in_ovn:
        ctx.tx.mark(resource.name, (row["id"] for row in rows))
