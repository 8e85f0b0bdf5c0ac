"""Tables whose rows are frozen, typed values. A record's class declares its table's columns.

    class Trunk(Record):
        id: Id
        name: str = ""
        port_id: Annotated[str, reference(PORTS, unique=True)]

    TRUNKS = Table("trunks", Trunk)

A field that may be None gives a nullable column, and one that is no plain value is kept as JSON.
"""

from collections import defaultdict
from collections.abc import Collection, Iterable
from dataclasses import dataclass
from operator import attrgetter
from types import NoneType, UnionType
from typing import TYPE_CHECKING, Annotated, Any, Generic, TypeVar, Union, dataclass_transform
from typing import get_args as type_arguments
from typing import get_origin as type_origin

import msgspec
import sqlalchemy
from sqlalchemy import JSON, Boolean, ClauseElement, Double, ForeignKey, Integer, LargeBinary
from sqlalchemy.schema import SchemaItem
from sqlalchemy.types import TypeEngine

from kaon.store import statements
from kaon.store.schema import metadata, string
from kaon.store.transaction import Transaction

if TYPE_CHECKING:  # mypy checks the names and types of the fields only under this name
    from dataclasses import replace as replace
else:
    from msgspec.structs import replace as replace


class _ByKeyword(msgspec.StructMeta):
    """Subclasses inherit `frozen`, but not `kw_only`."""

    def __new__(cls, *arguments: Any, **options: Any) -> "_ByKeyword":
        return super().__new__(cls, *arguments, kw_only=True, **options)


@dataclass_transform(kw_only_default=True, frozen_default=True)
class Value(msgspec.Struct, metaclass=_ByKeyword, frozen=True, gc=False):
    """Frozen, and built by keyword. `replace` gives a changed copy."""


class Record(Value, array_like=True):
    """One row of a table."""


R = TypeVar("R", bound=Record)


@dataclass(frozen=True)
class Column:
    """What a field's type does not tell about its column. It goes in `Annotated`."""

    length: int = 255
    sql_type: TypeEngine[Any] | None = None
    primary_key: bool = False
    index: bool = False
    unique: bool = False
    refers_to: "Table[Any] | None" = None
    cascades: bool = False
    # The database numbers the rows, so an insert passes over this field.
    is_serial: bool = False


Id = Annotated[str, Column(36, primary_key=True)]
# SQLite numbers only a key whose type is INTEGER.
_COUNTER = sqlalchemy.BigInteger().with_variant(Integer(), "sqlite")
Serial = Annotated[int, Column(sql_type=_COUNTER, primary_key=True, is_serial=True)]


def reference(target: "Table[Any]", **options: Any) -> Column:
    """Indexed, unless it starts the primary key."""
    return Column(36, refers_to=target, **{"index": "primary_key" not in options, **options})


class Table(Generic[R]):
    """Keywords such as those of `find` name fields, whose values must be equal."""

    def __init__(self, name: str, record: type[R], *constraints: SchemaItem, **options: Any):
        self.record = record
        columns = (_column(field.name, field.type) for field in msgspec.structs.fields(record))
        self.sql = sqlalchemy.Table(name, metadata, *columns, *constraints, **options)
        self.c = self.sql.c
        self._key = self.sql.primary_key.columns.keys()

    def all(self, tx: Transaction, statement: ClauseElement, /, **values: object) -> list[R]:
        """For a statement that selects this table's columns."""
        return self.of_tuples(tx.tuples(statement, **values))

    def of_tuples(self, rows: Iterable[object]) -> list[R]:
        return [msgspec.convert(row, self.record) for row in rows]

    def find(self, tx: Transaction, /, **equal: object) -> list[R]:
        """In the order of the primary key."""
        return self.all(tx, statements.select_where(self.sql, tuple(equal)), **equal)

    def get(self, tx: Transaction, /, **equal: object) -> R | None:
        found = self.all(tx, statements.select_where(self.sql, tuple(equal), 1), **equal)
        return found[0] if found else None

    def find_among(self, tx: Transaction, field: str, values: Collection[object]) -> list[R]:
        statement = statements.select_among(self.sql, field)
        return self.all(tx, statement, values=values) if values else []

    def by_id(self, tx: Transaction, ids: Iterable[str | None]) -> dict[str, R]:
        found = self.find_among(tx, "id", set(ids) - {None})
        return dict(zip(map(attrgetter("id"), found), found, strict=True))

    def group_by(
        self, tx: Transaction, field: str, values: Iterable[str | None], order: str | None = None
    ) -> dict[str | None, list[R]]:
        """Like `find_among`, by value. A value without rows gives an empty list."""
        groups = defaultdict(list)
        found = self.find_among(tx, field, set(values) - {None})
        for record in sorted(found, key=attrgetter(order)) if order else found:
            groups[getattr(record, field)].append(record)
        return groups

    def insert(self, tx: Transaction, records: Iterable[R]) -> None:
        tx.insert(self.sql, map(msgspec.structs.asdict, records))

    def save(self, tx: Transaction, before: R, after: R) -> None:
        """Write the fields that differ."""
        old, new = msgspec.structs.asdict(before), msgspec.structs.asdict(after)
        changes = {name: value for name, value in new.items() if old[name] != value}
        tx.send_update(self.sql, changes, **{name: old[name] for name in self._key})

    def set_fields(self, tx: Transaction, object_id: str, /, **changes: object) -> None:
        """For a row that need not be read first."""
        tx.send_update(self.sql, changes, id=object_id)

    def delete(self, tx: Transaction, /, **equal: object) -> int:
        return tx.delete(self.sql, **equal)

    def delete_one(self, tx: Transaction, object_id: str) -> None:
        tx.send(statements.delete_where(self.sql, ("id",)), id=object_id)

    def delete_among(self, tx: Transaction, field: str, values: Collection[object]) -> int:
        return tx.delete_among(self.sql, field, values)

    def lock(self, tx: Transaction, ids: Collection[str], *, shared: bool = False) -> None:
        """Hold rows until the end. Lock before you read: only then is what you read current."""
        tx.lock_rows(self.sql, ids, shared=shared)


_SQL_TYPES: dict[object, TypeEngine[Any]] = {
    bool: Boolean(),
    int: Integer(),
    float: Double(),
    bytes: LargeBinary(),
}


def _column(name: str, hint: Any) -> sqlalchemy.Column[Any]:
    hint, how = type_arguments(hint) if type_origin(hint) is Annotated else (hint, Column())
    choices = type_arguments(hint) if type_origin(hint) in (Union, UnionType) else (hint,)
    ondelete = "CASCADE" if how.cascades else None
    return sqlalchemy.Column(
        name,
        how.sql_type or (_SQL_TYPES | {str: string(how.length)}).get(choices[0], JSON()),
        *([ForeignKey(how.refers_to.c.id, ondelete=ondelete)] if how.refers_to else []),
        nullable=NoneType in choices,
        primary_key=how.primary_key,
        index=how.index,
        unique=how.unique,
        autoincrement=how.is_serial,
    )
