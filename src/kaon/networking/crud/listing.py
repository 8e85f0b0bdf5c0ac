"""Lists a collection: filtered, sorted and paged in SQL."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import lru_cache
from typing import Any, TypeVar
from urllib.parse import urlencode

from sqlalchemy import ColumnElement, Integer, Select, and_, bindparam, func, or_

from kaon.errors import BadRequest
from kaon.networking.crud import filters, views
from kaon.networking.crud.inputs import parse_value
from kaon.networking.crud.resource import Body, Resource
from kaon.networking.model.context import Context
from kaon.networking.model.objects import Clause, reader_project
from kaon.rest import values
from kaon.rest.http import Request

T = TypeVar("T")

CONTROLS = frozenset(
    {"fields", "limit", "marker", "page_reverse", "sort_key", "sort_dir", "verbose"}
)

# Field names, each with whether it ascends.
Order = tuple[tuple[str, bool], ...]


@dataclass(frozen=True)
class Page:
    order: Order
    limit: int
    marker: str | None
    reverse: bool


def wanted_fields(request: Request) -> list[str]:
    return [name for name in request.query.get("fields", ()) if name]


def list_page(ctx: Context, resource: Resource, request: Request, parent_id: str | None) -> Body:
    """`parent_id` is that in the path, if any."""
    page = _page(ctx, resource, request.query)
    given = {name: texts for name, texts in request.query.items() if name not in CONTROLS}
    if not ctx.settings.filter_validation:
        given = {name: given[name] for name in given.keys() & filters.available(resource).keys()}
    given |= {resource.table.parent_field: [parent_id]} if parent_id else {}
    conditions = filters.conditions(resource, ctx.caller, given)
    sight = resource.table.sight(ctx.caller)
    parameters: dict[str, object] = {"caller_project": reader_project(ctx.caller)}
    order = tuple((name, ascends != page.reverse) for name, ascends in page.order)
    if page.marker:
        query = _marker_query(resource, sight, order)
        position = ctx.tx.first(query, id=page.marker, **parameters)
        if position is None and resource.forgives_marker:
            return {
                resource.collection: [],
                f"{resource.collection}_links": _links(request, page, []),
            }
        if position is None:
            raise resource.table.not_found(page.marker)
        parameters |= position
    for _, more in conditions:
        parameters |= more
    clauses = tuple(clause for clause, _ in conditions)
    plan = views.plan(ctx, resource, wanted_fields(request))
    query = _query(plan, clauses, order, bool(page.marker), bool(page.limit))
    found = views.select_all(ctx, plan, query, limit=page.limit, **parameters)
    if page.reverse:
        found = dict(reversed(found.items()))
    links = {f"{resource.collection}_links": _links(request, page, [*found])} if page.limit else {}
    return {resource.collection: [*found.values()], **links}


def _page(ctx: Context, resource: Resource, query: Mapping[str, list[str]]) -> Page:
    keys, directions = query.get("sort_key", []), query.get("sort_dir", [])
    if len(keys) != len(directions):
        raise BadRequest("The number of sort_keys and sort_dirs must be same.")
    order: dict[str, bool] = {}
    for key, direction in zip(keys, directions, strict=True):
        field = resource.by_name.get(key)
        if field is None or filters.expression(resource, field) is None:
            raise BadRequest(f"{values.quote(key)} is invalid attribute for sort_keys.")
        resource.check_readable(ctx.caller, key, on_all=True)
        ascends = parse_value("sort_dir", values.one_of("asc", "desc"), direction) == "asc"
        order.setdefault(key, ascends)
    order.setdefault("id", True)

    def last(name: str, parse: values.Parser[T], default: T) -> T:
        return parse_value(name, parse, query[name][-1]) if name in query else default

    limit = last("limit", values.integer(0), 0)
    if most := ctx.settings.page_limit:
        limit = min(limit, most) or most
    reverse = last("page_reverse", values.boolean, False)
    return Page(tuple(order.items()), limit, last("marker", str, None), reverse and limit > 0)


def _sort_key(resource: Resource, name: str) -> ColumnElement[Any]:
    key = filters.expression(resource, resource.by_name[name])
    assert key is not None
    if getattr(key, "nullable", True):
        # NULL compares with nothing, and the two databases put it at opposite ends.
        key = func.coalesce(key, key.type.python_type(), type_=key.type)
    # Names sort whatever their case, as on Neutron's usual database.
    return func.upper(key, type_=key.type) if name == "name" else key


@lru_cache(maxsize=256)
def _marker_query(resource: Resource, sight: Clause, order: Order) -> Select[Any]:
    keys = (_sort_key(resource, name).label(f"after_{n}") for n, (name, _) in enumerate(order))
    query = resource.table.seen(sight).with_only_columns(*keys)
    return query.where(resource.table.c.id == bindparam("id"))


@lru_cache(maxsize=1024)
def _query(
    plan: views.Plan,
    clauses: tuple[ColumnElement[bool], ...],
    order: Order,
    after_marker: bool,
    limited: bool,
) -> Select[Any]:
    query = plan.query.where(*clauses)
    ties: list[ColumnElement[bool]] = []
    beyond = []
    for n, (name, ascends) in enumerate(order):
        key = _sort_key(plan.resource, name)
        marker = bindparam(f"after_{n}", type_=key.type)
        query = query.order_by(key if ascends else key.desc())
        beyond.append(and_(*ties, key > marker if ascends else key < marker))
        ties.append(key == marker)
    if after_marker:
        query = query.where(or_(*beyond))
    return query.limit(bindparam("limit", type_=Integer)) if limited else query


def _links(request: Request, page: Page, ids: list[str]) -> list[dict[str, str]]:
    kept = {k: v for k, v in request.query.items() if k not in ("marker", "page_reverse")}

    def link(rel: str, edge: list[str], **more: str) -> dict[str, str]:
        query = urlencode({**kept, "marker": edge, **more}, doseq=True)
        return {"rel": rel, "href": f"{request.origin}{request.raw.path}?{query}"}

    full = len(ids) == page.limit
    links = [link("next", ids[-1:])] if full or page.reverse else []
    if full or not page.reverse:
        links.append(link("previous", ids[:1], page_reverse="True"))
    return links
