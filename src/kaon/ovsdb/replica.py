"""A copy of some columns of a database, which the server keeps current.

Values are plain Python: a set for a set, a dict for a map, None for an absent optional value, and
text for a UUID.
"""

import sys
from collections.abc import Callable, Container, Iterator, Mapping, MutableMapping, Sequence
from dataclasses import dataclass
from typing import Any, Literal, TypedDict

import msgspec

from kaon.ovsdb.client import Client

Columns = dict[str, Any]

_ZERO = {"string": "", "integer": 0, "boolean": False, "real": 0.0, "uuid": None}


@dataclass(frozen=True, slots=True)
class ColumnType:
    shape: Literal["one", "optional", "set", "map"]
    atom: str
    # The table whose rows it refers to.
    target: str | None = None

    @classmethod
    def of(cls, declared: Any) -> "ColumnType":
        if isinstance(declared, str):
            return cls("one", declared)
        key = declared["key"]
        atom, target = (key, None) if isinstance(key, str) else (key["type"], key.get("refTable"))
        if "value" in declared:
            return cls("map", atom)
        if declared.get("max", 1) != 1:
            return cls("set", atom, target)
        return cls("one" if declared.get("min", 1) else "optional", atom, target)

    def empty(self) -> Any:
        if self.shape == "set":
            return set()
        if self.shape == "map":
            return {}
        return _ZERO[self.atom] if self.shape == "one" else None

    def decode(self, wire: Any) -> Any:
        if self.shape == "map":
            return dict(wire[1])
        if not isinstance(wire, list):
            return {wire} if self.shape == "set" else wire
        if wire[0] == "uuid":
            return {sys.intern(wire[1])} if self.shape == "set" else sys.intern(wire[1])
        atoms = wire[1]
        if self.atom == "uuid":
            atoms = [sys.intern(atom[1]) for atom in atoms]
        return set(atoms) if self.shape == "set" else next(iter(atoms), None)

    def encode(self, value: Any) -> Any:
        if self.shape == "map":
            return ["map", list(value.items())]
        atoms = list(value) if self.shape == "set" else [] if value is None else [value]
        if self.atom == "uuid":
            atoms = [["uuid", atom] for atom in atoms]
        return atoms[0] if self.shape == "one" else ["set", atoms]


Types = dict[str, dict[str, ColumnType]]


@dataclass(slots=True)
class Change:
    table: str
    uuid: str
    # As it is now or, if it was deleted, as it last was.
    row: Columns
    deleted: bool
    # The columns that changed. For a set, its value here is the members that came or went.
    diff: Columns


class PackedRows(MutableMapping[str, Columns]):
    """Rows kept as MessagePack, in an eighth of the memory. Each read gives a copy."""

    def __init__(self, types: Mapping[str, ColumnType]) -> None:
        shapes = {name: set if kind.shape == "set" else Any for name, kind in types.items()}
        self._unpack = msgspec.msgpack.Decoder(TypedDict("Row", shapes)).decode  # type: ignore[operator]
        self._packed: dict[str, bytes] = {}

    def __getitem__(self, uuid: str) -> Columns:
        row: Columns = self._unpack(self._packed[uuid])
        return row

    def find(self, uuid: str) -> Columns | None:
        """Like `get`, which takes two calls more."""
        packed = self._packed.get(uuid)
        return self._unpack(packed) if packed else None

    def __setitem__(self, uuid: str, row: Columns) -> None:
        # A copy, since what msgspec returns keeps its room to grow.
        self._packed[uuid] = memoryview(msgspec.msgpack.encode(row)).tobytes()

    def __delitem__(self, uuid: str) -> None:
        del self._packed[uuid]

    def __contains__(self, uuid: object) -> bool:
        return uuid in self._packed

    def __iter__(self) -> Iterator[str]:
        return iter(self._packed)

    def __len__(self) -> int:
        return len(self._packed)


class Replica:
    def __init__(
        self,
        client: Client,
        columns: Mapping[str, Sequence[str]],
        on_change: Callable[[Change], None],
        where: Mapping[str, Any] | None = None,
    ) -> None:
        self.types = column_types(client, columns)
        self.tables: dict[str, dict[str, Columns]] = {table: {} for table in columns}
        follow(client, self.types, self.tables, on_change, where)


def column_types(
    client: Client,
    columns: Mapping[str, Sequence[str]],
    optional: Container[tuple[str, str]] = (),
) -> Types:
    """Those that are `optional`, by table and name, are left out if the schema lacks them."""
    schema = client.call("get_schema", client.database)["tables"]
    return {
        table: {
            name: ColumnType.of(schema[table]["columns"][name]["type"])
            for name in names
            if name in schema[table]["columns"] or (table, name) not in optional
        }
        for table, names in columns.items()
    }


def follow(
    client: Client,
    types: Types,
    tables: Mapping[str, MutableMapping[str, Columns]],
    on_change: Callable[[Change], None],
    where: Mapping[str, Any] | None = None,
    unkept: Mapping[str, Sequence[str]] | None = None,
    *,
    initial: bool = True,
) -> None:
    """Keep `tables` current. Of the `unkept` columns, changes are told and nothing is stored.

    Without `initial`, rows that are there already are passed over until they are in `tables`.
    """

    def apply(update: Any) -> None:
        for table, changes in update.items():
            rows, known = tables[table], types[table]
            kept = {n: t for n, t in known.items() if n not in (unkept or {}).get(table, ())}
            for key, change in changes.items():
                uuid = sys.intern(key)
                [(action, wire)] = change.items()
                if action in ("delete", "modify") and uuid not in rows:
                    continue
                if action == "delete":
                    row = rows.pop(uuid)
                    on_change(Change(table, uuid, row, True, row))
                    continue
                diff = {name: known[name].decode(value) for name, value in wire.items()}
                if action == "modify":
                    _patch(row := rows[uuid], diff)
                else:
                    row = {n: diff[n] if n in diff else t.empty() for n, t in kept.items()}
                rows[uuid] = row
                on_change(Change(table, uuid, row, False, diff))

    requests = {
        table: [
            {
                "columns": list(names),
                "where": (where or {}).get(table, [True]),
                "select": {"initial": initial},
            }
        ]
        for table, names in types.items()
    }
    client.monitor(requests, apply)


def _patch(row: Columns, diff: Columns) -> None:
    for name, change in diff.items():
        if name not in row:
            continue
        if isinstance(change, set):
            row[name] ^= change
        elif isinstance(change, dict):
            for key, value in change.items():
                if row[name].pop(key, None) != value:  # the same pair again means that it went
                    row[name][key] = value
        else:
            row[name] = change
