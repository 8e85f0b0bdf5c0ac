"""The northbound database as it is, how it differs from what should be, and the writes between."""

import sys
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field
from functools import cache, lru_cache
from typing import Any, Literal

from kaon.ovn.inheritance import SWITCH_CONFIG, Inheritance
from kaon.ovn.rows import (
    COLUMNS,
    CONFIG_KEY,
    MEMBER_COLUMNS,
    NEWER_COLUMNS,
    OWNER_KEY,
    NbRow,
    Owner,
    Place,
)
from kaon.ovsdb import replica
from kaon.ovsdb.client import Client, Operation
from kaon.ovsdb.replica import Change, PackedRows

DATABASE = "OVN_Northbound"

# A larger set is changed member by member.
_SMALL_SET = 16
_NOWHERE: frozenset[Place] = frozenset()


@dataclass(slots=True)
class Difference:
    owner: Owner
    table: str
    uuid: str
    action: Literal["create", "update", "delete"]
    # Column -> (what OVN has, what it should have).
    columns: dict[str, tuple[Any, Any]] = field(default_factory=dict)
    joins: frozenset[Place] = frozenset()
    leaves: frozenset[Place] = frozenset()


class Northbound:
    def __init__(self, client: Client, inherited: Inheritance | None = None) -> None:
        self._inherited = inherited or Inheritance()
        self._kept_places = lru_cache(maxsize=256)(self._exchange_places)
        self.owned: dict[Owner, dict[str, str]] = {}  # each owner's rows: UUID -> table
        # Told of every change, Kaon's own too.
        self.listeners: list[Callable[[Change], None]] = []
        # The rows that changed since the last look, each with the owner that it had before.
        self._touched: dict[str, Owner | None] = {}
        self._owner_of: dict[str, Owner] = {}
        self._places: dict[str, frozenset[Place]] = {}
        self._members: dict[Place, set[str]] = {}
        watched = {
            table: (*columns, *MEMBER_COLUMNS.get(table, ()), "external_ids")
            for table, columns in COLUMNS.items()
        }
        watched["NB_Global"] = "external_ids", "options", "nb_cfg"
        self._types = replica.column_types(client, watched, optional=NEWER_COLUMNS)
        kept = {
            table: {n: t for n, t in types.items() if n not in MEMBER_COLUMNS.get(table, ())}
            for table, types in self._types.items()
        }
        self._blank = {table: {n: t.empty() for n, t in kept[table].items()} for table in kept}
        self.tables = {table: PackedRows(types) for table, types in kept.items()}
        replica.follow(client, self._types, self.tables, self._on_change, unkept=MEMBER_COLUMNS)
        self._touched = {}

    @property
    def is_disturbed(self) -> bool:
        return bool(self._touched)

    def disturbed(self) -> tuple[set[Owner], set[str]]:
        """The owners and the UUIDs of the rows that others have changed since the last call."""
        touched, self._touched = self._touched, {}
        owners = {*touched.values(), *map(self._owner_of.get, touched)}
        return {owner for owner in owners if owner}, set(touched)

    def owner_of(self, uuid: str) -> Owner | None:
        return self._owner_of.get(uuid)

    def expect(self, written: list[Difference]) -> None:
        """These changes were Kaon's own."""
        for difference in written:
            self._touched.pop(difference.uuid, None)

    def differences(self, desired: Mapping[Owner, list[NbRow]]) -> list[Difference]:
        wanted = {row.uuid: (owner, row) for owner, rows in desired.items() for row in rows}
        if kept := self._inherited.kept:
            wanted = {kept.get(u, u): (o, self._exchange(row)) for u, (o, row) in wanted.items()}
        surplus = [
            Difference(owner, table, uuid, "delete", leaves=self._places.get(uuid, _NOWHERE))
            for owner in desired
            for uuid, table in self.owned.get(owner, {}).items()
            if uuid not in wanted
        ]
        compared = (self._compare(owner, uuid, row) for uuid, (owner, row) in wanted.items())
        return surplus + [d for d in compared if d and (d.columns or d.joins or d.leaves)]

    def operations(self, differences: list[Difference]) -> list[Operation]:
        operations = [operation for d in differences for operation in self._write(d)]
        moves: dict[tuple[Place, str], list[Any]] = defaultdict(list)
        for difference in differences:
            for verb, places in ("delete", difference.leaves), ("insert", difference.joins):
                for place in places:
                    moves[place, verb].append(["uuid", difference.uuid])
        return operations + [
            on_row(
                place.table, place.uuid, "mutate", mutations=[[place.column, verb, ["set", uuids]]]
            )
            for (place, verb), uuids in moves.items()
        ]

    def _exchange(self, row: NbRow) -> NbRow:
        """The same row, referring to the UUIDs that Neutron gave."""
        references = {
            name: self._inherited.exchanged(row.columns[name])
            for name, kind in self._types[row.table].items()
            if kind.atom == "uuid" and name in row.columns
        }
        return NbRow(row.table, row.key, row.columns | references, self._kept_places(row.places))

    def _exchange_places(self, places: frozenset[Place]) -> frozenset[Place]:
        return frozenset(p._replace(uuid=self._inherited.exchanged(p.uuid)) for p in places)

    def _compare(self, owner: Owner, uuid: str, row: NbRow) -> Difference | None:
        actual = self.tables[row.table].get(uuid)
        places = self._places.get(uuid, _NOWHERE)
        labels = {**row.columns.get("external_ids", {}), OWNER_KEY: str(owner)}
        if config := row.columns.get("other_config"):
            labels[CONFIG_KEY] = " ".join(sorted(config))
        given = row.columns | {"external_ids": labels}
        for table, name in NEWER_COLUMNS:
            if table == row.table and name not in self._types[table]:
                given.pop(name, None)
        if actual is None:
            columns = {name: (None, value) for name, value in given.items()}
        else:
            wanted = self._blank[row.table] | given
            if row.table == "Logical_Switch":
                is_neutrons = (
                    OWNER_KEY not in actual["external_ids"] and uuid in self._inherited.owners
                )
                listed = actual["external_ids"].get(CONFIG_KEY, "")
                formerly = (SWITCH_CONFIG if is_neutrons else listed).split()
                others = {k: v for k, v in actual["other_config"].items() if k not in formerly}
                wanted["other_config"] = others | wanted["other_config"]
            if wanted == actual and places == row.places:
                return None
            columns = {name: (actual[name], v) for name, v in wanted.items() if actual[name] != v}
        # Somebody else's group may list the row too.
        leaves = frozenset(place for place in places - row.places if place.uuid in self._owner_of)
        action: Literal["create", "update"] = "create" if actual is None else "update"
        return Difference(owner, row.table, uuid, action, columns, row.places - places, leaves)

    def _write(self, difference: Difference) -> Iterator[Operation]:
        table, uuid = difference.table, difference.uuid
        if difference.action == "delete":
            yield on_row(table, uuid, "delete")
            return
        replaced, mutations = {}, []
        for name, (actual, wanted) in difference.columns.items():
            encode = self._types[table][name].encode
            if isinstance(actual, set) and len(actual) > _SMALL_SET:
                mutations.append([name, "delete", encode(actual - wanted)])
                mutations.append([name, "insert", encode(wanted - actual)])
            else:
                replaced[name] = encode(wanted)
        if difference.action == "create":
            yield {"op": "insert", "table": table, "uuid": uuid, "row": replaced}
        elif replaced:
            yield on_row(table, uuid, "update", row=replaced)
        if mutations:
            yield on_row(table, uuid, "mutate", mutations=mutations)

    def _on_change(self, change: Change) -> None:
        for listener in self.listeners:
            listener(change)
        for column in MEMBER_COLUMNS.get(change.table, ()):
            place = Place(change.table, change.uuid, column)
            moved = self._members.get(place) if change.deleted else change.diff.get(column)
            if moved:
                self._move(place, set(moved))
        if change.table in COLUMNS and change.diff.keys() - MEMBER_COLUMNS.get(change.table, ()):
            self._touched.setdefault(change.uuid, self._owner_of.get(change.uuid))
            self._index(change)

    def _move(self, place: Place, moved: set[str]) -> None:
        """Each of these rows has come or gone."""
        members = self._members.setdefault(place, set())
        members ^= moved
        if not members:
            del self._members[place]
        toggled = cache(frozenset([place]).symmetric_difference)  # so that rows share their sets
        for member in moved:
            self._touched.setdefault(member, self._owner_of.get(member))
            if places := toggled(self._places.pop(member, _NOWHERE)):
                self._places[member] = places

    def _index(self, change: Change) -> None:
        if former := self._owner_of.pop(change.uuid, None):
            del self.owned[former][change.uuid]
            if not self.owned[former]:
                del self.owned[former]
        mark = change.row["external_ids"].get(OWNER_KEY) or self._inherited.owners.get(change.uuid)
        if mark and not change.deleted:
            kind, _, object_id = mark.partition(" ")
            self._owner_of[change.uuid] = owner = Owner(sys.intern(kind), object_id)
            self.owned.setdefault(owner, {})[change.uuid] = sys.intern(change.table)


def on_row(table: str, uuid: str, verb: str, **more: Any) -> Operation:
    return {"op": verb, "table": table, "where": [["_uuid", "==", ["uuid", uuid]]], **more}
