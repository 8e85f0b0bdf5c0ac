"""Searching, paging and showing, within what the caller may see."""

from collections.abc import Collection
from functools import lru_cache
from typing import Any

from sqlalchemy import ColumnElement, Integer, Select, String, bindparam, func, select, true

from kaon.rest import reading, values, views
from kaon.rest.context import Context
from kaon.rest.inputs import parse_value
from kaon.rest.resource import Resource
from kaon.store.schema import among
from kaon.store.transaction import Row

CONTROLS = frozenset({"search", "page"})


def parameters(ctx: Context) -> Row:
    """The values that `contains`, `seen` and `Paged` need."""
    search = parse_value("search", values.short_text, last(ctx, "search"))
    page = parse_value("page", values.integer(1, 1_000_000), last(ctx, "page") or 1)
    return reading.caller_parameters(ctx.caller) | {"search": search.strip(), "page": page}


def last(ctx: Context, name: str) -> str:
    return ctx.query.get(name, [""])[-1]


def contains(column: ColumnElement[str]) -> ColumnElement[bool]:
    """Whether it holds the search, in any case. Not LIKE, in which % and _ would be patterns."""
    text, part = func.upper(column), func.upper(bindparam("search", type_=String))
    return func.replace(text, part, "") != text


def seen(resource: Resource, restricted: bool) -> ColumnElement[bool]:
    return reading.visibility(resource) if restricted else true()


class Paged:
    """A query, to be read a page at a time."""

    def __init__(self, query: Select[*tuple[Any, ...]], size: int) -> None:
        self._size = size
        self._count = select(func.count()).select_from(query.order_by(None).subquery())
        self._page = query.limit(size).offset(bindparam("offset", type_=Integer))

    def read(self, ctx: Context, given: Row) -> tuple[list[Row], int]:
        """The rows of the page that is asked for, and how many there are on all pages."""
        offset = (given["page"] - 1) * self._size
        rows = ctx.tx.all(self._page, offset=offset, **given)
        is_last = len(rows) < self._size and (rows or not offset)
        return rows, offset + len(rows) if is_last else ctx.tx.scalar(self._count, **given)


def show(
    ctx: Context, resource: Resource, ids: Collection[str], fields: Collection[str]
) -> dict[str, views.View]:
    """As the resource's own route would, less those that the caller may not see."""
    plan = views.plan(ctx, resource, fields)
    return views.select_all(ctx, plan, _among(plan), ids=ids)


@lru_cache(maxsize=64)
def _among(plan: views.Plan) -> Select[Any]:
    return plan.query.where(among(plan.resource.table.c.id, "ids"))
