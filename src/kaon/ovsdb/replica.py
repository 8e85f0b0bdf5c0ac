"""A copy of some columns of a database, which the server keeps current.

Values are plain Python: a set for a set, a dict for a map, None for an absent optional value, and
text for a UUID.
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Literal

from kaon.ovsdb.client import Client

Columns = dict[str, Any]

_ZERO = {"string": "", "integer": 0, "boolean": False, "real": 0.0, "uuid": None}


@dataclass(frozen=True, slots=True)
class ColumnType:
    shape: Literal["one", "optional", "set", "map"]
    atom: str

    @classmethod
    def of(cls, declared: Any) -> "ColumnType":
        if isinstance(declared, str):
            return cls("one", declared)
        key = declared["key"]
        atom = key if isinstance(key, str) else key["type"]
        if "value" in declared:
            return cls("map", atom)
        if declared.get("max", 1) != 1:
            return cls("set", atom)
        return cls("one" if declared.get("min", 1) else "optional", atom)

    def empty(self) -> Any:
        if self.shape == "set":
            return set()
        if self.shape == "map":
            return {}
        return _ZERO[self.atom] if self.shape == "one" else None

    def decode(self, wire: Any) -> Any:
        if self.shape == "map":
            return dict(wire[1])
        atoms = wire[1] if isinstance(wire, list) and wire[0] == "set" else [wire]
        if self.atom == "uuid":
            atoms = [atom[1] for atom in atoms]
        return set(atoms) if self.shape == "set" else next(iter(atoms), None)

    def encode(self, value: Any) -> Any:
        if self.shape == "map":
            return ["map", list(value.items())]
        atoms = list(value) if self.shape == "set" else [] if value is None else [value]
        if self.atom == "uuid":
            atoms = [["uuid", atom] for atom in atoms]
        return atoms[0] if self.shape == "one" else ["set", atoms]


@dataclass(slots=True)
class Change:
    table: str
    uuid: str
    # As it is now or, if it was deleted, as it last was.
    row: Columns
    deleted: bool
    # The columns that changed. For a set, its value here is the members that came or went.
    diff: Columns


class Replica:
    def __init__(
        self,
        client: Client,
        columns: Mapping[str, Sequence[str]],
        on_change: Callable[[Change], None],
        where: Mapping[str, Any] | None = None,
    ) -> None:
        schema = client.call("get_schema", client.database)["tables"]
        self.types = {
            table: {name: ColumnType.of(schema[table]["columns"][name]["type"]) for name in names}
            for table, names in columns.items()
        }
        self.tables: dict[str, dict[str, Columns]] = {table: {} for table in columns}
        self._on_change = on_change
        requests = {
            table: [{"columns": list(names), "where": (where or {}).get(table, [True])}]
            for table, names in columns.items()
        }
        client.monitor(requests, self._apply)

    def _apply(self, update: Any) -> None:
        for table, changes in update.items():
            rows, types = self.tables[table], self.types[table]
            for uuid, change in changes.items():
                if "delete" in change:
                    row = rows.pop(uuid)
                    self._on_change(Change(table, uuid, row, True, row))
                    continue
                [(action, wire)] = change.items()
                diff = {name: types[name].decode(value) for name, value in wire.items()}
                if action == "modify":
                    _patch(rows[uuid], diff)
                else:
                    missing = {name: types[name].empty() for name in types.keys() - diff.keys()}
                    rows[uuid] = diff | missing
                self._on_change(Change(table, uuid, rows[uuid], False, diff))


def _patch(row: Columns, diff: Columns) -> None:
    for name, change in diff.items():
        if isinstance(change, set):
            row[name] ^= change
        elif isinstance(change, dict):
            for key, value in change.items():
                if row[name].pop(key, None) != value:  # the same pair again means that it went
                    row[name][key] = value
        else:
            row[name] = change
