"""Runs SQLAlchemy Core statements inside one transaction.

A statement is compiled once and then handed to the driver, which spares it the work
of `Connection.execute`. So build statements once, at import or behind a cache, and give them
their values by `bindparam` name. Rows are plain dicts, keyed by column key.

On PostgreSQL, an insert, a lock and whatever is sent travel with the next statement that
returns something. The order is kept, and only an error comes later. So prefer `send` to `run`.

SQLAlchemy's FAQ shows this use, under "How do I render SQL expressions as strings", and what is
read of `SQLCompiler` is in its reference. Only JSON and booleans are converted on the way.
"""

from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import lru_cache
from hashlib import blake2b
from typing import Any, TypeVar

import msgspec
from sqlalchemy import (
    JSON,
    BigInteger,
    Boolean,
    ClauseElement,
    Dialect,
    Label,
    Table,
    bindparam,
    func,
    select,
    text,
)
from sqlalchemy.sql.compiler import SQLCompiler

from kaon.store import statements
from kaon.store.channels import Arguments, Channel
from kaon.store.schema import ValueList

Row = dict[str, Any]
T = TypeVar("T")

_ADVISORY_LOCK = select(func.pg_advisory_xact_lock(bindparam("key", type_=BigInteger)))
_SHARED_LOCK = select(func.pg_advisory_xact_lock_shared(bindparam("key", type_=BigInteger)))
_END_HOLDERS = text(
    "SELECT pg_terminate_backend(pid) FROM pg_locks JOIN pg_stat_activity USING (pid)"
    " WHERE locktype = 'advisory' AND (classid::bigint << 32 | objid::bigint) = :key"
    " AND datname = current_database() AND usename = current_user AND pid <> pg_backend_pid()"
)


class Transaction:
    def __init__(self, channel: Channel, dialect: Dialect) -> None:
        self._channel = channel
        self._dialect = dialect
        # SQLite admits one writer at a time, so it needs no finer locks.
        self.has_concurrent_writers = dialect.name != "sqlite"
        self.statement_count = 0
        # For whom the work is done, if that is a project.
        self.project_id = ""
        self.marks: set[tuple[str, str, str, tuple[str, ...]]] = set()
        self.is_discarded = False

    def all(self, statement: ClauseElement, /, **values: Any) -> list[Row]:
        prepared, arguments = self._bind(statement, values)
        found = self._channel.rows(prepared.sql, arguments)
        rows = [dict(zip(prepared.keys, row, strict=False)) for row in found]
        for key, decode in prepared.decoders:
            for row in rows:
                row[key] = decode(row[key])
        return rows

    def first(self, statement: ClauseElement, /, **values: Any) -> Row | None:
        rows = self.all(statement, **values)
        return rows[0] if rows else None

    def tuples(self, statement: ClauseElement, /, **values: Any) -> Sequence[Any]:
        prepared, arguments = self._bind(statement, values)
        return self._channel.rows(prepared.sql, arguments)

    def scalars(self, statement: ClauseElement, /, **values: Any) -> list[Any]:
        return [row[0] for row in self.tuples(statement, **values)]

    def scalar(self, statement: ClauseElement, /, **values: Any) -> Any:
        return next(iter(self.scalars(statement, **values)), None)

    def run(self, statement: ClauseElement, /, **values: Any) -> int:
        """Returns the number of rows changed."""
        prepared, arguments = self._bind(statement, values)
        return self._channel.count(prepared.sql, arguments)

    def send(self, statement: ClauseElement, /, **values: Any) -> None:
        prepared, arguments = self._bind(statement, values)
        self._channel.send(prepared.sql, arguments)

    def settle(self) -> None:
        """Returns once each statement so far has run."""
        self._channel.settle()

    def run_each(self, statement: ClauseElement, rows: Iterable[Mapping[str, Any]]) -> None:
        prepared = _prepare(statement, self._dialect)
        if arguments := [prepared.arguments(row) for row in rows]:
            self.statement_count += 1
            self._channel.send_each(prepared.sql, arguments)

    def find(self, table: Table, /, **equal: Any) -> list[Row]:
        """The rows whose columns have these values, in the order of the primary key."""
        return self.all(statements.select_where(table, tuple(equal)), **equal)

    def get(self, table: Table, /, **equal: Any) -> Row | None:
        return self.first(statements.select_where(table, tuple(equal), 1), **equal)

    def find_among(self, table: Table, key: str, values: Collection[Any]) -> list[Row]:
        return self.all(statements.select_among(table, key), values=values) if values else []

    def insert(self, table: Table, rows: Iterable[Mapping[str, Any]]) -> None:
        """Each row gives every column but a serial one; other keys are ignored."""
        self.run_each(statements.insert_into(table), rows)

    def update(self, table: Table, changes: Mapping[str, Any], /, **equal: Any) -> int:
        if not changes:
            return 0
        statement, values = _update(table, changes, equal)
        return self.run(statement, **values)

    def send_update(self, table: Table, changes: Mapping[str, Any], /, **equal: Any) -> None:
        if changes:
            statement, values = _update(table, changes, equal)
            self.send(statement, **values)

    def delete(self, table: Table, /, **equal: Any) -> int:
        return self.run(statements.delete_where(table, tuple(equal)), **equal)

    def delete_among(self, table: Table, key: str, values: Collection[Any]) -> int:
        return self.run(statements.delete_among(table, key), values=values) if values else 0

    def lock_rows(self, table: Table, ids: Collection[str], *, shared: bool = False) -> None:
        """Hold rows until the end. Lock before you read: only then is what you read current."""
        if self.has_concurrent_writers and ids:
            self.send(statements.lock_among(table, shared), values=ids)

    def lock_name(self, name: str, *, shared: bool = False) -> None:
        """Hold something that has no row, such as a project's quota, until the end."""
        if self.has_concurrent_writers:
            self.send(_SHARED_LOCK if shared else _ADVISORY_LOCK, key=_lock_key(name))

    def seize_name(self, name: str) -> None:
        """Like `lock_name`, but the transactions that have it are ended, not waited for."""
        if self.has_concurrent_writers:
            self.send(_END_HOLDERS, key=_lock_key(name))
            self.lock_name(name)

    def mark(
        self, kind: str, ids: Iterable[str], project_id: str = "", fields: tuple[str, ...] = ()
    ) -> None:
        """Tell the controller, on commit, that these objects were made, changed or deleted."""
        self.marks.update((kind, key, project_id or self.project_id, fields) for key in ids)

    def discard(self) -> None:
        """Have all of this work rolled back when it returns, as if it had raised."""
        self.is_discarded = True

    def all_or_nothing(self, work: Callable[["Transaction"], T]) -> T:
        """If `work` raises, it has changed nothing, and this transaction can go on.

        The exception is the driver's `OperationalError`, such as a full disk, which may end it.
        """
        part = Transaction(self._channel, self._dialect)
        self._channel.count("SAVEPOINT part", ())
        try:
            try:
                result = work(part)
            finally:
                part.settle()
        except Exception as error:
            if not isinstance(error, self._dialect.loaded_dbapi.OperationalError):
                self._channel.send("ROLLBACK TO part")
                self._channel.send("RELEASE part")
            raise
        if part.is_discarded:
            self._channel.send("ROLLBACK TO part")
        else:
            self.marks |= part.marks
        self._channel.send("RELEASE part")
        return result

    def _bind(
        self, statement: ClauseElement, values: dict[str, Any]
    ) -> tuple["_Prepared", Arguments]:
        prepared = _prepare(statement, self._dialect)
        self.statement_count += 1
        for name in prepared.lists:
            if len(values[name]) != 1:
                return prepared, prepared.arguments(values)
        if prepared.lists:
            for name in prepared.lists:
                [values[name]] = values[name]
            prepared = _prepare(statement, self._dialect, singly=True)
        return prepared, prepared.arguments(values)


