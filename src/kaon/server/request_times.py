"""Counts and times of requests by route, in memory that all workers share.

prometheus-client's own way for several processes costs ten times as much for each request, and
leaves files behind. Here each worker adds to a row of its own, and a scrape sums the rows. A row is
held by a file lock, so a worker that dies frees it and the next one goes on counting in it.
"""

import fcntl
import mmap
import tempfile
from bisect import bisect_left
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from itertools import compress

from kaon.rest.http import Api

# In seconds. One more bucket takes the rest.
BOUNDS = (0.0005, 0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 10)
STATUSES = (200, 201, 202, 204, 300, 400, 401, 403, 404, 405, 409, 412, 413, 429, 500, 503)
OTHER = "other"

# A route's cells: the buckets, the statuses and one for any other, and the sum of the seconds.
_FIRST_STATUS = len(BOUNDS) + 1
_STATUS_CELLS = {status: _FIRST_STATUS + n for n, status in enumerate(STATUSES)}
_OTHER_STATUS = _FIRST_STATUS + len(STATUSES)
_SUM = _OTHER_STATUS + 1
_WIDTH = _SUM + 1


@dataclass(frozen=True)
class Series:
    method: str
    route: str
    buckets: Sequence[float]
    seconds: float
    by_status: dict[str, float]


class RequestTimes:
    """Make it before the fork. Whatever is no route's counts as one, so clients add no series."""

    def __init__(self, apis: Sequence[Api], workers: int) -> None:
        routes = [(r.method, api.prefix + r.path or "/") for api in apis for r in api.routes]
        self._starts = {key: n * _WIDTH for n, key in enumerate([(OTHER, OTHER), *routes])}
        size = (len(routes) + 1) * _WIDTH
        count = 2 * workers + 1  # at a reload, a new worker starts before the old one ends
        cells = memoryview(mmap.mmap(-1, 8 * (count + count * size))).cast("d")
        self._used = cells[:count]  # even to read an unused row would make it take memory
        self._rows = [cells[count + n * size :][:size] for n in range(count)]
        self._locks = tempfile.TemporaryFile()  # noqa: SIM115 (it lives as long as the server)
        self._own: memoryview[float] | None = None

    def observe(self, method: str, route: str, status: int, seconds: float) -> None:
        # The interpreter does not switch threads within one of these additions.
        row = self._own or self._claim()
        start = self._starts.get((method, route), 0)
        bucket, cell = bisect_left(BOUNDS, seconds), _STATUS_CELLS.get(status, _OTHER_STATUS)
        row[start + bucket] += 1
        row[start + cell] += 1
        row[start + _SUM] += seconds

    def series(self) -> Iterator[Series]:
        """Of each route that has been asked."""
        rows = [row.tolist() for row in compress(self._rows, self._used)]
        for (method, route), start in self._starts.items():
            if any(row[start + _SUM] for row in rows):
                parts = (row[start : start + _WIDTH] for row in rows)
                cells = [sum(column) for column in zip(*parts, strict=True)]
                counts = zip([*map(str, STATUSES), OTHER], cells[_FIRST_STATUS:_SUM], strict=True)
                by_status = {status: count for status, count in counts if count}
                yield Series(method, route, cells[:_FIRST_STATUS], cells[_SUM], by_status)

    def _claim(self) -> "memoryview[float]":
        for number in range(len(self._rows)):
            with suppress(OSError):  # another worker has it
                fcntl.lockf(self._locks, fcntl.LOCK_EX | fcntl.LOCK_NB, 1, number)
                break
        self._used[number] = 1
        self._own = row = self._rows[number]
        return row
