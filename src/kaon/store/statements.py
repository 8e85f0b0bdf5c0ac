"""The plain statements on one table, each built once."""

from collections.abc import Iterable
from functools import cache, lru_cache
from typing import Any

from sqlalchemy import ClauseElement, Table, bindparam, delete, insert, select, update

from kaon.store.schema import among


def _equal(table: Table, keys: Iterable[str], prefix: str = "") -> list[Any]:
    return [table.c[key] == bindparam(prefix + key) for key in keys]


@cache
def select_where(table: Table, keys: tuple[str, ...], limit: int | None = None) -> ClauseElement:
    rows = select(table).where(*_equal(table, keys))
    return rows.limit(limit) if limit else rows.order_by(*table.primary_key)


@cache
def select_among(table: Table, key: str) -> ClauseElement:
    return select(table).where(among(table.c[key], "values")).order_by(*table.primary_key)


@cache
def insert_into(table: Table) -> ClauseElement:
    columns = [column for column in table.c if column is not table.autoincrement_column]
    return insert(table).values({column: bindparam(column.key) for column in columns}).inline()


@lru_cache(maxsize=1024)
def update_where(table: Table, changed: tuple[str, ...], keys: tuple[str, ...]) -> ClauseElement:
    values: dict[Any, Any] = {table.c[key]: bindparam(key) for key in changed}
    return update(table).values(values).where(*_equal(table, keys, "where_"))


@cache
def delete_where(table: Table, keys: tuple[str, ...]) -> ClauseElement:
    return delete(table).where(*_equal(table, keys))


@cache
def delete_among(table: Table, key: str) -> ClauseElement:
    return delete(table).where(among(table.c[key], "values"))


@cache
def lock_among(table: Table, shared: bool) -> ClauseElement:
    rows = select(table.c.id).where(among(table.c.id, "values")).order_by(table.c.id)
    return rows.with_for_update(read=shared, key_share=not shared)
