"""Brings the northbound rows of some objects, or of all, in line with the store."""

from collections.abc import Callable, Collection, Iterable, Iterator, Set
from functools import partial

import structlog

from kaon.errors import KaonError
from kaon.ovn import dependencies, desired, drop_group, idle_groups, pacing
from kaon.ovn.compile.logs import METER_UUID
from kaon.ovn.compile.security import DROP_GROUP
from kaon.ovn.northbound import Difference, Northbound
from kaon.ovn.rows import NbRow, Owner
from kaon.ovsdb.client import Operation, Refused
from kaon.settings import Settings
from kaon.store.database import Database
from kaon.store.transaction import Transaction

log = structlog.get_logger()

# Objects in one transaction. It bounds memory, and how long OVN's database is busy at a time.
BATCH = 1000
NOT_KEPT = "OVN does not keep its rows. A row that they belong in may have been refused."

Transact = Callable[[list[Operation]], object]


class Reconciler:
    """`breathe` is called between batches, to take in what has arrived."""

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
        self.names = pacing.Names(northbound)
        # The objects that OVN would not take, each with the cause.
        self.refused: dict[Owner, str] = {}
        # Those that still differed after their write, as another changed OVN at that moment.
        self.unsettled: set[Owner] = set()

    def everything(self) -> list[Owner]:
        """What is stored, and what OVN still has rows for, in order."""
        stored = self._database.read(desired.everything)
        gone = self._northbound.owned.keys() - stored
        return desired.in_order([*stored, *gone]) if gone else stored

    def differences(self, owners: Collection[Owner]) -> Iterator[Difference]:
        for some in self._batches(owners):
            rows = self._database.read(partial(self._rows_of, owners=some))
            yield from self._northbound.differences(rows)

    def write(self, owners: Collection[Owner], transact: Transact) -> set[str]:
        """Returns the UUIDs of the rows that it put right."""
        written: set[str] = set()
        for some in self._batches(owners):
            written |= self.write_together(some, transact)
        return written

    def mend(self, owners: Collection[Owner], transact: Transact) -> None:
        """Like `write`, where few differ: what their rows need is looked up only for those."""
        self.write({difference.owner for difference in self.differences(owners)}, transact)

    def write_together(self, owners: list[Owner], transact: Transact) -> set[str]:
        """Like `write`, in one transaction unless OVN refuses it."""
        batch = self._database.read(partial(self._rows_with_needed, owners=owners))
        return self._settle(owners, batch, self._northbound.differences(batch), transact)

    def write_ahead(self, owners: list[Owner], transact: Transact, barred: Set[str]) -> bool:
        """Before the first full pass: all of them or, with False, none.

        OVN may lack rows that theirs need, or they may change one of the `barred` tables.
        """
        self._northbound.read_early(drop_group.TELLING)
        batch = self._database.read(partial(self._rows_with_needed, owners=owners))
        if not self._northbound.has_all_needed(batch):
            return False
        found = self._northbound.differences(batch)
        if any(difference.table in barred for difference in found):
            return False
        self._settle(owners, batch, found, transact)
        return True

    def _settle(
        self,
        owners: list[Owner],
        batch: dict[Owner, list[NbRow]],
        found: list[Difference],
        transact: Transact,
    ) -> set[str]:
        causes: dict[Owner, str] = {}
        left: list[Difference] = []
        if differences := self.names.hold_back(found):
            causes = self._write(batch, differences, transact)
            # A mutation of a row that is not there does nothing, and is no error.
            left = self._due(_part(batch, {d.owner for d in differences}))
        # A name's row may seem disturbed only because its switch went while it waited.
        mended = {d.uuid for d in differences if not self.names.has_waited(d)}
        self.names.note_written(batch.keys() - {difference.owner for difference in left})
        self._note(batch.keys() | owners, {difference.owner for difference in left}, causes)
        return mended - {d.uuid for d in left}

    def _due(self, batch: dict[Owner, list[NbRow]]) -> list[Difference]:
        return self.names.hold_back(self._northbound.differences(batch))

    def _note(self, tried: Set[Owner], differing: set[Owner], causes: dict[Owner, str]) -> None:
        again = (o for o in differing if o in self.unsettled or o in self.refused)
        causes = dict.fromkeys(again, NOT_KEPT) | causes
        for owner in causes.keys() - self.refused.keys():
            log.error("OVN refused an object", object=str(owner), cause=causes[owner])
        for owner in tried & self.refused.keys():
            del self.refused[owner]
        self.refused |= causes
        self.unsettled -= tried
        self.unsettled |= differing - causes.keys()

    def _batches(self, owners: Collection[Owner]) -> Iterator[list[Owner]]:
        ordered = desired.in_order(owners)
        for start in range(0, len(ordered), BATCH):
            self._breathe()
            yield ordered[start : start + BATCH]

    def _rows_with_needed(self, tx: Transaction, owners: list[Owner]) -> dict[Owner, list[NbRow]]:
        """From one snapshot and for one write, so that no port is ahead of its switch or group."""
        needed = dependencies.with_needed(tx, owners)
        needed |= idle_groups.woken_by(tx, needed, self._northbound.owned)
        batch = self._rows_of(tx, needed)
        if desired.CLOUD not in self._northbound.owned or self._may_end_a_log(batch):
            batch = self._rows_of(tx, [desired.CLOUD]) | batch
        return batch

    def _may_end_a_log(self, batch: dict[Owner, list[NbRow]]) -> bool:
        """A log goes with its port or its group, and then leaves no mark of its own."""
        return METER_UUID in self._northbound.tables["Meter"] and any(
            not rows and owner.kind in ("port", "security_group") for owner, rows in batch.items()
        )

    def _rows_of(self, tx: Transaction, owners: Collection[Owner]) -> dict[Owner, list[NbRow]]:
        idle = idle_groups.among_these(tx, owners, self._northbound.owned)
        needed = [owner for owner in owners if owner not in idle]
        if desired.CLOUD in owners and desired.DROP_PARTS in self._northbound.owned:
            needed.append(desired.DROP_PARTS)  # a log of drops changes both, and marks only one
        context = desired.Context(self._settings, drop_group.is_in_parts(self._northbound))
        return desired.rows_of(tx, needed, context)

    def _write(
        self, batch: dict[Owner, list[NbRow]], differences: list[Difference], transact: Transact
    ) -> dict[Owner, str]:
        """Returns each object that was refused, with the cause."""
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
                    " take that cloud over with `kaon adopt`, or give Kaon an empty northbound"
                    " database."
                ) from None
            if len(suspects) == 1:
                return {suspects[0]: str(refusal)}
        # Halve until the object at fault is alone, so that it holds no other back.
        halves = suspects[: len(suspects) // 2], suspects[len(suspects) // 2 :]
        causes: dict[Owner, str] = {}
        for half in (_part(batch, owners) for owners in halves):
            causes |= self._write(half, self._due(half), transact)
        return causes


def _part(batch: dict[Owner, list[NbRow]], owners: Iterable[Owner]) -> dict[Owner, list[NbRow]]:
    return {owner: batch[owner] for owner in owners}
