"""The notifications that wait for the broker: each goes at least once, and each object's in order.

A request queues its own last, while it holds its objects' locks, so the IDs of one object's
notifications rise as its changes commit. They leave by ID, one batch at a time in the whole cloud.
A sender claims that right for as long as a batch can take, and loses it if it dies.
"""

import time
from collections.abc import Collection, Iterable
from dataclasses import dataclass

from sqlalchemy import Integer, bindparam, delete, func, select

from kaon.networking.model.notifications import NOTIFICATIONS, Notification
from kaon.store import facts
from kaon.store.transaction import Transaction

# A longer wait than this is worth an operator's look.
LAG_SECONDS = 60
CLAIM_SECONDS = 30
# A batch ends with the message that takes it past this.
BATCH_BYTES = 1024 * 1024

_LOCK = "notifications"
_CLAIMED_UNTIL, _TROUBLE = "notifications_claimed_until", "notifications_trouble"
_DROPPED, _DROPPED_AT = "notifications_dropped", "notifications_dropped_at"

_row, _other = NOTIFICATIONS.c, NOTIFICATIONS.sql.alias().c
_LAST_ID = select(func.max(_other.id)).scalar_subquery()
# To count the rows would read them all, at each look of a balancer during an outage.
_SPAN = select(_LAST_ID - _row.id + 1, _row.queued_at).order_by(_row.id).limit(1)
_SIZES = (
    select(_row.id, func.length(_row.message))
    .order_by(_row.id)
    .limit(bindparam("count", type_=Integer))
)
_TRIM = delete(NOTIFICATIONS.sql).where(_row.id <= _LAST_ID - bindparam("kept", type_=Integer))


@dataclass(frozen=True)
class Backlog:
    pending: int
    lag_seconds: float
    # Why the last attempt to send failed, if it did.
    trouble: str
    # In the database's whole life, and when the last one was.
    dropped: int
    dropped_at: int


def queue(tx: Transaction, messages: Iterable[str]) -> None:
    now = int(time.time())
    NOTIFICATIONS.insert(tx, (Notification(queued_at=now, message=each) for each in messages))


def pending(tx: Transaction) -> int:
    """On PostgreSQL it also counts the IDs that a transaction took and did not commit."""
    return int(tx.scalar(_SPAN) or 0)


def backlog(tx: Transaction) -> Backlog:
    [(count, oldest)] = tx.tuples(_SPAN) or [(0, None)]
    lag = max(time.time() - oldest, 0) if oldest else 0
    trouble = facts.read(tx, _TROUBLE) or ""
    return Backlog(count, lag, trouble, _number(tx, _DROPPED), _number(tx, _DROPPED_AT))


def claim(tx: Transaction, count: int) -> tuple[list[Notification], int] | None:
    """The oldest ones and the claim's end, unless another server is sending."""
    until = int(time.time()) + CLAIM_SECONDS
    if tx.has_concurrent_writers:
        tx.lock_name(_LOCK)
        if _number(tx, _CLAIMED_UNTIL) > time.time():
            return None
        facts.write(tx, _CLAIMED_UNTIL, str(until))
    ids, room = [], BATCH_BYTES
    for key, size in tx.tuples(_SIZES, count=count):
        if room > 0:
            ids.append(key)
        room -= size
    return NOTIFICATIONS.find_among(tx, "id", ids), until


def settle(tx: Transaction, sent: Collection[Notification], claimed_until: int) -> None:
    tx.lock_name(_LOCK)
    NOTIFICATIONS.delete_among(tx, "id", [each.id for each in sent])
    # Not if the claim has lapsed and another server has made its own.
    tx.delete(facts.facts, name=_CLAIMED_UNTIL, value=str(claimed_until))
    if sent:
        tx.delete(facts.facts, name=_TROUBLE)


def note_trouble(tx: Transaction, cause: str) -> None:
    tx.lock_name(_LOCK)
    facts.write(tx, _TROUBLE, cause[:255])


def trim(tx: Transaction, kept: int) -> int:
    """Drop the oldest of too many. Returns how many that were."""
    tx.lock_name(_LOCK)
    return _count_dropped(tx, tx.run(_TRIM, kept=kept))


def drop(tx: Transaction, refused: Notification) -> None:
    tx.lock_name(_LOCK)
    _count_dropped(tx, NOTIFICATIONS.delete(tx, id=refused.id))


def _count_dropped(tx: Transaction, count: int) -> int:
    if count:
        facts.write(tx, _DROPPED, str(_number(tx, _DROPPED) + count))
        facts.write(tx, _DROPPED_AT, str(int(time.time())))
    return count


def _number(tx: Transaction, name: str) -> int:
    return int(facts.read(tx, name) or 0)
