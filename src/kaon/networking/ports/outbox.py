"""Takes events out of Nova's queue: each at least once, and each port's in their order.

`due_at` is both the claim and the back-off. A sender claims a batch by moving it past the time that
sending can take, so other servers leave it alone, and take it over if that sender dies. While any
event of a port is not due, none of that port's is taken.
"""

import random
import time
from collections.abc import Collection

from sqlalchemy import bindparam, delete, func, select, update

from kaon.networking.ports.events import nova_events
from kaon.store.schema import among
from kaon.store.transaction import Row, Transaction

BATCH = 100
# Twice the time that Nova waits for a port by default.
LIFETIME_SECONDS = 600
MAX_QUEUED = 50_000
MAX_PAUSE_SECONDS = 16

_other = nova_events.alias()
_HELD_UP = select(_other.c.port_id).where(_other.c.due_at > bindparam("now"))
_DUE = (
    select(nova_events)
    .where(nova_events.c.port_id.not_in(_HELD_UP))
    .order_by(nova_events.c.id)
    .limit(BATCH)
)
_CLAIM = (
    update(nova_events)
    .where(among(nova_events.c.id, "ids"))
    .values(due_at=bindparam("until"), attempts=nova_events.c.attempts + 1)
)
# Not if the claim has lapsed and another server has made its own.
_POSTPONE = (
    update(nova_events)
    .where(nova_events.c.id == bindparam("event"), nova_events.c.attempts == bindparam("tried"))
    .values(due_at=bindparam("until"))
)
_EXPIRE = delete(nova_events).where(
    (nova_events.c.queued_at < bindparam("before"))
    | (nova_events.c.id <= select(func.max(_other.c.id) - MAX_QUEUED).scalar_subquery())
)
_LOCK = "nova_events"


def due(tx: Transaction) -> list[Row]:
    return tx.all(_DUE, now=int(time.time()))


def discard(tx: Transaction, names: Collection[str]) -> None:
    tx.lock_name(_LOCK)
    tx.delete_among(nova_events, "name", names)


def expire(tx: Transaction) -> int:
    """Drop what is too old, and the oldest of too many. Returns how many that were."""
    tx.lock_name(_LOCK)
    return tx.run(_EXPIRE, before=int(time.time()) - LIFETIME_SECONDS)


def claim(tx: Transaction, seconds: int) -> list[Row]:
    tx.lock_name(_LOCK)
    batch = due(tx)
    tx.run(_CLAIM, ids=[event["id"] for event in batch], until=int(time.time()) + seconds)
    return [event | {"attempts": event["attempts"] + 1} for event in batch]


def settle(tx: Transaction, batch: list[Row], again: list[Row]) -> None:
    """The batch is done with, except for `again`."""
    tx.lock_name(_LOCK)
    tx.delete_among(nova_events, "id", {e["id"] for e in batch} - {e["id"] for e in again})
    now = int(time.time())
    tx.run_each(
        _POSTPONE,
        ({"event": e["id"], "tried": e["attempts"], "until": now + _pause(e)} for e in again),
    )


def _pause(event: Row) -> int:
    """Random, so that a batch which one event spoils falls apart."""
    return random.randint(1, min(2 ** (event["attempts"] - 1), MAX_PAUSE_SECONDS))
