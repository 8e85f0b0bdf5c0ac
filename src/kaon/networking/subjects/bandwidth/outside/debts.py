"""What is to be given back to an outside Placement, kept in SQL until it has been.

A debt says that a consumer may hold up to so much more than it should. It is written

- before a request takes anything, and deleted by the transaction that commits the claim. So what a
  failed request or a killed server took is given back;
- by the transaction that drops a claim. So a port can be deleted while Placement is down.

To settle one never takes a consumer below what its ports claim. That makes it safe to settle twice,
and to settle a write that may not have landed.
"""

from collections import Counter
from collections.abc import Collection, Mapping
from functools import partial

import structlog
from sqlalchemy import bindparam, delete, select, update

from kaon.errors import BadRequest, Conflict, Unavailable
from kaon.networking.model.ledger import Amounts, amounts_of, nested
from kaon.networking.model.outside_placement import DEBTS, Debt
from kaon.networking.model.ports import PORTS
from kaon.networking.subjects.bandwidth.allocations import claimed_by
from kaon.networking.subjects.bandwidth.outside.client import ABSENT, Client, until_current
from kaon.placement.allocations import entries
from kaon.placement.ledger import Consumer
from kaon.store.database import Database
from kaon.store.schema import Now, among
from kaon.store.transaction import Transaction

log = structlog.get_logger()

# After this long, whoever was working on a debt is taken to have died.
LEASE_SECONDS = 90
# How long an unanswered write to a new consumer is watched for, in case it lands late.
DOUBT_SECONDS = 600
MAX_PAUSE_SECONDS = 15

_NOW = select(Now())
_DUE = select(DEBTS.sql).where(DEBTS.c.due_at <= Now()).order_by(DEBTS.c.due_at).limit(1)
_NAMED = among(DEBTS.c.id, "ids")
_HONOUR = delete(DEBTS.sql).where(_NAMED, DEBTS.c.is_pending)
_ABANDON = (
    update(DEBTS.sql).where(_NAMED, DEBTS.c.is_pending).values(is_pending=False, due_at=Now() + 1)
)
_CERTAIN = update(DEBTS.sql).where(_NAMED).values(doubted_generation=bindparam("none"))


def owe(
    tx: Transaction, amounts: Amounts, about_to_write: Mapping[str, Consumer] | None = None
) -> list[str]:
    """One debt for each consumer. Gives their IDs. The request has the first try at them."""
    now = tx.scalar(_NOW)
    debts = [
        Debt(
            consumer_id=key,
            allocations=allocations,
            is_pending=bool(about_to_write),
            doubted_generation=about_to_write[key].generation if about_to_write else None,
            made_at=now,
            due_at=now + (LEASE_SECONDS if about_to_write else 1),
        )
        for key, allocations in nested(amounts).items()
    ]
    DEBTS.insert(tx, debts)
    return [debt.id for debt in debts]


def cancel(tx: Transaction, debt_ids: Collection[str]) -> None:
    """Nothing is owed: Placement refused the write, or has been paid."""
    DEBTS.delete_among(tx, "id", debt_ids)


def honour(tx: Transaction, debt_ids: Collection[str]) -> None:
    """What was taken is claimed by this transaction."""
    if debt_ids and tx.run(_HONOUR, ids=debt_ids) != len(debt_ids):
        raise Unavailable("The request took so long that its allocation has lapsed. Try again.")


def abandon(tx: Transaction, debt_ids: Collection[str], *, landed: bool) -> None:
    """No transaction will claim what was taken, or may have been."""
    tx.run(_ABANDON, ids=debt_ids)
    if landed:
        tx.run(_CERTAIN, ids=debt_ids, none=None)


class Settler:
    def __init__(self, database: Database, client: Client) -> None:
        self._database, self._client = database, client

    def settle(self, debt_id: str) -> None:
        """The first try, by the request that made the debt. What is not paid stays for `step`."""
        debt = self._database.read(lambda tx: DEBTS.get(tx, id=debt_id))
        if debt and not debt.attempts:
            self._try(debt)

    def step(self) -> bool:
        """The chore."""
        if not (due := self._database.read(lambda tx: DEBTS.all(tx, _DUE))):
            return False
        [debt] = due
        try:
            self._try(debt)
        except (BadRequest, Conflict) as refusal:  # the other debts need not wait for this one
            log.warning(
                "Placement refuses to take an allocation back.",
                consumer=debt.consumer_id,
                cause=str(refusal),
            )
        return True

    def _try(self, debt: Debt) -> None:
        """Whoever counts the attempt has the debt to themselves until it is due again."""
        key, attempts = debt.id, debt.attempts

        def postpone(tx: Transaction, seconds: float, if_attempts: int) -> int:
            due_at = tx.scalar(_NOW) + seconds
            changes = {"is_pending": False, "attempts": attempts + 1, "due_at": due_at}
            return tx.update(DEBTS.sql, changes, id=key, attempts=if_attempts)

        if not self._database.write(lambda tx: postpone(tx, LEASE_SECONDS, attempts)):
            return
        pause, is_paid = min(0.1 * 2 ** min(attempts, 10), MAX_PAUSE_SECONDS), False
        try:
            is_paid = until_current(partial(self._pay, debt))
        finally:
            self._database.write(
                lambda tx: cancel(tx, [key]) if is_paid else postpone(tx, pause, attempts + 1)
            )

    def _pay(self, debt: Debt) -> bool:
        # Placement first: whatever a request has taken by then is in the database by now.
        consumer = self._client.consumer(debt.consumer_id)
        held = amounts_of([consumer])
        if consumer.generation == debt.doubted_generation:  # it has not landed, but still can
            if consumer.generation != ABSENT:
                self._client.allocate([consumer], held)  # a new generation shuts it out
                return True
            now: float = self._database.read(lambda tx: tx.scalar(_NOW))
            return now > debt.made_at + DOUBT_SECONDS
        claimed = self._database.read(lambda tx: _claimed(tx, consumer.id))
        if claimed is None:
            return False
        owed = Counter({(consumer.id, key, name): n for key, name, n in entries(debt.allocations)})
        if surplus := owed & (held - claimed):
            self._client.allocate([consumer], held - surplus)
        return True


def _claimed(tx: Transaction, consumer_id: str) -> Amounts | None:
    """What the consumer's ports claim; None while a request may be about to claim more."""
    if DEBTS.get(tx, consumer_id=consumer_id, is_pending=True):
        return None
    found = PORTS.find(tx, id=consumer_id) + PORTS.find(tx, device_id=consumer_id)
    return claimed_by({port.id: port for port in found}.values())
