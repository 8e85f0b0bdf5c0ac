"""Fetches objects as the caller may see them."""

from collections.abc import Collection
from functools import cache
from typing import Any

from sqlalchemy import ColumnElement, Select, bindparam, false, select

from kaon.rest.caller import Caller
from kaon.rest.context import Context
from kaon.rest.resource import CALLER_PROJECT, Resource
from kaon.store.schema import among
from kaon.store.transaction import Row


def caller_parameters(caller: Caller) -> dict[str, Any]:
    return {"caller_project": caller.project_id if "reader" in caller.roles else None}


def is_restricted(resource: Resource, caller: Caller) -> bool:
    return not resource.sees_all.allows(caller, {})


def visibility(resource: Resource) -> ColumnElement[bool]:
    if resource.visible is not None:
        return resource.visible
    table = resource.table
    return table.c.project_id == CALLER_PROJECT if "project_id" in table.c else false()


@cache
def base_query(resource: Resource, restricted: bool) -> Select[Any]:
    computed = (field.sql.label(field.name) for field in resource.fields if field.sql is not None)
    query = select(resource.table, *computed)
    if resource.only is not None:
        query = query.where(resource.only)
    return query.where(visibility(resource)) if restricted else query


@cache
def _by_id(resource: Resource, restricted: bool) -> Select[Any]:
    return base_query(resource, restricted).where(resource.table.c.id == bindparam("id"))


@cache
def _by_ids(resource: Resource, restricted: bool) -> Select[Any]:
    return base_query(resource, restricted).where(among(resource.table.c.id, "ids"))


def fetch(ctx: Context, resource: Resource, object_id: str, *, as_admin: bool = False) -> Row:
    """The row, or the same 404 whether it does not exist or is not the caller's to see."""
    query = _by_id(resource, not as_admin and is_restricted(resource, ctx.caller))
    row = ctx.tx.first(query, id=object_id, **caller_parameters(ctx.caller))
    if row is None:
        raise resource.not_found(object_id)
    return row


def fetch_all(
    ctx: Context, resource: Resource, ids: Collection[str], *, as_admin: bool = False
) -> dict[str, Row]:
    """Like `fetch`, in one query; the result has the order of `ids`."""
    if not ids:
        return {}
    query = _by_ids(resource, not as_admin and is_restricted(resource, ctx.caller))
    found = {row["id"]: row for row in ctx.tx.all(query, ids=ids, **caller_parameters(ctx.caller))}
    try:
        return {object_id: found[object_id] for object_id in ids}
    except KeyError as missing:
        raise resource.not_found(missing.args[0]) from None


def refer(ctx: Context, resource: Resource, ids: Collection[str]) -> dict[str, Row]:
    """Fetch what a write points to, and keep it from being deleted or unshared meanwhile."""
    ctx.tx.lock_rows(resource.table, ids, shared=True)
    return fetch_all(ctx, resource, ids)


def hold(ctx: Context, resource: Resource, object_id: str, *, as_admin: bool = False) -> Row:
    """Fetch an object in order to change it: locked, after its parent, and with that parent."""
    row = fetch(ctx, resource, object_id, as_admin=as_admin)
    if ctx.tx.has_concurrent_writers:
        if resource.parent:
            ctx.tx.lock_rows(resource.parent.table, [row[resource.parent_key]])
        ctx.tx.lock_rows(resource.table, [object_id])
        row = fetch(ctx, resource, object_id, as_admin=as_admin)
    if resource.parent:
        row["parent"] = fetch(ctx, resource.parent, row[resource.parent_key], as_admin=True)
    return row
