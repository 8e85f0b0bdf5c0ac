"""Limits on wrong passwords.

Failures count against the address that they come from, and never against the user alone, so a
stranger elsewhere locks nobody out. The counts are in the database. Each worker also counts its own
failures, which covers the time until one is stored, and a database that takes no writes.
"""

import math
import threading
from collections import OrderedDict
from collections.abc import Hashable
from contextlib import suppress
from typing import Any

import structlog

from kaon import turns
from kaon.errors import TooManyRequests, Unavailable
from kaon.identity import failures, passwords
from kaon.rest.http import Request
from kaon.store.database import Database

log = structlog.get_logger()

MAX_REMEMBERED = 10_000
# For a hash, in each worker. More would only wait longer.
MAX_WAITING = 12


class _Recent(OrderedDict[Hashable, Any]):
    def remember(self, key: Hashable, value: Any) -> None:
        self[key] = value
        self.move_to_end(key)
        if len(self) > MAX_REMEMBERED:
            self.popitem(last=False)


class Throttle:
    def __init__(self, database: Database) -> None:
        self._database = database
        # When each bucket would be empty, by this worker's failures alone.
        self._empty_at = _Recent()
        # The last right password of each user from each address, as `passwords.receipt`.
        self._proven = _Recent()
        self._lock = threading.Lock()
        self._waiting = threading.BoundedSemaphore(MAX_WAITING)

    def matches(self, request: Request, who: str, password: str, stored: str | None) -> bool:
        """As `passwords.matches`, for a public route, whose party is the caller's address.

        A right password is hashed once, so floods do not delay it.
        """
        source, receipt = request.party, passwords.receipt(password, stored)
        if self._is_proven(source, who, receipt):
            return True
        if not self._waiting.acquire(blocking=False):
            raise TooManyRequests("Too many logins are in progress. Try again.", 1)
        buckets = failures.of_user(source, who), failures.of_source(source)
        try:
            with passwords.hashing():
                with turns.switch(turns.READS):  # it meets the failures of those before it
                    is_proven = self._is_proven(source, who, receipt)
                is_right = is_proven or passwords.verify(password, stored)
                with self._lock:
                    if is_right:
                        self._proven.remember((source, who), receipt)
                    else:
                        for bucket in buckets:
                            before = self._empty_at.get(bucket.id, 0)
                            self._empty_at.remember(bucket.id, bucket.with_one_more(before))
        finally:
            self._waiting.release()
        if not is_right:
            # What was typed for an unknown user may be a password.
            log.warning("wrong password", source=source, user_id=who if stored else None)
            with suppress(Unavailable, TooManyRequests):
                self._database.write(lambda tx: failures.add(tx, buckets), durable=False)
        return is_right

    def _is_proven(self, source: str, who: str, receipt: bytes) -> bool:
        """Refuses first, or guesses could go on, and at no cost."""
        proven = self._proven.get((source, who))
        # Whoever has logged in from this address is not held back by their neighbours there.
        buckets = [failures.of_user(source, who), *([] if proven else [failures.of_source(source)])]
        shared = self._database.glance(lambda tx: failures.read(tx, buckets))
        seconds = max(
            bucket.wait(max(shared.get(bucket.id, 0), self._empty_at.get(bucket.id, 0)))
            for bucket in buckets
        )
        if seconds > 0:
            seconds = math.ceil(seconds)
            message = f"Too many failed logins came from {source}. Try again in {seconds} s."
            raise TooManyRequests(message, seconds)
        return proven == receipt
