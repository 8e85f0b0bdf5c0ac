"""Counts of wrong passwords, as leaky buckets. Each is kept as the time at which it will be empty.

They are in the database, so all workers and servers fill the same ones.
"""

import time
from collections.abc import Sequence
from hashlib import blake2b
from typing import NamedTuple

from sqlalchemy import bindparam, delete

from kaon.identity.tables import FAILED_LOGINS, FailedLogins
from kaon.store.transaction import Transaction

# Failures at once, and the seconds after which one more is allowed.
AS_ONE_USER = 10, 6.0
AS_ANY_USERS = 100, 0.5

_FORGET = delete(FAILED_LOGINS.sql).where(FAILED_LOGINS.c.empty_at < bindparam("now"))


class Bucket(NamedTuple):
    id: str
    burst: int
    seconds_each: float

    def wait(self, empty_at: float) -> float:
        """The seconds until it has room, if that is more than 0."""
        return empty_at - (self.burst - 1) * self.seconds_each - time.time()

    def with_one_more(self, empty_at: float) -> float:
        return max(empty_at, time.time()) + self.seconds_each


def of_user(source: str, who: str) -> Bucket:
    # What was typed for an unknown user may be a password, so too little is stored to find it by.
    return Bucket(f"{source} {blake2b(who.encode(), digest_size=3).hexdigest()}", *AS_ONE_USER)


def of_source(source: str) -> Bucket:
    return Bucket(source, *AS_ANY_USERS)


def read(tx: Transaction, buckets: Sequence[Bucket]) -> dict[str, float]:
    found = FAILED_LOGINS.find_among(tx, "id", [bucket.id for bucket in buckets])
    return {row.id: row.empty_at for row in found}


def add(tx: Transaction, buckets: Sequence[Bucket]) -> None:
    tx.lock_name("failed logins")
    tx.run(_FORGET, now=time.time())
    before = read(tx, buckets)
    tx.delete_among(FAILED_LOGINS.sql, "id", list(before))
    FAILED_LOGINS.insert(
        tx, [FailedLogins(id=b.id, empty_at=b.with_one_more(before.get(b.id, 0))) for b in buckets]
    )
