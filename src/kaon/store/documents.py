"""SQL that builds JSON, the same on both databases.

On PostgreSQL it is joined as text. `json_build_object` would look up the type of each key and value
anew for each row, and `json_agg` start a sort, which makes a long list take 40% longer.
"""

from collections.abc import Mapping
from typing import Any

from sqlalchemy import (
    JSON,
    Boolean,
    ColumnElement,
    Integer,
    Text,
    cast,
    func,
    literal_column,
    select,
)
from sqlalchemy.ext.compiler import compiles
from sqlalchemy.sql.compiler import SQLCompiler
from sqlalchemy.sql.functions import FunctionElement

NULL: ColumnElement[Any] = literal_column("NULL")


class _Json(FunctionElement[Any]):
    type = JSON()
    inherit_cache = True


class _Object(_Json):
    inherit_cache = True


class _Item(_Json):
    inherit_cache = True


class _List(_Json):
    """It has a query for each database."""

    inherit_cache = True


class _EmptyList(_Json):
    inherit_cache = True


class _Member(FunctionElement[str]):
    type = Text()
    inherit_cache = True


EMPTY_LIST: ColumnElement[Any] = _EmptyList()


def json_object(members: Mapping[str, ColumnElement[Any]]) -> ColumnElement[Any]:
    """The keys are Kaon's own names, never a user's."""
    return _Object(*(part for k, v in members.items() for part in (literal_column(f"'{k}'"), v)))


def json_list(
    item: ColumnElement[Any], owned: ColumnElement[bool], order: ColumnElement[Any]
) -> ColumnElement[Any]:
    """An item for each row of another table that is `owned`.

    `order` must be the column after the owner's in that table's primary key: SQLite before 3.44
    cannot order an aggregate, and takes the rows as that index has them.
    """
    items = select(_Item(item)).where(owned).correlate_except(order.table)
    gathered = items.with_only_columns(func.json_group_array(_Item(item)))
    return _List(gathered.scalar_subquery(), items.order_by(order).scalar_subquery())


def as_text(document: ColumnElement[Any]) -> ColumnElement[str]:
    return cast(document, Text)


def text_at(document: ColumnElement[Any], key: str) -> ColumnElement[str]:
    """NULL if the object lacks the key, which is one of Kaon's own names."""
    return _Member(document, literal_column(f"'{key}'"))


def _for_sqlite(value: ColumnElement[Any], compiler: SQLCompiler, **options: Any) -> str:
    """SQLite keeps JSON as text and truth as a number, so each must be named as what it is."""
    sql = compiler.process(value, **options)
    if isinstance(value.type, Boolean):
        return f"json(CASE ({sql}) WHEN 1 THEN 'true' WHEN 0 THEN 'false' END)"
    return f"json({sql})" if isinstance(value.type, JSON) and not isinstance(value, _Json) else sql


def _for_postgresql(value: ColumnElement[Any], compiler: SQLCompiler, **options: Any) -> str:
    """The value's JSON, as text."""
    sql = compiler.process(value, **options)
    if isinstance(value, _Json):
        return sql
    if value is NULL:
        return "'null'"
    is_written_alike = isinstance(value.type, JSON | Boolean | Integer)
    return f"coalesce({'' if is_written_alike else 'to_json'}({sql})::text, 'null')"


@compiles(_Object, "sqlite")
def _object_in_sqlite(element: _Object, compiler: SQLCompiler, **options: Any) -> str:
    return f"json_object({', '.join(_for_sqlite(c, compiler, **options) for c in element.clauses)})"


@compiles(_Object)
def _object_in_postgresql(element: _Object, compiler: SQLCompiler, **options: Any) -> str:
    parts = list(element.clauses)
    members = [
        f"""'{"," * bool(n)}"{str(key)[1:-1]}":', {_for_postgresql(value, compiler, **options)}"""
        for n, (key, value) in enumerate(zip(parts[::2], parts[1::2], strict=True))
    ]
    return _joined("{", members, "}")


@compiles(_Item, "sqlite")
def _item_in_sqlite(element: _Item, compiler: SQLCompiler, **options: Any) -> str:
    [value] = element.clauses
    return _for_sqlite(value, compiler, **options)


@compiles(_Item)
def _item_in_postgresql(element: _Item, compiler: SQLCompiler, **options: Any) -> str:
    [value] = element.clauses
    return _for_postgresql(value, compiler, **options)


@compiles(_List, "sqlite")
def _list_in_sqlite(element: _List, compiler: SQLCompiler, **options: Any) -> str:
    gathered, _ = element.clauses
    return f"json({compiler.process(gathered, **options)})"


@compiles(_List)
def _list_in_postgresql(element: _List, compiler: SQLCompiler, **options: Any) -> str:
    _, items = element.clauses
    return _joined("[", [f"array_to_string(ARRAY{compiler.process(items, **options)}, ',')"], "]")


@compiles(_EmptyList, "sqlite")
def _empty_in_sqlite(*_: Any, **__: Any) -> str:
    return "json_array()"


@compiles(_EmptyList)
def _empty_in_postgresql(*_: Any, **__: Any) -> str:
    return "'[]'"


@compiles(_Member, "sqlite")
def _member_in_sqlite(element: _Member, compiler: SQLCompiler, **options: Any) -> str:
    document, key = (compiler.process(clause, **options) for clause in element.clauses)
    return f"json_extract({document}, '$.' || {key})"


@compiles(_Member)
def _member_in_postgresql(element: _Member, compiler: SQLCompiler, **options: Any) -> str:
    document, key = (compiler.process(clause, **options) for clause in element.clauses)
    return f"({document} ->> {key})"


def _joined(opening: str, parts: list[str], closing: str) -> str:
    return "concat({})".format(", ".join([f"'{opening}'", *parts, f"'{closing}'"]))
