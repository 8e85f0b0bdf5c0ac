"""Turns stored objects into what goes on the wire.

The database writes an object's JSON itself, which is several times as fast as Python and leaves
other threads running meanwhile. Where a field needs a loader, Python adds to that JSON.
"""

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

import msgspec
from msgspec import UNSET, Raw
from sqlalchemy import ColumnElement, Select, case, false, func, or_, true

from kaon.networking.crud.resource import Body, Field, Loader, Resource
from kaon.networking.model.context import Context
from kaon.networking.model.objects import Clause, reader_project
from kaon.rest.caller import Caller
from kaon.store.documents import NULL, as_text, json_object
from kaon.store.schema import among

# Ready to be encoded.
View = Raw | Body
# Fields that a policy file shows on some objects alone, or none, each with those objects.
Ruled = tuple[tuple[str, Clause], ...]


@dataclass(frozen=True, eq=False)
class Plan:
    """How to show some of a resource's fields. Its queries take further conditions."""

    resource: Resource
    names: frozenset[str]
    loaders: tuple[Loader, ...]
    # Those of the names that only some objects show.
    conditional: tuple[str, ...]
    # Each object's JSON, its columns, and whether it shows each conditional field.
    records: Select[Any]
    # Each ID with its JSON, or with NULL if it needs a loader. None if every object would.
    documents: Select[Any] | None

    @property
    def query(self) -> Select[Any]:
        return self.records if self.documents is None else self.documents


def plan(
    ctx: Context, resource: Resource, only: Collection[str] = (), *, as_admin: bool = False
) -> Plan:
    """For what the caller may read and has asked for. `as_admin` finds any object."""
    known = frozenset(resource.by_name.keys() & only) if only else None
    caller = ctx.caller
    sight = true() if as_admin else resource.table.sight(caller)
    ruled = caller.policy.fields(resource.name) if caller.policy else ()
    return _plan(resource, caller.roles, known, sight, ruled)


def select_all(ctx: Context, plan: Plan, query: Select[Any], **values: object) -> dict[str, View]:
    """By ID, in the order of `query`, which is made from the plan's."""
    values["caller_project"] = reader_project(ctx.caller)
    values["cloud_dns_domain"] = ctx.settings.dns_domain
    if plan.documents is None:
        return _loaded(ctx, plan, ctx.tx.tuples(query, **values))
    views = {key: text and Raw(text) for key, text in ctx.tx.tuples(query, **values)}
    if not all(views.values()):
        values["ids"] = [key for key, view in views.items() if view is None]
        views |= _loaded(ctx, plan, ctx.tx.tuples(_by_ids(plan, plan.records), **values))
    return views


def among_ids(ctx: Context, plan: Plan, ids: Collection[str]) -> dict[str, View]:
    """Less those that the caller may not see."""
    return select_all(ctx, plan, _by_ids(plan, plan.query), ids=ids)


def show(ctx: Context, plan: Plan, object_id: str) -> View:
    """Or the same 404 whether it does not exist or is not the caller's to see."""
    for view in among_ids(ctx, plan, [object_id]).values():
        return view
    raise plan.resource.table.not_found(object_id)


def written(
    ctx: Context, resource: Resource, ids: Sequence[str], only: Collection[str] = ()
) -> list[View]:
    """The reply to a write, which may have moved the objects out of the writer's sight."""
    views = among_ids(ctx, plan(ctx, resource, only, as_admin=True), ids)
    return [views[object_id] for object_id in ids]


def wrapped(ctx: Context, resource: Resource, object_id: str) -> Body:
    return {resource.member: written(ctx, resource, [object_id], resource.shown_by_id)[0]}


def stored_value(ctx: Context, resource: Resource, object_id: str, name: str) -> object:
    """Of one field, whoever may read it."""
    alone = _plan(resource, frozenset(), frozenset([name]), true(), ((name, true()),))
    return msgspec.json.decode(msgspec.json.encode(show(ctx, alone, object_id))).get(name)


def _loaded(ctx: Context, plan: Plan, rows: Sequence[Sequence[Any]]) -> dict[str, View]:
    end = 1 + len(plan.resource.table.c)
    objects = plan.resource.table.of_tuples([row[1:end] for row in rows])
    documents = [msgspec.json.decode(row[0]) for row in rows]
    for load in plan.loaders if rows else ():
        for document, more in zip(documents, load(ctx, objects), strict=True):
            for name, value in more.items():
                if value is UNSET or name not in plan.names:
                    document.pop(name, None)
                else:
                    document[name] = value
    for column, name in enumerate(plan.conditional, end):
        for document, row in zip(documents, rows, strict=True):
            if not row[column]:
                document.pop(name, None)
    return {each.id: document for each, document in zip(objects, documents, strict=True)}


@lru_cache(maxsize=1024)
def _plan(
    resource: Resource,
    roles: frozenset[str],
    only: frozenset[str] | None,
    sight: Clause,
    ruled: Ruled,
) -> Plan:
    anyone = Caller("", None, roles)
    shown_on = {name: resource.readable(anyone, name) for name in resource.by_name} | dict(ruled)
    asked = (field for field in resource.fields if only is None or field.name in only)
    fields = [field for field in asked if shown_on[field.name] is not false()]
    conditional = tuple(field.name for field in fields if shown_on[field.name] is not true())
    shows = [func.coalesce(shown_on[name], false()) for name in conditional]
    loaded = [field for field in fields if field.load]
    table, values = resource.table, ((field.name, _value(resource, field)) for field in fields)
    text = as_text(json_object({name: value for name, value in values if value is not None}))
    records = table.seen(sight).with_only_columns(text, *table.c, *shows)
    conditions = [field.load_if for field in loaded if field.load_if is not None]
    documents: Any = None
    if len(conditions) == len(loaded):
        conditions += [~each for each in shows]
        unless_loaded = case((or_(*conditions), NULL), else_=text) if conditions else text
        documents = records.with_only_columns(table.c.id, unless_loaded)
    loaders = tuple(dict.fromkeys(field.load for field in loaded if field.load))
    names = frozenset(field.name for field in fields)
    return Plan(resource, names, loaders, conditional, records, documents)


def _value(resource: Resource, field: Field) -> ColumnElement[Any] | None:
    sources = field.shown, field.sql, resource.table.c.get(field.attribute)
    return next((source for source in sources if source is not None), None)


@lru_cache(maxsize=1024)
def _by_ids(plan: Plan, query: Select[Any]) -> Select[Any]:
    return query.where(among(plan.resource.table.c.id, "ids"))
