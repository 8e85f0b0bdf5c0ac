"""SQL that builds JSON, the same on both databases."""

from collections.abc import Mapping
from typing import Any

from sqlalchemy import JSON, Boolean, ColumnElement, Text, cast, literal_column, select
from sqlalchemy.ext.compiler import compiles
from sqlalchemy.sql.compiler import SQLCompiler
from sqlalchemy.sql.functions import FunctionElement

NULL: ColumnElement[Any] = literal_column("NULL")


class _Json(FunctionElement[Any]):
    type = JSON()
    inherit_cache = True


class _Object(_Json):
    inherit_cache = True


class _Gathered(_Json):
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
    return (
        select(_Gathered(item, order)).where(owned).correlate_except(order.table).scalar_subquery()
    )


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


@compiles(_Object, "sqlite")
def _object_in_sqlite(element: _Object, compiler: SQLCompiler, **options: Any) -> str:
    return f"json_object({', '.join(_for_sqlite(c, compiler, **options) for c in element.clauses)})"


@compiles(_Object)
def _object_in_postgresql(element: _Object, compiler: SQLCompiler, **options: Any) -> str:
    return f"json_build_object({compiler.process(element.clauses, **options)})"


@compiles(_Gathered, "sqlite")
def _gathered_in_sqlite(element: _Gathered, compiler: SQLCompiler, **options: Any) -> str:
    item, _ = element.clauses
    return f"json_group_array({_for_sqlite(item, compiler, **options)})"


@compiles(_Gathered)
def _gathered_in_postgresql(element: _Gathered, compiler: SQLCompiler, **options: Any) -> str:
    item, order = (compiler.process(clause, **options) for clause in element.clauses)
    return f"coalesce(json_agg({item} ORDER BY {order}), '[]')"


@compiles(_EmptyList, "sqlite")
def _empty_in_sqlite(*_: Any, **__: Any) -> str:
    return "json_array()"


@compiles(_EmptyList)
def _empty_in_postgresql(*_: Any, **__: Any) -> str:
    return "json_build_array()"


@compiles(_Member, "sqlite")
def _member_in_sqlite(element: _Member, compiler: SQLCompiler, **options: Any) -> str:
    document, key = (compiler.process(clause, **options) for clause in element.clauses)
    return f"json_extract({document}, '$.' || {key})"


@compiles(_Member)
def _member_in_postgresql(element: _Member, compiler: SQLCompiler, **options: Any) -> str:
    document, key = (compiler.process(clause, **options) for clause in element.clauses)
    return f"({document} ->> {key})"
