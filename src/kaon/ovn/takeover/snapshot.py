"""The whole northbound database at one moment, whoever wrote it."""

from collections.abc import Iterator, Mapping
from contextlib import closing
from dataclasses import dataclass
from typing import NamedTuple

import msgspec

from kaon.ovn import connect
from kaon.ovn.rows import COLUMNS, MEMBER_COLUMNS
from kaon.ovsdb import replica
from kaon.ovsdb.replica import Columns, PackedRows, Types
from kaon.settings import Settings

# How to reach the database is no part of a cloud.
_UNREAD = {"Connection", "SSL"}
# OVN's own reports.
_REPORTS = {"up", "status"}


class Row(NamedTuple):
    table: str
    uuid: str
    # Those that are not empty.
    columns: Columns

    @property
    def labels(self) -> Mapping[str, str]:
        labels: Mapping[str, str] = self.columns.get("external_ids", {})
        return labels

    @property
    def name(self) -> str:
        return str(self.columns.get("name", ""))

    @property
    def content(self) -> str:
        return msgspec.json.encode(self.columns, order="sorted").decode()

    def __str__(self) -> str:
        return f"{self.table} {self.name or self.uuid}"


@dataclass(frozen=True)
class Snapshot:
    types: Types
    _tables: Mapping[str, PackedRows]
    # By UUID.
    table_of: Mapping[str, str]

    def __iter__(self) -> Iterator[Row]:
        return map(self.row, self.table_of)

    def row(self, uuid: str) -> Row:
        table = self.table_of[uuid]
        types, columns = self.types[table], self._tables[table][uuid]
        return Row(table, uuid, {n: v for n, v in columns.items() if v != types[n].empty()})

    def parsed(self, table: str, uuid: str, content: str) -> Row:
        """The row that had this `content`, less the columns that OVN has dropped since."""
        types = self.types[table]
        columns = {n: v for n, v in msgspec.json.decode(content).items() if n in types}
        sets = {name: set(v) for name, v in columns.items() if types[name].shape == "set"}
        return Row(table, uuid, columns | sets)

    def references(self, row: Row) -> Iterator[tuple[str, str]]:
        """Each row that it refers to, after the column."""
        for name, value in row.columns.items():
            if self.types[row.table][name].atom == "uuid":
                yield from ((name, uuid) for uuid in (value if isinstance(value, set) else [value]))

    def written_columns(self, table: str) -> list[str]:
        """Those that Kaon may change, but for the labels."""
        names = *COLUMNS.get(table, ()), *MEMBER_COLUMNS.get(table, ())
        return [name for name in names if name in self.types[table]]


def take(settings: Settings) -> Snapshot:
    with closing(connect.to_northbound(settings)) as client:
        schema = client.call("get_schema", client.database)["tables"]
        wanted = {
            table: [name for name in schema[table]["columns"] if name not in _REPORTS]
            for table in schema.keys() - _UNREAD
        }
        types = replica.column_types(client, wanted)
        tables = {table: PackedRows(columns) for table, columns in types.items()}
        replica.follow(client, types, tables, lambda _: None)
    table_of = {uuid: table for table in sorted(tables) for uuid in sorted(tables[table])}
    return Snapshot(types, tables, table_of)
