"""Brings the northbound rows of some objects, or of all, in line with the store."""

from collections.abc import Callable, Collection, Iterator
from functools import partial

import structlog

from kaon.errors import KaonError
from kaon.ovn import desired
from kaon.ovn.compile.security import DROP_GROUP
from kaon.ovn.northbound import Difference, Northbound
from kaon.ovn.rows import NbRow, Owner
from kaon.ovsdb.client import Operation, Refused
from kaon.settings import Settings
from kaon.store.database import Database

log = structlog.get_logger()


# Objects in one transaction. It bounds memory, and how long OVN's database is busy at a time.
BATCH = 1000


class Reconciler:
    """`breathe` is called between batches: a server drops a client that is silent for long."""

    def __init__(
        self,
        database: Database,
        settings: Settings,
        northbound: Northbound,
        breathe: Callable[[], None] = lambda: None,
    ) -> None:
        self._breathe = breathe
        self._database = database
        self._settings = settings
        self._northbound = northbound
        self.refused: set[Owner] = set()

    def everything(self) -> set[Owner]:
        """What is stored, and what OVN still has rows for."""
        return self._database.read(desired.everything) | self._northbound.owned.keys()

    def differences(self, owners: Collection[Owner]) -> Iterator[Difference]:
        for batch in self._compiled(owners):
            yield from self._northbound.differences(batch)

    def write(
        self, owners: Collection[Owner], transact: Callable[[list[Operation]], object]
    ) -> None:
        """Afterwards, `refused` holds the objects that OVN would not take."""
        causes: dict[Owner, str] = {}
        for batch in self._compiled(owners):
            causes |= self._write(batch, transact)
        for owner in causes.keys() - self.refused:
            log.error("OVN refused an object", object=str(owner), cause=causes[owner])
        self.refused = self.refused.difference(owners) | causes.keys()

    def _compiled(self, owners: Collection[Owner]) -> Iterator[dict[Owner, list[NbRow]]]:
        ordered = desired.in_order(owners)
        for start in range(0, len(ordered), BATCH):
            self._breathe()
            batch = ordered[start : start + BATCH]
            yield self._database.read(
                partial(desired.rows_of, owners=batch, settings=self._settings)
            )

    def _write(
        self, batch: dict[Owner, list[NbRow]], transact: Callable[[list[Operation]], object]
    ) -> dict[Owner, str]:
        """Returns each object that was refused, with the cause."""
        differences = self._northbound.differences(batch)
        try:
            if differences:
                transact(self._northbound.operations(differences))
                self._northbound.expect(differences)
            return {}
        except Refused as refusal:
            suspects = desired.in_order({difference.owner for difference in differences})
            if suspects == [desired.CLOUD]:  # without it, no port would be filtered
                raise KaonError(
                    f"OVN refused the port group {DROP_GROUP}: {refusal} If Neutron left it there,"
                    " give Kaon an empty northbound database."
                ) from None
            if len(suspects) == 1:
                return {suspects[0]: str(refusal)}
        # Halve until the object at fault is alone, so that it holds no other back.
        halves = suspects[: len(suspects) // 2], suspects[len(suspects) // 2 :]
        first, second = ({owner: batch[owner] for owner in half} for half in halves)
        return self._write(first, transact) | self._write(second, transact)
