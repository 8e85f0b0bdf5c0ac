"""Brings the northbound rows of some objects, or of all, in line with the store."""

from collections.abc import Callable, Collection, Iterator
from functools import partial

import structlog

from kaon.ovn import desired
from kaon.ovn.northbound import Difference, Northbound
from kaon.ovn.rows import NbRow, Owner
from kaon.ovsdb.client import Operation, Refused
from kaon.settings import Settings
from kaon.store.database import Database

log = structlog.get_logger()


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
