"""Brings the northbound rows of some objects, or of all, in line with the store."""

from collections.abc import Callable, Collection, Iterator
from functools import partial

import structlog

from kaon.errors import Conflict
from kaon.ovn import desired
from kaon.ovn.northbound import Difference, Northbound
from kaon.ovn.rows import NbRow, Owner
from kaon.ovsdb.client import Operation, Refused
from kaon.settings import Settings
from kaon.store import facts
from kaon.store.database import Database

log = structlog.get_logger()

CLOUD_KEY = "kaon:cloud"

# Objects in one transaction. It bounds memory, and how long OVN's database is busy at a time.
BATCH = 1000


class Reconciler:
    def __init__(self, database: Database, settings: Settings, northbound: Northbound) -> None:
        self._database = database
        self._settings = settings
        self._northbound = northbound

    def everything(self) -> set[Owner]:
        """What is stored, and what OVN still has rows for."""
        return self._database.read(desired.everything) | self._northbound.owned.keys()

    def differences(self, owners: Collection[Owner]) -> Iterator[Difference]:
        for batch in self._compiled(owners):
            yield from self._northbound.differences(batch)

    def write(
        self, owners: Collection[Owner], transact: Callable[[list[Operation]], object]
    ) -> None:
        for batch in self._compiled(owners):
            self._write(batch, transact)

    def claim(self) -> list[Operation]:
        """The writes that mark this OVN as this database's, unless it is busy with another's."""
        cloud_id = self._database.read(facts.cloud_id)
        rows = list(self._northbound.replica.tables["NB_Global"].values())
        claimed_by = rows[0]["external_ids"].get(CLOUD_KEY) if rows else None
        if claimed_by == cloud_id:
            return []
        if claimed_by and any(owner.kind == "network" for owner in self._northbound.owned):
            raise Conflict(
                "OVN holds the networks of another Kaon database, and this one would delete them."
                " Start Kaon on that database or, to give them up, run"
                f" `ovn-nbctl remove NB_Global . external_ids {CLOUD_KEY}`.",
                "OvnInUse",
            )
        mutations = [
            ["external_ids", "delete", ["set", [CLOUD_KEY]]],
            ["external_ids", "insert", ["map", [[CLOUD_KEY, cloud_id]]]],
        ]
        mark: Operation = {
            "op": "mutate",
            "table": "NB_Global",
            "where": [],
            "mutations": mutations,
        }
        return [mark] if rows else [{"op": "insert", "table": "NB_Global", "row": {}}, mark]

    def _compiled(self, owners: Collection[Owner]) -> Iterator[dict[Owner, list[NbRow]]]:
        ordered = desired.in_order(owners)
        for start in range(0, len(ordered), BATCH):
            batch = ordered[start : start + BATCH]
            yield self._database.read(
                partial(desired.rows_of, owners=batch, settings=self._settings)
            )

    def _write(
        self, batch: dict[Owner, list[NbRow]], transact: Callable[[list[Operation]], object]
    ) -> None:
        differences = self._northbound.differences(batch)
        if not differences:
            return
        try:
            transact(self._northbound.operations(differences))
            self._northbound.expect(differences)
        except Refused as refusal:
            # Halve until the object at fault is alone, so that it holds no other back.
            suspects = desired.in_order({difference.owner for difference in differences})
            if len(suspects) == 1:
                log.error("OVN refused an object", object=str(suspects[0]), cause=str(refusal))
                return
            for half in suspects[: len(suspects) // 2], suspects[len(suspects) // 2 :]:
                self._write({owner: batch[owner] for owner in half}, transact)
