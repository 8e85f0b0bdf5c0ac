"""How long ports took from their binding to ACTIVE, as a histogram.

It is kept in the transaction that makes them ACTIVE, so each counts once, whichever process or
server saw it.
"""

import time
from bisect import bisect_left
from collections import defaultdict
from collections.abc import Iterable

from sqlalchemy import bindparam, update

from kaon.networking.model.port_events import ACTIVATION_BUCKETS, ActivationBucket
from kaon.networking.model.ports import PORTS, Port
from kaon.store.schema import among
from kaon.store.transaction import Transaction

# In seconds. They are stored by position, so they must not change. One more bucket takes the rest.
BOUNDS = (0.05, 0.1, 0.25, 0.5, 1, 2.5, 5, 10, 30, 60, 300)


_ADD = (
    update(ACTIVATION_BUCKETS.sql)
    .where(ACTIVATION_BUCKETS.c.bucket == bindparam("which"))
    .values(
        count=ACTIVATION_BUCKETS.c["count"] + bindparam("more"),
        seconds=ACTIVATION_BUCKETS.c.seconds + bindparam("took"),
    )
)
# Or a guest that restarts a week later would count as having taken a week.
_COUNTED = update(PORTS.sql).where(among(PORTS.c.id, "ids")).values(bound_at=None)


def record(tx: Transaction, now_active: Iterable[Port]) -> None:
    first_time = {port.id: port.bound_at for port in now_active if port.bound_at}
    if not first_time:
        return
    now, by_bucket = time.time(), defaultdict(list)
    for bound_at in first_time.values():
        seconds = max(now - bound_at, 0.0)
        by_bucket[bisect_left(BOUNDS, seconds)].append(seconds)
    for bucket, times in sorted(by_bucket.items()):
        if not tx.run(_ADD, which=bucket, more=len(times), took=sum(times)):
            first = ActivationBucket(bucket=bucket, count=len(times), seconds=sum(times))
            ACTIVATION_BUCKETS.insert(tx, [first])
    tx.run(_COUNTED, ids=first_time)


def histogram(tx: Transaction) -> tuple[list[int], float]:
    """The count in each bucket, and the sum of all times."""
    rows = ACTIVATION_BUCKETS.find(tx)
    counts = {row.bucket: row.count for row in rows}
    return [counts.get(n, 0) for n in range(len(BOUNDS) + 1)], sum(row.seconds for row in rows)
