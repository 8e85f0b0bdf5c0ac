"""Changes that go to OVN while a term is still reading it, or making its first pass.

They are written as in any turn, but keep their marks. So whatever is left out here waits as it
would have, and the observer hears of all of them once the term is in step. The same turns make
ports ACTIVE: see `early_status`.
"""

import time
from collections import defaultdict, deque
from collections.abc import Callable
from functools import partial

from kaon.networking.model.ports import PORTS
from kaon.networking.model.routers import FLOATING_IPS, ROUTERS
from kaon.ovn import dependencies, desired, floating_ips
from kaon.ovn.early_status import EarlyStatus
from kaon.ovn.reconciler import Reconciler, Transact
from kaon.ovn.rows import Owner
from kaon.settings import Settings
from kaon.store import marks
from kaon.store.database import Database
from kaon.store.transaction import Transaction

LOOK_SECONDS = 0.05
# The objects in one turn. For each, OVN searches all the rows that have not been read yet.
TURN = 10
# The observer goes ahead of a change to these: it hands BFD sessions over, and renews neighbours.
_OBSERVED = frozenset({"Logical_Router", "Logical_Router_Port", "Gateway_Chassis", "BFD"})
_ROUTING = ROUTERS.noun, FLOATING_IPS.noun


class HeadStart:
    def __init__(
        self, database: Database, settings: Settings, reconciler: Reconciler, transact: Transact
    ) -> None:
        self._database, self._settings = database, settings
        self._reconciler, self._transact = reconciler, transact
        self._before_changes: Callable[[list[Owner]], None] = lambda _: None
        self._barred = _OBSERVED
        if database.read(partial(floating_ips.may_be_distributed, settings=settings)):
            self._barred |= {"NAT"}  # it must see a MAC change, to have the new one announced
        # By project: the IDs of the marks that were taken, and the objects that they left to write.
        self._taken: dict[str, set[int]] = defaultdict(set)
        self._queues: dict[str, deque[Owner]] = {}
        self._held: set[Owner] = set()
        self._status: EarlyStatus | None = None
        self._next_turn = 0.0

    def activate_ports(self, status: EarlyStatus) -> None:
        """Once the southbound database has been read."""
        self._status, self._next_turn = status, 0.0

    def admit_all(self, before_changes: Callable[[list[Owner]], None]) -> None:
        """Once there is an observer to tell."""
        self._before_changes, self._barred = before_changes, frozenset()
        self._queues.setdefault("", deque()).extend(desired.in_order(self._held))
        self._next_turn = 0.0

    def take_turn(self) -> None:
        """If one is due. They take at most half of the time, so that the start goes on."""
        if (started := time.monotonic()) < self._next_turn:
            return
        if self._database.read(self._refill):
            self._write_marked()
            if self._status:
                self._status.step(TURN, self._write_ports)
        now = time.monotonic()
        self._next_turn = now + max(now - started, LOOK_SECONDS)

    def end(self) -> None:
        if self._status:
            self._status.end()

    def _write_marked(self) -> None:
        owners = self._next_owners()
        routing = [owner for owner in owners if owner.kind in _ROUTING]
        # Apart, so that a router which must wait holds no port back.
        for some in filter(None, ([o for o in owners if o not in routing], routing)):
            self._before_changes(some)
            if not self._reconciler.write_ahead(some, self._transact, self._barred):
                self._held.update(some)
        if self._status:
            self._status.note(owner.id for owner in owners if owner.kind == PORTS.noun)

    def _write_ports(self, port_ids: list[str]) -> bool:
        owners = [Owner(PORTS.noun, port_id) for port_id in port_ids]
        return self._reconciler.write_ahead(owners, self._transact, self._barred)

    def _refill(self, tx: Transaction) -> bool:
        """Whether anything may go ahead."""
        waiting = marks.projects(tx)
        if marks.FOLDED in waiting:  # then no mark tells what an object must take along
            return False
        for project_id in waiting - self._queues.keys():
            taken = self._taken[project_id]
            oldest = marks.oldest(tx, project_id, len(taken) + TURN)
            if new := [mark for mark in oldest if mark.id not in taken]:
                taken.update(mark.id for mark in new)
                affected = dependencies.affected(tx, new, self._settings)
                self._queues[project_id] = deque(desired.in_order(affected))
        return True

    def _next_owners(self) -> list[Owner]:
        """One of each project, round and round."""
        owners: list[Owner] = []
        while self._queues and len(owners) < TURN:
            project_id = next(iter(self._queues))
            if queue := self._queues.pop(project_id):
                owners.append(queue.popleft())
                self._queues[project_id] = queue
        return owners
