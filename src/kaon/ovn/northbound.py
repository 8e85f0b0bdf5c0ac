"""The northbound database as it is, how it differs from what should be, and the writes between.

The copy can be used before it is whole. Objects are never compared on partial knowledge: what OVN
has of theirs is then read first, out of turn.
"""

import sys
from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from functools import lru_cache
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
from kaon.ovsdb.gradual import GradualCopy, Search
from kaon.ovsdb.replica import Change, Columns, PackedRows

DATABASE = "OVN_Northbound"

# A larger set is changed member by member.
_SMALL_SET = 16
_NOWHERE: frozenset[Place] = frozenset()
# By UUID.
_Wanted = dict[str, tuple[Owner, NbRow]]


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
    def __init__(
        self, client: Client, inherited: Inheritance | None = None, *, whole: bool = True
    ) -> None:
        """Unless `whole`, only `NB_Global` is read, and `read_rest` is to follow."""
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
        self._lacking = [(t, name) for t, name in NEWER_COLUMNS if name not in self._types[t]]
        self._blank = {table: {n: t.empty() for n, t in kept[table].items()} for table in kept}
        self.tables = {table: PackedRows(types) for table, types in kept.items()}
        self._copy = GradualCopy(
            client, self._types, self.tables, self._on_change, self._on_read, MEMBER_COLUMNS
        )
        # Until the copy is whole: the owners whose rows it has, and the rows whose places it has.
        self._sought: set[Owner] = set()
        self._placed: set[str] = set()
        self._copy.read_table("NB_Global")
        if whole:
            self.read_rest()

    @property
    def is_whole(self) -> bool:
        return not self._copy.unread

    def read_rest(self, breathe: Callable[[], None] = lambda: None) -> None:
        """`breathe` is called between slices, and may compare and write."""
        # Listing the ports is the longest step, which the first changes should not meet.
        for table in sorted(self._copy.unread, key=lambda table: table == "Logical_Switch_Port"):
            self._copy.read_table(table, breathe)
        self._touched, self._sought, self._placed = {}, set(), set()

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

    def has_others_in(self, place: Place) -> bool:
        """Whether it lists a row that is not Kaon's."""
        [kept] = self._kept_places(frozenset([place]))
        if not self.is_whole:
            self._copy.read([(kept.table, kept.uuid)])
            listed = self._types[kept.table][kept.column].target or ""
            self._copy.read((listed, uuid) for uuid in self._members.get(kept, ()))
        return any(uuid not in self._owner_of for uuid in self._members.get(kept, ()))

    def expect(self, written: list[Difference]) -> None:
        """These changes were Kaon's own."""
        for difference in written:
            self._touched.pop(difference.uuid, None)

    def read_early(self, rows: Iterable[tuple[str, str]]) -> None:
        """So that a copy which is not whole knows whether OVN has these, by table and UUID."""
        self._copy.read(rows)

    def has_all_needed(self, desired: Mapping[Owner, list[NbRow]]) -> bool:
        """Whether OVN has each other row that these join or refer to."""
        wanted = self._by_uuid(desired)
        needed = {key for _, row in wanted.values() for key in self._needed(row)}
        self._copy.read(needed)
        return all(uuid in wanted or uuid in self.tables[table] for table, uuid in needed)

    def differences(self, desired: Mapping[Owner, list[NbRow]]) -> list[Difference]:
        wanted = self._by_uuid(desired)
        if not self.is_whole:
            self._read_ahead(desired.keys(), wanted)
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

    def _by_uuid(self, desired: Mapping[Owner, list[NbRow]]) -> _Wanted:
        wanted = {row.uuid: (owner, row) for owner, rows in desired.items() for row in rows}
        if kept := self._inherited.kept:
            return {kept.get(u, u): (o, self._exchange(row)) for u, (o, row) in wanted.items()}
        return wanted

    def _needed(self, row: NbRow) -> Iterator[tuple[str, str]]:
        yield from ((place.table, place.uuid) for place in row.places)
        for name, kind in self._types[row.table].items():
            if kind.target and (value := row.columns.get(name)):
                yield from ((kind.target, u) for u in (value if kind.shape == "set" else [value]))

    def _read_ahead(self, owners: Collection[Owner], wanted: _Wanted) -> None:
        """The rows that they have or should have, and those that list these or should."""
        self._copy.search(
            Search(table, "external_ids", {OWNER_KEY: str(owner)})
            for owner in set(owners) - self._sought
            for table in COLUMNS
        )
        self._sought.update(owners)
        self._copy.read((row.table, uuid) for uuid, (_, row) in wanted.items())
        self._copy.read((p.table, p.uuid) for _, row in wanted.values() for p in row.places)
        present = {u: row.table for u, (_, row) in wanted.items() if u in self.tables[row.table]}
        for owner in owners:
            present |= self.owned.get(owner, {})
        self._copy.search(
            Search(table, column, {uuid})
            for uuid in present.keys() - self._placed
            for table, columns in MEMBER_COLUMNS.items()
            for column in columns
            if self._types[table][column].target == present[uuid]
        )
        self._placed.update(present)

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
        actual = self.tables[row.table].find(uuid)
        places = self._places.get(uuid, _NOWHERE)
        labels = {**row.columns.get("external_ids", {}), OWNER_KEY: str(owner)}
        if config := row.columns.get("other_config"):
            labels[CONFIG_KEY] = " ".join(sorted(config))
        wanted = ({} if actual is None else self._blank[row.table]) | row.columns
        wanted["external_ids"] = labels
        for table, name in self._lacking:
            if table == row.table:
                wanted.pop(name, None)
        if actual is None:
            columns = {name: (None, value) for name, value in wanted.items()}
        else:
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
                for member in moved:
                    self._touched.setdefault(member, self._owner_of.get(member))
                self._move(place, set(moved))
        if change.table in COLUMNS and change.diff.keys() - MEMBER_COLUMNS.get(change.table, ()):
            self._touched.setdefault(change.uuid, self._owner_of.get(change.uuid))
            self._forget_owner(change.uuid)
            if not change.deleted:
                self._note_owner(change.table, change.uuid, change.row)

    def _on_read(self, table: str, uuid: str, row: Columns, members: Columns) -> None:
        for column, uuids in members.items():
            if uuids:
                self._move(Place(table, uuid, column), uuids)
        if table in COLUMNS:
            self._note_owner(table, uuid, row)

    def _move(self, place: Place, moved: set[str]) -> None:
        """Each of these rows has come or gone."""
        members = self._members.setdefault(place, set())
        members ^= moved
        if not members:
            del self._members[place]
        toggled: dict[frozenset[Place], frozenset[Place]] = {}  # so that rows share their sets
        for member in moved:
            before = self._places.get(member, _NOWHERE)
            if (places := toggled.get(before)) is None:
                places = toggled[before] = before ^ {place}
            if places:
                self._places[member] = places
            else:
                del self._places[member]

    def _forget_owner(self, uuid: str) -> None:
        if former := self._owner_of.pop(uuid, None):
            del self.owned[former][uuid]
            if not self.owned[former]:
                del self.owned[former]

    def _note_owner(self, table: str, uuid: str, row: Columns) -> None:
        if mark := row["external_ids"].get(OWNER_KEY) or self._inherited.owners.get(uuid):
            kind, _, object_id = mark.partition(" ")
            self._owner_of[uuid] = owner = Owner(sys.intern(kind), object_id)
            self.owned.setdefault(owner, {})[uuid] = sys.intern(table)


def on_row(table: str, uuid: str, verb: str, **more: Any) -> Operation:
    return {"op": verb, "table": table, "where": [["_uuid", "==", ["uuid", uuid]]], **more}