@dataclass(frozen=True, slots=True)
class _Prepared:
    sql: str
    parameters: Sequence[str]
    constants: Mapping[str, Any]
    encoders: Sequence[tuple[int, Callable[[Any], Any]]]
    keys: Sequence[str]
    # For what is not read straight from a column, SQLite gives a number as truth and text as JSON.
    decoders: Sequence[tuple[str, Callable[[Any], Any]]]
    # The parameters of `among`. Most requests give one value for each, which is quicker alone.
    lists: Collection[str]

    def arguments(self, values: Mapping[str, Any]) -> list[Any]:
        if self.constants:
            values = {**values, **self.constants}
        arguments = [values[name] for name in self.parameters]
        for position, encode in self.encoders:
            arguments[position] = encode(arguments[position])
        return arguments


def _update(
    table: Table, changes: Mapping[str, Any], equal: Mapping[str, Any]
) -> tuple[ClauseElement, Row]:
    statement = statements.update_where(table, tuple(sorted(changes)), tuple(equal))
    return statement, {**changes, **{f"where_{key}": equal[key] for key in equal}}


def _lock_key(name: str) -> int:
    return int.from_bytes(blake2b(name.encode(), digest_size=8).digest(), signed=True)


def _json(value: Any) -> str:
    return msgspec.json.encode(value).decode()


def _json_list(values: Iterable[Any]) -> str:
    return _json(list(values))


@lru_cache(maxsize=4096)
def _prepare(statement: ClauseElement, dialect: Dialect, *, singly: bool = False) -> _Prepared:
    compiled = statement.compile(dialect=dialect, compile_kwargs={"singly": singly})
    assert isinstance(compiled, SQLCompiler)
    wanted = {name: bind for name, bind in compiled.binds.items() if bind.required}
    if any(bind.expanding for bind in wanted.values()):
        raise TypeError(
            "`in_` takes only a constant list or a query. For a parameter, use `among`."
        )
    expanded = compiled.construct_expanded_state(dict.fromkeys(wanted), escape_names=False)
    parameters = expanded.positiontup or ()
    types = {name: type(bind.type) for name, bind in compiled.binds.items()}
    encoders: dict[type, Callable[[Any], Any]] = {JSON: _json}
    decoders: dict[type, Callable[[Any], Any]] = {}
    if not singly:
        encoders[ValueList] = _json_list if dialect.name == "sqlite" else list
    if dialect.name == "sqlite":
        decoders = {Boolean: bool, JSON: msgspec.json.decode}
    results = getattr(statement, "exported_columns", {}).items()
    return _Prepared(
        sql=expanded.statement,
        parameters=parameters,
        constants={name: expanded.parameters[name] for name in parameters if name not in wanted},
        encoders=[
            (position, encoders[types[name]])
            for position, name in enumerate(parameters)
            if types.get(name) in encoders
        ],
        keys=[str(key) for key, _ in results],
        decoders=[
            (str(key), decoders[type(result.type)])
            for key, result in results
            if isinstance(result, Label) and type(result.type) in decoders
        ],
        lists={name for name in parameters if types.get(name) is ValueList},
    )
