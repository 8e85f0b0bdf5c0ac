"""Hands out numbers, lowest first: a subnet's addresses, a physnet's VLAN IDs, and so on.

Only what is taken is stored, as runs of consecutive numbers. Runs in one space never touch, so
the number after a run is always free, and finding it costs one index lookup however large or full
the space is. Pools and ranges are just the spans that a caller asks within, so they can change
without a write here.

The caller holds the lock that guards the space.
"""

from collections.abc import Collection

from sqlalchemy import Integer, bindparam, delete, select

from kaon.networking.model import spans
from kaon.networking.model.taken_runs import TAKEN_RUNS, TakenRun
from kaon.settings import Span
from kaon.store.transaction import Transaction

_IN_SPACE = TAKEN_RUNS.c.space == bindparam("space")
_NEXT_FEW = (
    select(TAKEN_RUNS.c.first, TAKEN_RUNS.c.last)
    .where(_IN_SPACE, TAKEN_RUNS.c.last >= bindparam("start"))
    .order_by(TAKEN_RUNS.c.last)
    .limit(bindparam("limit", type_=Integer))
)
_DELETE = delete(TAKEN_RUNS.sql).where(
    _IN_SPACE, TAKEN_RUNS.c.last.between(bindparam("start"), bindparam("end"))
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
    runs = TAKEN_RUNS.group_by(tx, "space", spaces)
    return {space: [_span(run.first, run.last) for run in runs[space]] for space in spaces}


def forget(tx: Transaction, spaces: Collection[str]) -> None:
    TAKEN_RUNS.delete_among(tx, "space", spaces)


def _stored(number: int) -> bytes:
    return number.to_bytes(16)


def _span(first: bytes, last: bytes) -> Span:
    return int.from_bytes(first), int.from_bytes(last)


def _runs(tx: Transaction, space: str, start: int, limit: int) -> list[Span]:
    rows = tx.tuples(_NEXT_FEW, space=space, start=_stored(start), limit=limit)
    return [_span(first, last) for first, last in rows]


def _replace(tx: Transaction, space: str, old: list[Span], new: list[Span]) -> None:
    def run(span: Span) -> TakenRun:
        return TakenRun(space=space, first=_stored(span[0]), last=_stored(span[1]))

    if len(old) == len(new) == 1:  # as when a run grows
        TAKEN_RUNS.save(tx, run(old[0]), run(new[0]))
        return
    if old:
        tx.run(_DELETE, space=space, start=_stored(old[0][1]), end=_stored(old[-1][1]))
    TAKEN_RUNS.insert(tx, map(run, new))
