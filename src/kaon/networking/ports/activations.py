"""How long ports took from their binding to ACTIVE, as a histogram.

It is kept in the transaction that makes them ACTIVE, so each counts once, whichever process or
server saw it.
"""

import time
from bisect import bisect_left
from collections import defaultdict
from collections.abc import Iterable

from sqlalchemy import BigInteger, Column, Double, Integer, Table, bindparam, update

from kaon.networking.ports.tables import ports
from kaon.store.schema import among, metadata
from kaon.store.transaction import Row, Transaction

# In seconds. They are stored by position, so they must not change. One more bucket takes the rest.
BOUNDS = (0.05, 0.1, 0.25, 0.5, 1, 2.5, 5, 10, 30, 60, 300)

activations = Table(
    "port_activations",
    metadata,
    Column("bucket", Integer, primary_key=True, autoincrement=False),
    Column("count", BigInteger, nullable=False),
    Column("seconds", Double, nullable=False),
)

_ADD = (
    update(activations)
    .where(activations.c.bucket == bindparam("which"))
    .values(
        count=activations.c["count"] + bindparam("more"),
        seconds=activations.c.seconds + bindparam("took"),
    )
)
# Or a guest that restarts a week later would count as having taken a week.
_COUNTED = update(ports).where(among(ports.c.id, "ids")).values(bound_at=None)


def record(tx: Transaction, now_active: Iterable[Row]) -> None:
    first_time = [port for port in now_active if port["bound_at"]]
    if not first_time:
        return
    now, by_bucket = time.time(), defaultdict(list)
    for port in first_time:
        seconds = max(now - port["bound_at"], 0.0)
        by_bucket[bisect_left(BOUNDS, seconds)].append(seconds)
    for bucket, times in sorted(by_bucket.items()):
        if not tx.run(_ADD, which=bucket, more=len(times), took=sum(times)):
            tx.insert(activations, [{"bucket": bucket, "count": len(times), "seconds": sum(times)}])
    tx.run(_COUNTED, ids=[port["id"] for port in first_time])


def histogram(tx: Transaction) -> tuple[list[int], float]:
    """The count in each bucket, and the sum of all times."""
    rows = tx.find(activations)
    counts = {row["bucket"]: row["count"] for row in rows}
    return [counts.get(n, 0) for n in range(len(BOUNDS) + 1)], sum(row["seconds"] for row in rows)
