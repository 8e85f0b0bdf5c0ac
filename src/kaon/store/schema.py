"""The metadata that every table joins, and SQL that reads the same on both databases."""

from typing import Any

from sqlalchemy import Boolean, ColumnElement, Float, MetaData, String, bindparam, literal_column
from sqlalchemy.ext.compiler import compiles
from sqlalchemy.sql.compiler import SQLCompiler
from sqlalchemy.sql.functions import FunctionElement
from sqlalchemy.types import TypeEngine, UserDefinedType

metadata = MetaData(
    naming_convention={
        "pk": "pk_%(table_name)s",
        "fk": "fk_%(table_name)s_%(column_0_name)s",
        "uq": "uq_%(table_name)s_%(column_0_N_name)s",
        "ix": "ix_%(table_name)s_%(column_0_N_name)s",
    }
)


def string(length: int = 255) -> TypeEngine[str]:
    """Text that sorts by code point, whatever the locale of the database."""
    return String(length).with_variant(String(length, collation="C"), "postgresql")


class ValueList(UserDefinedType[list[Any]]):
    """The type of a parameter that carries a whole list."""

    cache_ok = True


class Now(FunctionElement[float]):
    """Seconds since 1970 by the database's clock, the only one that all servers share."""

    type = Float()
    inherit_cache = True


@compiles(Now, "sqlite")
def _now_in_sqlite(*_: Any, **__: Any) -> str:
    return "((julianday('now') - 2440587.5) * 86400)"


@compiles(Now)
def _now_in_postgresql(*_: Any, **__: Any) -> str:
    return "date_part('epoch', clock_timestamp())"


class _Among(FunctionElement[bool]):
    type = Boolean()
    inherit_cache = True


def among(column: ColumnElement[Any], parameter: str) -> ColumnElement[bool]:
    """`column IN parameter`, for a list of any length, with the same SQL text for all."""
    return _Among(column, bindparam(parameter, type_=ValueList())).as_comparison(1, 2)


@compiles(_Among, "sqlite")
def _among_in_sqlite(element: _Among, compiler: SQLCompiler, **options: Any) -> str:
    column, values = (compiler.process(clause, **options) for clause in element.clauses)
    if options.get("singly"):
        return f"({column} = {values})"
    return f"({column} IN (SELECT value FROM json_each({values})))"


@compiles(_Among)
def _among_in_postgresql(element: _Among, compiler: SQLCompiler, **options: Any) -> str:
    column, values = (compiler.process(clause, **options) for clause in element.clauses)
    return f"({column} = {values})" if options.get("singly") else f"({column} = ANY({values}))"


class _HoldsAny(FunctionElement[bool]):
    type = Boolean()
    inherit_cache = True


def holds_any(column: ColumnElement[Any], parameter: str) -> ColumnElement[bool]:
    """Whether a JSON list of texts has one of the parameter's."""
    return _HoldsAny(column, among(literal_column("item.value"), parameter))


@compiles(_HoldsAny)
def _holds_any(element: _HoldsAny, compiler: SQLCompiler, **options: Any) -> str:
    column, is_wanted = (compiler.process(clause, **options) for clause in element.clauses)
    items = "json_each" if compiler.dialect.name == "sqlite" else "json_array_elements_text"
    return f"EXISTS (SELECT 1 FROM {items}({column}) AS item WHERE {is_wanted})"
