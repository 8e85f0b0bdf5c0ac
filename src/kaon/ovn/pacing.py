"""When to write what makes northd compute the whole cloud again.

That takes it a time in proportion to the cloud's ports, seconds among 20,000, and no port comes up
meanwhile. So the larger the cloud, the longer such changes wait for others to share that cost.
"""

import time
from collections.abc import Callable, Iterable, Set

from sqlalchemy import select

from kaon.ovn import dependencies
from kaon.ovn.northbound import Difference, Northbound
from kaon.ovn.rows import Owner
from kaon.store.marks import Mark
from kaon.store.schema import Now
from kaon.store.transaction import Transaction

# Among fewer ports, nothing waits.
LARGE = 500
# Each for one port of the cloud, and at most.
NAME_SECONDS, NAME_MOST_SECONDS = 2e-3, 40
LULL_SECONDS, LULL_MOST_SECONDS = 1e-5, 0.3
# A burst that goes on is written after this many times the lull.
LULLS = 10
_RECOMPUTED_KINDS = {"network", "segment", "router", "security_group"}
_NOW = select(Now())


def _scaled(northbound: Northbound, seconds_a_port: float, most: float) -> float:
    ports = len(northbound.tables["Logical_Switch_Port"])
    return min(ports * seconds_a_port, most) if ports >= LARGE else 0


class Names:
    """The `DNS` rows that wait. Nova names every port, and each such write costs two recomputes.

    They have no marks: should the controller stop, its successor's first pass writes them.
    """

    def __init__(self, northbound: Northbound, clock: Callable[[], float] = time.monotonic) -> None:
        self.may_wait = False
        self._northbound, self._clock = northbound, clock
        self._waiting: set[Owner] = set()
        self._since = 0.0
        self._released: set[Owner] = set()

    def hold_back(self, differences: list[Difference]) -> list[Difference]:
        """Returns those that are to be written now."""
        if not (self.may_wait and self._patience):
            return differences
        held = {d.owner for d in differences if d.table == "DNS"} - self._released
        if not self._waiting:
            self._since = self._clock()
        self._waiting |= held
        return [d for d in differences if d.table != "DNS" or d.owner not in held]

    def release(self) -> set[Owner]:
        """All that wait, once the oldest is due. Their next write has their names."""
        if self._clock() < self._since + self._patience:
            return set()
        due, self._waiting = self._waiting, set()
        self._released |= due
        return due

    def has_waited(self, difference: Difference) -> bool:
        return difference.table == "DNS" and difference.owner in self._released

    def note_written(self, owners: Set[Owner]) -> None:
        self._released.difference_update(owners)

    @property
    def _patience(self) -> float:
        return _scaled(self._northbound, NAME_SECONDS, NAME_MOST_SECONDS)


def lull_seconds(northbound: Northbound) -> float:
    """For how long a project must change nothing costly for its burst to count as over."""
    return _scaled(northbound, LULL_SECONDS, LULL_MOST_SECONDS)


def burst_seconds_left(tx: Transaction, marks: Iterable[Mark], lull: float) -> float:
    """Given one project's marks. Kaon's own changes, such as a failover, never wait."""
    times = [
        mark.marked_at
        for mark in marks
        if mark.kind in _RECOMPUTED_KINDS and mark.project_id and dependencies.altered([mark])
    ]
    if not times:
        return 0
    now: float = tx.scalar(_NOW)
    end = min(max(times) + lull, min(times) + LULLS * lull)
    return max(end - now, 0) if now >= max(times) else 0  # or the clock was set back
