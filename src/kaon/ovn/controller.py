"""The one process that writes to OVN and listens to it.

It leads while it holds a lock in the northbound database. Each write to OVN asserts that lock,
and each write to SQL checks a token that the next leader replaces, so a leader that was paused
and replaced can change nothing. A term starts with a full pass and trusts nothing from before it,
which makes the answer to every failure the same: drop the connections and begin again.
"""

import select
import time
import uuid
from collections.abc import Callable
from contextlib import closing
from functools import partial

import structlog

from kaon.errors import KaonError
from kaon.ovn import cloud_row, connect, desired
from kaon.ovn.doorbell import Doorbell
from kaon.ovn.northbound import Northbound
from kaon.ovn.observer import Observer
from kaon.ovn.reconciler import Reconciler
from kaon.ovn.rows import Owner
from kaon.ovsdb.client import Client, Operation
from kaon.settings import Settings
from kaon.store import facts, marks
from kaon.store.database import Database
from kaon.store.transaction import Transaction

log = structlog.get_logger()

LOCK = "kaon_controller"
RETRY_SECONDS = 0.2
# Other servers cannot ring this one's doorbell.
POLL_SECONDS = 0.25
# After a pass, changes gather: this long for each object that it had, up to the most. So a lone
# change goes out at once, and a burst as a few large writes, each of which costs northd a pass.
GATHER_SECONDS, GATHER_MOST_SECONDS = 0.01, 0.2
RETRY_REFUSED_SECONDS = 5
FULL_PASS_SECONDS = 300


def run(database: Database, settings: Settings, doorbell: Doorbell) -> None:
    """Never returns."""
    last_trouble, quiet_until = None, time.monotonic() + 2  # managed OVN may be starting too
    while True:
        try:
            with (
                closing(connect.to_northbound(settings)) as north,
                closing(connect.to_southbound(settings)) as south,
            ):
                _await_lock(north, south)
                term = _Term(database, settings, north, south)
                log.info("leading OVN", northbound=north.address)
                last_trouble = None
                term.serve(doorbell)
        except KaonError as error:
            if str(error) != last_trouble and time.monotonic() > quiet_until:
                log.error("OVN is not being kept in step", cause=(last_trouble := str(error)))
            time.sleep(RETRY_SECONDS)


def _await_lock(north: Client, south: Client) -> None:
    north.request_lock(LOCK)
    while LOCK not in north.locks:
        select.select([north, south], [], [], 1)
        north.poll()
        south.poll()


class _Term:
    def __init__(
        self, database: Database, settings: Settings, north: Client, south: Client
    ) -> None:
        self._database = database
        self._settings = settings
        self._north, self._south = north, south
        self._northbound = Northbound(north)
        self._reconciler = Reconciler(database, settings, self._northbound, self._poll)
        self._claim()
        self._token = str(uuid.uuid4())
        database.write(partial(_take_over, token=self._token))
        self._observer = Observer(database, settings, south, self)
        self._next_full_pass = self._next_poll = self._next_retry = time.monotonic()
        self._push(rung=True)

    def serve(self, doorbell: Doorbell) -> None:
        gathering_until: float | None = None
        while True:
            self._north.poll()
            if gathering_until is None or time.monotonic() >= gathering_until:
                handled = self._push(rung=doorbell.answer())
                pause = min(handled * GATHER_SECONDS, GATHER_MOST_SECONDS)
                gathering_until = time.monotonic() + pause if handled else None
            self._south.poll()  # last, so that no host is judged by old news
            self._observer.step()
            sockets = [self._north.fileno(), self._south.fileno()]
            if gathering_until is None:
                select.select([*sockets, doorbell.fileno()], [], [], POLL_SECONDS)
            else:
                select.select(sockets, [], [], max(gathering_until - time.monotonic(), 0))

    def transact(self, operations: list[Operation]) -> None:
        self._north.transact([{"op": "assert", "lock": LOCK}, *operations])

    def record(self, work: Callable[[Transaction], object], *, durable: bool = False) -> None:
        def fenced(tx: Transaction) -> None:
            tx.lock_name(LOCK)
            if facts.read(tx, LOCK) != self._token:
                raise KaonError(
                    "Another controller has taken over. If this repeats, the servers that share"
                    " this database do not share one OVN: give them the same --ovn-nb and --ovn-sb."
                )
            work(tx)

        self._database.write(fenced, durable=durable)

    def _push(self, *, rung: bool) -> int:
        """From the store to OVN. Returns how many objects it looked at."""
        now = time.monotonic()
        owners = self._northbound.disturbed()
        if now >= self._next_retry:
            self._next_retry = now + RETRY_REFUSED_SECONDS
            owners |= self._reconciler.refused
        if not (rung or owners or now >= self._next_poll):
            return 0
        self._next_poll = now + POLL_SECONDS
        pending = self._database.read(marks.pending)
        marked = {Owner(mark["kind"], mark["object_id"]) for mark in pending}
        if now >= self._next_full_pass:
            self._next_full_pass = now + FULL_PASS_SECONDS
            self._claim()
            owners = self._reconciler.everything()
        elif owners or marked:
            owners = self._database.read(partial(desired.with_dependents, owners=owners | marked))
        self._reconciler.write(owners, self.transact)
        if pending:
            self._observer.after_changes(marked)
            self.record(partial(marks.clear, handled=pending))
        return len(owners)

    def _poll(self) -> None:
        self._north.poll()
        self._south.poll()

    def _claim(self) -> None:
        cloud_id = self._database.read(facts.cloud_id)
        cloud_row.check_owner(self._northbound, cloud_id)
        if operations := cloud_row.writes(self._northbound, cloud_id, self._settings):
            self.transact(operations)


def _take_over(tx: Transaction, token: str) -> None:
    tx.lock_name(LOCK)
    facts.write(tx, LOCK, token)
