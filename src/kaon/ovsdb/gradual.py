"""A copy of a large database that is read in slices, and in any order.

A monitor sends all rows in one message. The server does nothing else while it makes that, and the
client can use no row until it has come. So this monitor asks only for changes, and the rows that
were there before it are selected by UUID. A change to a row that is still unread is passed over:
the server sends changes ahead of any reply, so the reply that brings the row includes them.
"""

import sys
from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping, MutableMapping, Sequence
from functools import partial
from typing import Any, NamedTuple

from kaon.ovsdb import replica
from kaon.ovsdb.client import Client, Operation
from kaon.ovsdb.replica import Change, Columns, Types

ROWS_A_REQUEST, ROWS_A_SLICE = 250, 2500
# At least, for a table with unkept columns: a few of its rows may list all of another table's.
SLICES_OF_LISTS = 10
_NOTHING = ["set", []]

# With the table, the UUID, the row and its unkept columns.
OnRead = Callable[[str, str, Columns, Columns], None]


class Search(NamedTuple):
    """For the rows whose set or map includes these. The server goes through the whole table."""

    table: str
    column: str
    included: set[str] | dict[str, str]


class GradualCopy:
    """A row that is in `tables` stays current, and a new one is there at once."""

    def __init__(
        self,
        client: Client,
        types: Types,
        tables: Mapping[str, MutableMapping[str, Columns]],
        on_change: Callable[[Change], None],
        on_read: OnRead,
        unkept: Mapping[str, Sequence[str]],
    ) -> None:
        self._client, self._types, self._tables = client, types, tables
        self._on_read, self._unkept = on_read, unkept
        # The tables that may lack rows.
        self.unread = list(types)
        replica.follow(client, types, tables, on_change, unkept=unkept, initial=False)

    def read_table(self, table: str, breathe: Callable[[], None] = lambda: None) -> None:
        """`breathe` is called before each slice, and may use the connection."""
        [uuids] = self._find([_select(table, [], ["_uuid"])])
        size = ROWS_A_SLICE
        if table in self._unkept:
            size = min(size, len(uuids) // SLICES_OF_LISTS + 1)
        for start in range(0, len(uuids), size):
            breathe()
            self._read(table, uuids[start : start + size])
        self.unread.remove(table)

    def read(self, rows: Iterable[tuple[str, str]]) -> None:
        """Those of these, each a table and a UUID, that exist."""
        by_table = defaultdict(list)
        for table, uuid in set(rows):
            by_table[table].append(uuid)
        for table in by_table.keys() & self.unread:
            self._read(table, by_table[table])

    def search(self, searches: Iterable[Search]) -> None:
        """Read what they find."""
        due = [search for search in searches if search.table in self.unread]
        found = self._find([self._query(search) for search in due]) if due else []
        self.read((s.table, uuid) for s, uuids in zip(due, found, strict=True) for uuid in uuids)

    def _query(self, search: Search) -> Operation:
        included = self._types[search.table][search.column].encode(search.included)
        return _select(search.table, [[search.column, "includes", included]], ["_uuid"])

    def _find(self, queries: list[Operation]) -> list[list[str]]:
        results = self._client.transact(queries)
        return [[row["_uuid"][1] for row in result["rows"]] for result in results]

    def _read(self, table: str, uuids: list[str]) -> None:
        rows, columns = self._tables[table], ["_uuid", *self._types[table]]
        missing = [uuid for uuid in uuids if uuid not in rows]
        requests = (
            [
                _select(table, [["_uuid", "==", ["uuid", uuid]]], columns)
                for uuid in missing[start : start + ROWS_A_REQUEST]
            ]
            for start in range(0, len(missing), ROWS_A_REQUEST)
        )
        self._client.transact_each(requests, partial(self._take, table))

    def _take(self, table: str, results: list[Any]) -> None:
        rows, unkept = self._tables[table], self._unkept.get(table, ())
        # Text, numbers and booleans come as they are kept.
        wrapped = [
            (name, kind.decode, kind.shape == "optional")
            for name, kind in self._types[table].items()
            if kind.shape != "one" or kind.atom == "uuid"
        ]
        for row in (row for result in results for row in result["rows"]):
            if (uuid := sys.intern(row.pop("_uuid")[1])) in rows:
                continue
            for name, decode, is_optional in wrapped:
                wire = row[name]
                row[name] = None if is_optional and wire == _NOTHING else decode(wire)
            others = {name: row.pop(name) for name in unkept}
            rows[uuid] = row
            self._on_read(table, uuid, row, others)


def _select(table: str, where: list[Any], columns: list[str]) -> Operation:
    return {"op": "select", "table": table, "where": where, "columns": columns}
