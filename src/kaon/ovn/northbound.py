"""The northbound database as it is, how it differs from what should be, and the writes between."""

from collections import defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any, Literal

from kaon.ovn.rows import COLUMNS, MEMBER_COLUMNS, OWNER_KEY, NbRow, Owner, Place
from kaon.ovsdb.client import Client, Operation
from kaon.ovsdb.replica import Change, Replica

DATABASE = "OVN_Northbound"

# A larger set is changed member by member.
_SMALL_SET = 16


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
    def __init__(self, client: Client) -> None:
        self.owned: dict[Owner, dict[str, str]] = {}  # each owner's rows: UUID -> table
        # The rows that changed since the last look, each with the owner that it had before.
        self._touched: dict[str, Owner | None] = {}
        self._owner_of: dict[str, Owner] = {}
        self._places: dict[str, frozenset[Place]] = {}
        watched = {
            table: (*columns, *MEMBER_COLUMNS.get(table, ()), "external_ids")
            for table, columns in COLUMNS.items()
        }
        self.replica = Replica(
            client, watched | {"NB_Global": ("external_ids", "options")}, self._on_change
        )

    def disturbed(self) -> set[Owner]:
        """The owners whose rows somebody else has changed since the last call."""
        owners = {*self._touched.values(), *map(self._owner_of.get, self._touched)}
        self._touched.clear()
        return {owner for owner in owners if owner}

    def expect(self, written: list[Difference]) -> None:
        """These changes were Kaon's own."""
        for difference in written:
            self._touched.pop(difference.uuid, None)

    def differences(self, desired: Mapping[Owner, list[NbRow]]) -> list[Difference]:
        wanted = {row.uuid: (owner, row) for owner, rows in desired.items() for row in rows}
        surplus = [
            Difference(owner, table, uuid, "delete", leaves=self._places.get(uuid, frozenset()))
            for owner in desired
            for uuid, table in self.owned.get(owner, {}).items()
            if uuid not in wanted
        ]
        compared = (self._compare(owner, uuid, row) for uuid, (owner, row) in wanted.items())
        return surplus + [d for d in compared if d.columns or d.joins or d.leaves]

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

    def _compare(self, owner: Owner, uuid: str, row: NbRow) -> Difference:
        actual = self.replica.tables[row.table].get(uuid)
        types = self.replica.types[row.table]
        labels = {**row.columns.get("external_ids", {}), OWNER_KEY: str(owner)}
        wanted = row.columns | {"external_ids": labels}
        if actual is None:
            columns = {name: (None, value) for name, value in wanted.items()}
        else:
            wanted = {name: types[name].empty() for name in COLUMNS[row.table]} | wanted
            columns = {name: (actual[name], v) for name, v in wanted.items() if actual[name] != v}
        places = self._places.get(uuid, frozenset())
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
            encode = self.replica.types[table][name].encode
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
        for column in MEMBER_COLUMNS.get(change.table, ()):
            place = {Place(change.table, change.uuid, column)}
            for member in change.diff.get(column, ()):
                self._touched.setdefault(member, self._owner_of.get(member))
                if places := self._places.pop(member, frozenset()) ^ place:
                    self._places[member] = places
        if change.table in COLUMNS and change.diff.keys() - MEMBER_COLUMNS.get(change.table, ()):
            self._touched.setdefault(change.uuid, self._owner_of.get(change.uuid))
            self._index(change)

    def _index(self, change: Change) -> None:
        if former := self._owner_of.pop(change.uuid, None):
            del self.owned[former][change.uuid]
            if not self.owned[former]:
                del self.owned[former]
        if not change.deleted and (mark := change.row["external_ids"].get(OWNER_KEY)):
            kind, _, object_id = mark.partition(" ")
            self._owner_of[change.uuid] = owner = Owner(kind, object_id)
            self.owned.setdefault(owner, {})[change.uuid] = change.table


def on_row(table: str, uuid: str, verb: str, **more: Any) -> Operation:
    return {"op": verb, "table": table, "where": [["_uuid", "==", ["uuid", uuid]]], **more}
