"""What Nova must hear of its servers' ports: each event at least once, and each port's in order.

An event is queued in the transaction that makes it true. `due_at` is both the claim and the
back-off. A sender claims a batch by moving it past the time that sending can take, so other servers
leave it alone, and take it over if that sender dies. While any event of a port is not due, none of
that port's is taken.
"""

import random
import time
from collections.abc import Collection, Iterable

from sqlalchemy import bindparam, delete, func, select, update

from kaon.networking.model.port_events import NOVA_EVENTS, NovaEvent
from kaon.networking.model.ports import PORTS, Port
from kaon.store.schema import among
from kaon.store.tables import replace
from kaon.store.transaction import Transaction

PLUGGED = "network-vif-plugged"
UNPLUGGED = "network-vif-unplugged"
CHANGED = "network-changed"
DELETED = "network-vif-deleted"

BATCH = 100
# Twice the time that Nova waits for a port by default.
LIFETIME_SECONDS = 600
MAX_QUEUED = 50_000
MAX_PAUSE_SECONDS = 16

_event, _other = NOVA_EVENTS.c, NOVA_EVENTS.sql.alias().c
_HELD_UP = select(_other.port_id).where(_other.due_at > bindparam("now"))
_DUE = select(*_event).where(_event.port_id.not_in(_HELD_UP)).order_by(_event.id).limit(BATCH)
_CLAIM = (
    update(NOVA_EVENTS.sql)
    .where(among(_event.id, "ids"))
    .values(due_at=bindparam("until"), attempts=_event.attempts + 1)
)
# Not if the claim has lapsed and another server has made its own.
_POSTPONE = (
    update(NOVA_EVENTS.sql)
    .where(_event.id == bindparam("event"), _event.attempts == bindparam("tried"))
    .values(due_at=bindparam("until"))
)
_EXPIRE = delete(NOVA_EVENTS.sql).where(
    (_event.queued_at < bindparam("before"))
    | (_event.id <= select(func.max(_other.id) - MAX_QUEUED).scalar_subquery())
)
_LOCK = "nova_events"


def queue(tx: Transaction, name: str, about: Iterable[Port]) -> None:
    """Ports that are no server's are passed over."""
    now = int(time.time())
    events = (
        NovaEvent(name=name, server_id=server_id, port_id=port.id, queued_at=now, due_at=now)
        for port in about
        if (server_id := port.server_id)
    )
    NOVA_EVENTS.insert(tx, events)


def queue_changed(tx: Transaction, port_ids: Iterable[str | None]) -> None:
    queue(tx, CHANGED, PORTS.by_id(tx, port_ids).values())


def due(tx: Transaction) -> list[NovaEvent]:
    return NOVA_EVENTS.all(tx, _DUE, now=int(time.time()))


def discard(tx: Transaction, names: Collection[str]) -> None:
    tx.lock_name(_LOCK)
    NOVA_EVENTS.delete_among(tx, "name", names)


def expire(tx: Transaction) -> int:
    """Drop what is too old, and the oldest of too many. Returns how many that were."""
    tx.lock_name(_LOCK)
    return tx.run(_EXPIRE, before=int(time.time()) - LIFETIME_SECONDS)


def claim(tx: Transaction, seconds: int) -> list[NovaEvent]:
    tx.lock_name(_LOCK)
    batch = due(tx)
    tx.run(_CLAIM, ids=[event.id for event in batch], until=int(time.time()) + seconds)
    return [replace(event, attempts=event.attempts + 1) for event in batch]


def settle(tx: Transaction, batch: list[NovaEvent], again: list[NovaEvent]) -> None:
    """The batch is done with, except for `again`."""
    tx.lock_name(_LOCK)
    NOVA_EVENTS.delete_among(tx, "id", {e.id for e in batch} - {e.id for e in again})
    now = int(time.time())
    later = ({"event": e.id, "tried": e.attempts, "until": now + _pause(e)} for e in again)
    tx.run_each(_POSTPONE, later)


def _pause(event: NovaEvent) -> int:
    """Random, so that a batch which one event spoils falls apart."""
    return random.randint(1, min(2 ** (event.attempts - 1), MAX_PAUSE_SECONDS))
