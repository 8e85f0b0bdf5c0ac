"""Turns a query string's filters into SQL conditions."""

from collections.abc import Callable, Mapping
from datetime import UTC, datetime
from functools import cache
from typing import Any

from sqlalchemy import JSON, Boolean, ColumnElement, Integer, bindparam, select, true

from kaon.errors import BadRequest, InvalidInput
from kaon.networking.crud import tags
from kaon.networking.crud.resource import Condition, Field, Filter, Resource
from kaon.rest import values
from kaon.rest.caller import Caller
from kaon.store.schema import among

_FIELD_OF = {
    **dict.fromkeys(("tags-any", "not-tags", "not-tags-any"), "tags"),
    "changed_since": "updated_at",
}


def expression(resource: Resource, field: Field) -> ColumnElement[Any] | None:
    """What to compare and sort by, if the field has a plain value in SQL."""
    sql = field.sql if field.sql is not None else resource.table.c.get(field.attribute)
    return None if sql is None or isinstance(sql.type, JSON) else sql


def any_of(
    name: str,
    sql: ColumnElement[Any],
    parse: values.Parser = values.short_text,
    within: Callable[[ColumnElement[bool]], ColumnElement[bool]] = lambda clause: clause,
) -> Filter:
    """Matches any of the given values."""
    parameter = "filter_" + name.replace(":", "_")
    clause = within(among(sql, parameter))
    if isinstance(sql.type, Boolean):
        parse = values.boolean
    elif isinstance(sql.type, Integer):
        parse = values.integer(maximum=2**63 - 1)
    else:
        parse = values.lenient(parse)
    return lambda texts: [(clause, {parameter: [parse(text) for text in texts]})]


def through(
    key: ColumnElement[str], reference: ColumnElement[str]
) -> Callable[[ColumnElement[bool]], ColumnElement[bool]]:
    """From a condition on another table to the objects that its matching rows refer to."""
    return lambda clause: key.in_(select(reference).where(clause))


@cache
def available(resource: Resource) -> Mapping[str, Filter]:
    filters = dict(resource.extra_filters)
    for field in resource.fields:
        if field.filter:
            filters[field.name] = field.filter
        elif (sql := expression(resource, field)) is not None:
            filters[field.name] = any_of(field.name, sql, field.parse)
    if resource.table.tags is not None:
        filters |= tags.filters(resource.table.sql, resource.table.tags)
    if "updated_at" in resource.table.c:
        filters["changed_since"] = _changed_since(resource.table.c.updated_at)
    return filters


def conditions(
    resource: Resource, caller: Caller, query: Mapping[str, list[str]]
) -> list[Condition]:
    filters = available(resource)
    if unknown := query.keys() - filters.keys():
        raise BadRequest(f"{values.quote(sorted(unknown))} is invalid attribute for filtering.")
    found: list[Condition] = []
    for name in sorted(query):
        # Which objects match would give a hidden value away.
        read = _FIELD_OF.get(name, name)
        if name not in resource.extra_filters and read in resource.by_name:
            readable = resource.check_readable(caller, read)
            found += [] if readable is true() else [(readable, {})]
        try:
            found += filters[name](query[name])
        except ValueError as error:
            raise InvalidInput(f"Invalid filter {name}: {error}.") from None
    return found


def _changed_since(updated_at: ColumnElement[str]) -> Filter:
    clause = updated_at >= bindparam("changed_since")

    def conditions(texts: list[str]) -> list[Condition]:
        try:
            moment = datetime.fromisoformat(texts[0])
            since = moment.replace(tzinfo=moment.tzinfo or UTC).astimezone(UTC)
        except (ValueError, OverflowError):
            raise ValueError(f"{values.quote(texts[0])} is not YYYY-MM-DDTHH:MM:SSZ") from None
        return [(clause, {"changed_since": since.isoformat(timespec="seconds")[:19] + "Z"})]

    return conditions
