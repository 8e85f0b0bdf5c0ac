"""The chore that hands the outbox's notifications to the broker."""

import time
from collections.abc import Callable
from typing import TypeVar

import structlog

from kaon.errors import KaonError, Unavailable
from kaon.networking.subjects import outbox
from kaon.remote import broker
from kaon.settings import Bus
from kaon.store.database import Database
from kaon.store.transaction import Transaction

log = structlog.get_logger()

T = TypeVar("T")

BATCH = 200
MAX_PAUSE_SECONDS = 8
# The connection has no heartbeat, so it is closed before a firewall would forget it.
IDLE_SECONDS = 30


class Announcer:
    def __init__(self, database: Database, bus: Bus) -> None:
        self._database, self._bus = database, bus
        self._publisher: broker.Publisher | None = None
        self._used_at = self._retry_at = self._pause = 0.0
        self._trouble = ""
        # After a failure they go one by one, which finds one that is too large, and repeats least.
        self._singly = 0

    def step(self) -> bool:
        if not (pending := self._database.glance(outbox.pending)):
            if self._publisher and time.monotonic() > self._used_at + IDLE_SECONDS:
                self._publisher.close()
                self._publisher = None
            return False
        if time.monotonic() < self._retry_at:
            return False
        kept = self._bus.max_queued
        if pending > kept and (dropped := self._write(lambda tx: outbox.trim(tx, kept))):
            log.error("dropped the oldest notifications", dropped=dropped, kept=kept)
        try:
            return 0 < self._send_batch() < pending
        except Unavailable:  # the database, and not the broker
            raise
        except KaonError as error:
            self._back_off(str(error), pending)
            return False

    def _send_batch(self) -> int:
        """Returns how many have left the outbox. A server that has no broker claims nothing."""
        if not (self._publisher and self._publisher.is_open):
            self._publisher = None
            self._publisher = broker.connect(self._bus)
        publisher, count = self._publisher, 1 if self._singly else BATCH
        publisher.await_readiness()
        if not (claimed := self._write(lambda tx: outbox.claim(tx, count))):
            return 0
        batch, until = claimed
        try:
            publisher.publish([each.message for each in batch])
        except broker.TooLarge as error:
            if len(batch) > 1:
                self._singly = len(batch)
                return 0
            self._write(lambda tx: outbox.drop(tx, batch[0]))
            log.error("dropped a notification", cause=str(error))
        finally:
            self._write(lambda tx: outbox.settle(tx, batch[: publisher.confirmed], until))
        if self._trouble:
            log.info("notifications are sent again")
        self._trouble, self._pause, self._used_at = "", 0, time.monotonic()
        self._singly = max(self._singly - 1, 0)
        return len(batch)

    def _back_off(self, cause: str, pending: int) -> None:
        if cause != self._trouble:
            log.warning("cannot send notifications", waiting=pending, cause=cause)
        self._trouble, self._singly = cause, max(self._singly, 1)
        self._pause = min(2 * self._pause or 0.25, MAX_PAUSE_SECONDS)
        self._retry_at = time.monotonic() + self._pause
        self._write(lambda tx: outbox.note_trouble(tx, cause))

    def _write(self, work: Callable[[Transaction], T]) -> T:
        """What a power cut undoes here is only sent twice."""
        return self._database.write(work, durable=False)
