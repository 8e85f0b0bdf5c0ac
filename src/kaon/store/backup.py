"""A whole database as text, which restores into SQLite or PostgreSQL whichever it came from.

Each line is JSON: a header, then for each table a heading and its rows, then a checksum. Both
directions take the tables from the database and not from this release's code. So a newer Kaon
backs up an older format without touching it, and restores it as it was; `kaon serve` migrates it.
"""

import hashlib
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import UTC, datetime
from graphlib import TopologicalSorter
from itertools import islice
from typing import IO, Any

import msgspec
from sqlalchemy import JSON, Connection, MetaData, Table, cast, func, inspect, select, types
from sqlalchemy.exc import DBAPIError

from kaon.errors import KaonError
from kaon.store import migrations
from kaon.store.database import Database

MAGIC = b'{"kind":"kaon backup"'
MAX_LINE_BYTES = 64 * 1024 * 1024
BATCH = 1000


class _Header(msgspec.Struct, tag="kaon backup", tag_field="kind"):
    format: str
    taken_at: str
    # The text of key files that are kept outside the database, by name.
    keys: dict[str, str] = {}


class _Heading(msgspec.Struct, tag="table", tag_field="kind"):
    name: str
    columns: list[str]


class _End(msgspec.Struct, tag="end", tag_field="kind"):
    sha256: str


_Line = _Header | _Heading | _End | list[str | int | float | bool | None]


@dataclass(frozen=True)
class Summary:
    format: str
    taken_at: str
    rows: int


def write(database: Database, file: IO[bytes], keys: dict[str, str]) -> Summary:
    """From one snapshot, which holds up no writer."""
    digest = hashlib.sha256()

    def put(line: object) -> None:
        text = msgspec.json.encode(line)
        digest.update(text)
        file.write(text + b"\n")

    rows = 0
    try:
        with database.engine.connect() as connection:
            one_view = "" if database.engine.name == "sqlite" else "ISOLATION LEVEL REPEATABLE READ"
            connection.exec_driver_sql(f"BEGIN {one_view}")
            found = migrations.format_of(connection, database.name)
            if found is None:
                raise KaonError(f"The database {database.name} is empty.")
            header = _Header(found, datetime.now(UTC).strftime("%Y-%m-%dT%H:%M:%SZ"), keys)
            put(header)
            for table in _tables(connection).values():
                # By name, since a migrated table has its columns in another order than a new one.
                names = sorted(str(column.name) for column in table.c)
                places = [table.c.keys().index(name) for name in names]
                put(_Heading(str(table.name), names))
                for row in _parents_first(table, _rows(connection, table)):
                    put([row[place] for place in places])
                    rows += 1
    except DBAPIError as error:
        raise KaonError(f"Cannot read {database.name}: {migrations.cause(error)}") from error
    put(_End(digest.hexdigest()))
    return Summary(header.format, header.taken_at, rows)


def verify(file: IO[bytes], name: str) -> tuple[Summary, dict[str, str]]:
    """Read it all, so that a damaged file is refused before anything is written. Gives its keys."""
    lines = _lines(file, name)
    header = next(lines)
    assert isinstance(header, _Header)
    if header.format not in migrations.formats():
        raise KaonError(f"{name} has format {header.format}, of a newer Kaon. Upgrade Kaon.")
    rows = sum(isinstance(line, list) for line in lines)
    return Summary(header.format, header.taken_at, rows), header.keys


@contextmanager
def restoring(file: IO[bytes], name: str, database: Database) -> Iterator[Connection]:
    """Into an empty database, in one transaction, which commits if the block ends well."""
    lines = _lines(file, name)
    header = next(lines)
    assert isinstance(header, _Header)
    with migrations.exclusively(database, "restore into") as connection:
        if inspect(connection).get_table_names():
            raise KaonError(
                f"The database {database.name} is not empty, and a restore overwrites nothing."
                " Give a new --state-dir or --database."
            )
        migrations.run_scripts(connection, header.format)
        tables = _tables(connection)
        for heading, rows in _batches(lines):
            table = tables.get(heading.name)
            if table is None or set(heading.columns) != set(table.c.keys()):
                raise KaonError(f"{name}: {heading.name} is not as in format {header.format}.")
            _insert(connection, table, heading.columns, rows)
        if database.engine.name == "postgresql":
            _advance_serials(connection, tables.values())
        elif broken := connection.exec_driver_sql("PRAGMA foreign_key_check").first():
            raise KaonError(f"{name}: a row of {broken[0]} refers to none in {broken[2]}.")
        yield connection


