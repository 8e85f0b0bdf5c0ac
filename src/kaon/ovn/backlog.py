"""The objects that wait to be compiled, in a queue for each project.

A turn takes an equal share from every queue. So a project waits for the turn that is running, and
not for what the others have asked. The marks stay stored until all that they affect is in OVN.
"""

import math
from collections import deque
from collections.abc import Collection
from dataclasses import dataclass

from kaon.ovn import dependencies, desired, pacing
from kaon.ovn.rows import Owner
from kaon.settings import Settings
from kaon.store import marks
from kaon.store.marks import Mark
from kaon.store.transaction import Transaction

# The objects in one turn, unless even more projects wait.
TURN = 100
# How many of a project's marks are taken at once. Those of the same object then cost one compile.
INTAKE = 1000
# The queue of what no request asked for: repairs and retries.
REPAIRS = None


@dataclass(frozen=True)
class _Queue:
    owners: deque[Owner]
    marks: list[Mark]


class Backlog:
    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self._queues: dict[str | None, _Queue] = {}
        # Until the first of the bursts that `refill` left waiting may be over.
        self.burst_seconds_left = math.inf

    def __bool__(self) -> bool:
        return bool(self._queues)

    @property
    def is_repairing(self) -> bool:
        return REPAIRS in self._queues

    def add_repairs(self, owners: Collection[Owner]) -> None:
        if owners:
            self._queues[REPAIRS] = _Queue(deque(desired.in_order(owners)), [])

    def refill(self, tx: Transaction, lull: float = 0) -> bool:
        """Give each project that has no queue one. False if the marks ask for a full pass."""
        waiting = marks.projects(tx)
        oldest = {key: marks.oldest(tx, key, INTAKE) for key in waiting - self._queues.keys()}
        # A burst waits for its `lull` only while all that waits fits into one turn.
        may_wait = lull and not self._queues and sum(map(len, oldest.values())) <= TURN
        self.burst_seconds_left = math.inf
        for project_id, taken in oldest.items():
            if may_wait and (left := pacing.burst_seconds_left(tx, taken, lull)):
                self.burst_seconds_left = min(self.burst_seconds_left, left)
                continue
            owners = desired.in_order(dependencies.affected(tx, taken, self._settings))
            # A port takes along the DHCP options that it needs. Those that go must go after it, or
            # OVN would take them from all of the subnet's ports in one long step.
            owners.sort(key=lambda owner: owner.kind == "subnet")
            self._queues[project_id] = _Queue(deque(owners), taken)
        return marks.FOLDED not in waiting

    def next_turn(self) -> tuple[set[Owner], list[Mark]]:
        """The objects to write, and the marks that are dealt with once that is done."""
        owners: set[Owner] = set()
        finished = []
        share = max(TURN // max(len(self._queues), 1), 1)
        for key, queue in list(self._queues.items()):
            owners.update(queue.owners.popleft() for _ in range(min(share, len(queue.owners))))
            if not queue.owners:
                finished += self._queues.pop(key).marks
        return owners, finished
