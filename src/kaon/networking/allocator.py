"""Hands out numbers, lowest first: a subnet's addresses, a physnet's VLAN IDs, and so on.

Only what is taken is stored, as runs of consecutive numbers. Runs in one space never touch, so
the number after a run is always free, and finding it costs one index lookup however large or full
the space is. Pools and ranges are just the spans that a caller asks within, so they can change
without a write here.

The caller holds the lock that guards the space.
"""

from collections.abc import Collection

from sqlalchemy import Column, Integer, LargeBinary, Table, bindparam, delete, select

from kaon.networking import spans
from kaon.rest.standard import text_column
from kaon.settings import Span
from kaon.store.schema import metadata
from kaon.store.transaction import Transaction

# Neither database has 128-bit integers; big-endian bytes compare in the same order.
taken_runs = Table(
    "taken_runs",
    metadata,
    text_column("space", 80, primary_key=True),
    Column("last", LargeBinary, primary_key=True),
    Column("first", LargeBinary, nullable=False),
    sqlite_with_rowid=False,
)

_IN_SPACE = taken_runs.c.space == bindparam("space")
_NEXT_FEW = (
    select(taken_runs.c.first, taken_runs.c.last)
    .where(_IN_SPACE, taken_runs.c.last >= bindparam("start"))
    .order_by(taken_runs.c.last)
    .limit(bindparam("limit", type_=Integer))
)
_DELETE = delete(taken_runs).where(
    _IN_SPACE, taken_runs.c.last.between(bindparam("start"), bindparam("end"))
)


def take_lowest(tx: Transaction, space: str, within: Span, count: int = 1) -> list[int]:
    """Take the lowest free numbers; fewer than `count` if the span runs out."""
    # Each gap between runs holds a free number, so later runs cannot matter.
    runs = _runs(tx, space, max(within[0] - 1, 0), limit=count + 1)
    taken: list[int] = []
    for first, last in spans.subtract([within], runs):
        taken += range(first, min(last + 1, first + count - len(taken)))
    if taken:
        joined = [run for run in runs if run[0] <= taken[-1] + 1]
        _replace(tx, space, joined, spans.merge([*joined, (taken[0], taken[-1])]))
    return taken


def take(tx: Transaction, space: str, number: int) -> bool:
    """False if the number is taken already."""
    return bool(take_lowest(tx, space, (number, number)))


def release(tx: Transaction, space: str, number: int) -> None:
    runs = _runs(tx, space, number, limit=1)
    _replace(tx, space, runs, spans.subtract(runs, [(number, number)]))


def taken(tx: Transaction, spaces: Collection[str]) -> dict[str, list[Span]]:
    by_space = tx.group_among(taken_runs, "space", spaces)
    return {
        space: [
            (int.from_bytes(run["first"]), int.from_bytes(run["last"])) for run in by_space[space]
        ]
        for space in spaces
    }


def forget(tx: Transaction, spaces: list[str]) -> None:
    tx.delete_among(taken_runs, "space", spaces)


def _stored(number: int) -> bytes:
    return number.to_bytes(16)


def _runs(tx: Transaction, space: str, start: int, limit: int) -> list[Span]:
    rows = tx.tuples(_NEXT_FEW, space=space, start=_stored(start), limit=limit)
    return [(int.from_bytes(first), int.from_bytes(last)) for first, last in rows]


def _replace(tx: Transaction, space: str, old: list[Span], new: list[Span]) -> None:
    if len(old) == len(new) == 1:  # as when a run grows
        (_, was), (first, last) = old[0], new[0]
        tx.update(
            taken_runs,
            {"first": _stored(first), "last": _stored(last)},
            space=space,
            last=_stored(was),
        )
        return
    if old:
        tx.run(_DELETE, space=space, start=_stored(old[0][1]), end=_stored(old[-1][1]))
    rows = ({"space": space, "first": _stored(first), "last": _stored(last)} for first, last in new)
    tx.insert(taken_runs, rows)
