"""Searching, paging and showing, within what the caller may see."""

from collections.abc import Collection, Mapping, Sequence
from functools import lru_cache
from typing import Any

import msgspec
from sqlalchemy import Integer, Select, and_, bindparam, func, select

from kaon.dashboard.wanted import Wanted
from kaon.networking.crud import views
from kaon.networking.crud.inputs import parse_value
from kaon.networking.crud.resource import Body, Resource
from kaon.networking.model.context import Context
from kaon.networking.model.objects import Clause, reader_project
from kaon.rest import values

CONTROLS = frozenset({"search", "page"})


def wanted(ctx: Context) -> Wanted:
    return Wanted(parse_value("search", values.short_text, last(ctx, "search")).strip())


def parameters(ctx: Context, sought: Wanted) -> dict[str, object]:
    """The values that `seen` and the conditions of a search need."""
    return {"caller_project": reader_project(ctx.caller), **sought.parameters()}


def last(ctx: Context, name: str) -> str:
    return ctx.query.get(name, [""])[-1]


def seen(ctx: Context, resource: Resource, fields: Collection[str]) -> Clause:
    """The objects that the caller sees, with all the `fields` that a summary searches or counts."""
    sight, policy = resource.table.sight(ctx.caller), ctx.caller.policy
    ruled = policy.fields(resource.name) if policy else ()
    return _all_of(sight, *(objects for name, objects in ruled if name in fields))


@lru_cache(maxsize=256)
def _all_of(*clauses: Clause) -> Clause:
    return and_(*clauses)


class Paged:
    """A query, to be read a page at a time."""

    def __init__(self, query: Select[*tuple[Any, ...]], size: int) -> None:
        self._size = size
        self._count = select(func.count()).select_from(query.order_by(None).subquery())
        self._page = query.limit(size).offset(bindparam("offset", type_=Integer))

    def read(self, ctx: Context, given: Mapping[str, object]) -> tuple[Sequence[Any], int]:
        """The rows of the page that is asked for, and how many there are on all pages."""
        page = parse_value("page", values.integer(1, 1_000_000), last(ctx, "page") or 1)
        offset = (page - 1) * self._size
        rows = ctx.tx.tuples(self._page, offset=offset, **given)
        is_last = len(rows) < self._size and (rows or not offset)
        return rows, offset + len(rows) if is_last else ctx.tx.scalar(self._count, **given)


def show(
    ctx: Context, resource: Resource, ids: Collection[str], fields: Collection[str]
) -> dict[str, views.View]:
    """As the resource's own route would, less those that the caller may not see."""
    return views.among_ids(ctx, views.plan(ctx, resource, fields), ids) if ids else {}


def show_plainly(
    ctx: Context, resource: Resource, ids: Collection[str], fields: Collection[str]
) -> dict[str, Body]:
    """Like `show`, for a summary that reads what it shows."""
    shown = msgspec.json.encode(show(ctx, resource, ids, fields))
    return msgspec.json.decode(shown, type=dict[str, Body])