def _tables(connection: Connection) -> dict[str, Table]:
    """Each after those that it refers to."""
    found = MetaData()
    found.reflect(connection)
    return {t.name: t for t in found.sorted_tables if t.name != migrations.FORMAT_TABLE}


def _rows(connection: Connection, table: Table) -> Iterable[Sequence[Any]]:
    # JSON travels as its text, which keeps `null` apart from NULL.
    columns = [cast(c, types.Text) if isinstance(c.type, JSON) else c for c in table.c]
    query = select(*columns).order_by(*table.primary_key)
    return connection.execute(query.execution_options(yield_per=BATCH))


def _parents_first(table: Table, rows: Iterable[Sequence[Any]]) -> Iterable[Sequence[Any]]:
    """For a table that refers to itself, as providers do."""
    links = [link for link in table.foreign_keys if link.column.table is table]
    if not links:
        return rows
    place = table.c.keys().index
    by_key = {row[place(links[0].column.name)]: row for row in rows}
    parents = {
        key: {row[place(link.parent.name)] for link in links} - {key, None}
        for key, row in by_key.items()
    }
    return [by_key[key] for key in TopologicalSorter(parents).static_order()]


def _lines(file: IO[bytes], name: str) -> Iterator[_Line]:
    """The header first. It ends without an error only if the checksum is right."""
    file.seek(0)
    if file.read(len(MAGIC)) != MAGIC:
        raise KaonError(f"{name} is not as `kaon backup` wrote it. Is it compressed or converted?")
    file.seek(0)
    digest, decode = hashlib.sha256(), msgspec.json.Decoder(_Line).decode
    for number, text in enumerate(iter(lambda: file.readline(MAX_LINE_BYTES), b""), 1):
        try:
            line = decode(text)
        except ValueError:
            raise KaonError(f"{name} is damaged or cut short at line {number}.") from None
        if isinstance(line, _End):
            if line.sha256 != digest.hexdigest():
                raise KaonError(f"{name} is damaged: its checksum does not match.")
            if file.read(BATCH).strip():
                raise KaonError(f"{name} goes on after its end at line {number}.")
            return
        digest.update(text.rstrip())
        yield line
    raise KaonError(f"{name} is cut short: it has no last line.")


def _batches(lines: Iterator[_Line]) -> Iterator[tuple[_Heading, list[list[Any]]]]:
    heading = _Heading("A row before the first table", [])
    while chunk := list(islice(lines, BATCH)):
        rows: list[list[Any]] = []
        for line in chunk:
            if isinstance(line, list):
                rows.append(line)
            elif isinstance(line, _Heading):
                if rows:
                    yield heading, rows
                heading, rows = line, []
        if rows:
            yield heading, rows


def _insert(connection: Connection, table: Table, keys: list[str], rows: list[list[Any]]) -> None:
    for place, key in enumerate(keys):
        if isinstance(table.c[key].type.as_generic(), types.LargeBinary):
            for row in rows:
                row[place] = msgspec.convert(row[place], bytes | None)
    quote = connection.dialect.identifier_preparer.quote
    slots = ", ".join(["?" if connection.dialect.name == "sqlite" else "%s"] * len(keys))
    sql = f"INSERT INTO {quote(table.name)} ({', '.join(map(quote, keys))}) VALUES ({slots})"
    connection.exec_driver_sql(sql, list(map(tuple, rows)))


def _advance_serials(connection: Connection, tables: Iterable[Table]) -> None:
    for table in tables:
        if (serial := table.autoincrement_column) is not None:
            sequence = func.pg_get_serial_sequence(table.name, serial.name)
            connection.execute(select(func.setval(sequence, func.max(serial))))
