"""Hands out numbers, lowest first: a subnet's addresses, a physnet's VLAN IDs, and so on.

Only what is taken is stored, as runs of consecutive numbers. Runs in one space never touch, so
the number after a run is always free, and finding it costs one index lookup however large or full
the space is. Pools and ranges are just the spans that a caller asks within, so they can change
without a write here.

The caller holds the lock that guards the space.
"""

from collections.abc import Collection, Iterable
from itertools import groupby
from operator import itemgetter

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
_DELETE = delete(TAKEN_RUNS.sql).where(_IN_SPACE, TAKEN_RUNS.c.last == bindparam("last"))
_PAGE = 64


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


def take(tx: Transaction, space: str, numbers: Iterable[int]) -> int | None:
    """Take them all. Or take none, and give one that is taken already or is there twice."""
    wanted = [(number, number) for number in sorted(numbers)]
    runs = _runs_around(tx, space, wanted)
    if overlap := spans.find_overlap([*runs, *wanted]):
        return overlap[1][0]
    _replace(tx, space, runs, spans.merge([*runs, *wanted]))
    return None


def release(tx: Transaction, numbers: Iterable[tuple[str, int]]) -> None:
    """Each is given with its space."""
    for space, own in groupby(sorted(numbers), itemgetter(0)):
        freed = [(number, number) for _, number in own]
        runs = _runs_around(tx, space, freed)
        _replace(tx, space, runs, spans.subtract(runs, freed))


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


def _runs_around(tx: Transaction, space: str, ascending: list[Span]) -> list[Span]:
    """Those that hold or touch these single numbers, and a few more. It skips the runs between."""
    runs: list[Span] = []
    unread, limit = 0, min(len(ascending) + 1, _PAGE)
    for number, _ in ascending:
        if unread <= number + 1:
            page = _runs(tx, space, max(number - 1, unread), limit)
            runs += page
            if len(page) < limit or page[-1][1] > ascending[-1][0]:
                break
            unread = page[-1][1] + 1
    return runs


def _replace(tx: Transaction, space: str, old: list[Span], new: list[Span]) -> None:
    def run(span: Span) -> TakenRun:
        return TakenRun(space=space, first=_stored(span[0]), last=_stored(span[1]))

    gone, added = set(old).difference(new), set(new).difference(old)
    if len(gone) == len(added) == 1:  # as when a run grows
        TAKEN_RUNS.save(tx, run(*gone), run(*added))
        return
    tx.run_each(_DELETE, ({"space": space, "last": _stored(last)} for _, last in gone))
    TAKEN_RUNS.insert(tx, map(run, sorted(added)))
