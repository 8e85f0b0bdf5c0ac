"""Which controller leads, and why one that has been replaced can change nothing.

Controllers queue for a lock in the northbound database, which passes on the moment that a leader's
connection closes. A leader that is paused, or whose machine vanishes, closes nothing. So it also
beats in SQL, and the others take the lock from it when the beats stop.

Being elected only saves work; two fences give safety. Each write to SQL checks the term, which the
next leader replaces. Each write to OVN asserts a second lock, which the next leader steals in both
databases.
"""

import os
import select
import socket
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import partial

from kaon.ovn import state
from kaon.ovn.doorbell import Doorbell
from kaon.ovsdb.client import Client, Disconnected, Operation
from kaon.store import facts, signals
from kaon.store.database import Database
from kaon.store.transaction import Transaction

BEAT_SECONDS = 1
LAPSE_SECONDS = 3
WATCH_SECONDS = 0.25
RELAY_SECONDS = 0.02
# OVN's silence is reported after this long.
SILENCE_SECONDS = 5
# A lock belongs to a server, and one server may have both databases.
SOUTH_LOCK = f"{state.LOCK}_south"


def election_lock(database: Database) -> str:
    """Named after the cloud, so that a server with another database deposes nobody."""
    return f"kaon_election_{database.read(facts.cloud_id).replace('-', '')}"


def await_election(database: Database, north: Client, south: Client, doorbell: Doorbell) -> None:
    """Meanwhile, pass this server's doorbell on to the leader."""
    north.request_lock(lock := election_lock(database))
    last_beat, changed_at, next_look = None, 0.0, 0.0
    while lock not in north.locks:
        if (now := time.monotonic()) >= next_look:
            next_look = now + WATCH_SECONDS
            if (beat := database.read(state.last_beat)) != last_beat:
                last_beat, changed_at = beat, time.monotonic()
            elif now - changed_at >= LAPSE_SECONDS:
                north.call("unlock", lock)
                north.steal_lock(lock)
                return
        if doorbell.answer():
            database.write(signals.send, durable=False)
            time.sleep(RELAY_SECONDS)
        sources = [north.fileno(), south.fileno(), doorbell.fileno()]
        select.select(sources, [], [], max(next_look - time.monotonic(), 0))
        north.poll()
        south.poll()


class Leader:
    """The fenced writes of one term."""

    def __init__(self, database: Database, north: Client, south: Client, term: str) -> None:
        self._database = database
        self._north, self._south = north, south
        self._term = term
        self._failure: Exception | None = None
        self.since = time.monotonic()
        self.is_in_step = False
        # Why it writes nothing for now, though it leads.
        self.hindrance: str | None = None

    @contextmanager
    def in_office(self) -> Iterator[None]:
        name = f"{socket.gethostname()}:{os.getpid()}"
        self._database.write(partial(state.begin_term, term=self._term, name=name), durable=False)
        ended = threading.Event()
        # A thread, since loading a large northbound database takes longer than a lapse.
        beating = threading.Thread(target=self._beat_until, args=[ended], daemon=True)
        beating.start()
        try:
            yield
        finally:
            ended.set()
            beating.join()

    def fence_ovn(self) -> None:
        self.record(lambda _: None)  # only a leader may depose another
        self._north.steal_lock(state.LOCK)
        with suppress(Disconnected):  # who may only read there gets no lock, and needs none
            self._south.steal_lock(SOUTH_LOCK)
        self.record(lambda _: None)  # after a pause, the locks might be those of a later leader

    def announce_in_step(self) -> None:
        self.is_in_step = True
        self.record(self._beat)

    def announce_hindrance(self, cause: str | None) -> None:
        self.hindrance = cause
        self.record(self._beat)

    def check(self) -> None:
        """Raises what stopped the beats, if anything has."""
        if self._failure:
            raise self._failure

    def transact(self, operations: list[Operation]) -> None:
        self._north.transact([{"op": "assert", "lock": state.LOCK}, *operations])

    def transact_south(self, operations: list[Operation]) -> None:
        self._south.transact([*operations, {"op": "assert", "lock": SOUTH_LOCK}])

    def record(self, work: Callable[[Transaction], object], *, durable: bool = False) -> None:
        def fenced(tx: Transaction) -> None:
            state.check_term(tx, self._term)
            work(tx)

        self._database.write(fenced, durable=durable)

    def _beat_until(self, ended: threading.Event) -> None:
        try:
            while not ended.wait(BEAT_SECONDS):
                self.record(self._beat)
                self._north.keep_alive()
                self._south.keep_alive()
        except Exception as error:  # for `check` to raise
            self._failure = error

    def _beat(self, tx: Transaction) -> None:
        silent = [c for c in (self._north, self._south) if c.silent_seconds >= SILENCE_SECONDS]
        if silent:
            state.beat(tx, f"{silent[0].database} does not answer at {silent[0].address}.")
        else:
            state.beat(tx, self.hindrance or (None if self.is_in_step else state.STARTING))
