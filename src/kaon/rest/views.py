"""Turns stored objects into what goes on the wire.

The database writes an object's JSON itself, which is several times as fast as Python and leaves
other threads running meanwhile. An object that needs one of its fields' loaders comes as a row.
"""

from collections.abc import Collection, Mapping
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

from msgspec import Raw
from sqlalchemy import ColumnElement, Select, bindparam, case, or_

from kaon.rest import reading
from kaon.rest.caller import Caller
from kaon.rest.context import Context
from kaon.rest.resource import Field, Loader, Resource
from kaon.store.documents import NULL, as_text, json_object
from kaon.store.schema import among
from kaon.store.transaction import Row

# Ready to be encoded.
View = Raw | Row


@dataclass(frozen=True, eq=False)
class Plan:
    """How to show some of a resource's fields. Its queries take further conditions."""

    resource: Resource
    names: frozenset[str]
    loaders: tuple[Loader, ...]
    rows: Select[Any]
    # Each ID with its JSON, or with NULL if it needs a loader. None if every object would.
    documents: Select[Any] | None

    @property
    def query(self) -> Select[Any]:
        return self.rows if self.documents is None else self.documents


def readable(resource: Resource, roles: frozenset[str]) -> list[Field]:
    return [field for field in resource.fields if field.read.allows(Caller("", None, roles), {})]


def plan(
    ctx: Context, resource: Resource, only: Collection[str] = (), *, as_admin: bool = False
) -> Plan:
    """For what the caller may read and has asked for. `as_admin` finds any object."""
    known = frozenset(resource.by_name.keys() & only) if only else None
    restricted = not as_admin and reading.is_restricted(resource, ctx.caller)
    return _plan(resource, ctx.caller.roles, known, restricted)


def select_all(ctx: Context, plan: Plan, query: Select[Any], **values: Any) -> dict[str, View]:
    """By ID, in the order of `query`, which is made from the plan's."""
    values |= reading.caller_parameters(ctx.caller) | {"cloud_dns_domain": ctx.settings.dns_domain}
    if plan.documents is None:
        return _completed(ctx, plan, ctx.tx.all(query, **values))
    views: dict[str, Any] = {
        key: text and Raw(text) for key, text in ctx.tx.tuples(query, **values)
    }
    if not all(views.values()):
        values["ids"] = [key for key, view in views.items() if view is None]
        views |= _completed(ctx, plan, ctx.tx.all(_by_ids(plan, plan.rows), **values))
    return views


def show(ctx: Context, plan: Plan, object_id: str) -> View:
    """Or the same 404 whether it does not exist or is not the caller's to see."""
    for view in select_all(ctx, plan, _by_id(plan), id=object_id).values():
        return view
    raise plan.resource.not_found(object_id)


def written(ctx: Context, resource: Resource, ids: list[str]) -> list[View]:
    """The reply to a write, which may have moved the objects out of the writer's sight."""
    every = plan(ctx, resource, as_admin=True)
    if len(ids) == 1:
        return [show(ctx, every, ids[0])]
    views = select_all(ctx, every, _by_ids(every, every.query), ids=ids)
    return [views[object_id] for object_id in ids]


def wrapped(ctx: Context, resource: Resource, object_id: str) -> Mapping[str, View]:
    return {resource.member: written(ctx, resource, [object_id])[0]}


def _completed(ctx: Context, plan: Plan, rows: list[Row]) -> dict[str, View]:
    if rows:
        for load in plan.loaders:
            load(ctx, rows)
    views: dict[str, View] = {row["id"]: row for row in rows}
    for row in rows:
        for key in row.keys() - plan.names:
            del row[key]
    return views


@lru_cache(maxsize=1024)
def _plan(
    resource: Resource, roles: frozenset[str], only: frozenset[str] | None, restricted: bool
) -> Plan:
    fields = [field for field in readable(resource, roles) if only is None or field.name in only]
    loaded = [field for field in fields if field.load]
    base = reading.base_query(resource, restricted)
    rows = base.add_columns(*(f.shown.label(f.name) for f in fields if f.shown is not None))
    documents: Any = None
    if all(field.load_if is not None for field in loaded):
        values = ((field.name, _value(resource, field)) for field in fields)
        text = as_text(json_object({name: value for name, value in values if value is not None}))
        if loaded:
            text = case(
                (or_(*(f.load_if for f in loaded if f.load_if is not None)), NULL), else_=text
            )
        documents = base.with_only_columns(resource.table.c.id, text)
    loaders = tuple(dict.fromkeys(field.load for field in loaded if field.load))
    return Plan(resource, frozenset(field.name for field in fields), loaders, rows, documents)


def _value(resource: Resource, field: Field) -> ColumnElement[Any] | None:
    sources = field.shown, field.sql, resource.table.c.get(field.name)
    return next((source for source in sources if source is not None), None)


@lru_cache(maxsize=1024)
def _by_id(plan: Plan) -> Select[Any]:
    return plan.query.where(plan.resource.table.c.id == bindparam("id"))


@lru_cache(maxsize=1024)
def _by_ids(plan: Plan, query: Select[Any]) -> Select[Any]:
    return query.where(among(plan.resource.table.c.id, "ids"))
