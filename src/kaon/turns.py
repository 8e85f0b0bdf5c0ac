"""Shares a worker among its requests, so that one which waits holds up only its own kind.

Every request has a thread, but works only while it holds a turn in a *lane*. Each kind of work has
its own lane, so writes that wait for a lock take nothing from reads. Within a lane, no *party* (a
project, a host, or an address that has shown no token) gets every turn, and those that wait are
served in rotation.

A thread holds one turn at most, so lanes cannot deadlock. Never `switch` inside a transaction.
"""

import math
import threading
from collections import OrderedDict, deque
from collections.abc import Iterator
from contextlib import contextmanager

from kaon import interpreter
from kaon.errors import TooManyRequests, Unavailable

WAIT_SECONDS = 20
# A request that waits keeps one of the worker's threads. So any number may wait briefly, as in a
# burst, but in each lane only so many for longer.
BRIEF_SECONDS = 1
MAX_WAITING = 64


class _Waiter:
    """Its thread sleeps on a bare lock, which costs a fraction of what an Event does."""

    def __init__(self, amount: int) -> None:
        self.amount = amount
        self.is_lingering = self.is_served = self.is_dismissed = False
        self.alarm = threading.Lock()
        self.alarm.acquire()


class Lane:
    """`size` turns, or bytes, of which one party may hold `share`. `what` is for messages."""

    def __init__(self, what: str, size: int, share: int, max_waiting: float = MAX_WAITING) -> None:
        self._what, self._share, self._max_waiting = what, share, max_waiting
        self._lock = threading.Lock()
        self._free = size
        self._held: dict[str, int] = {}
        # The party that was served last is at the end.
        self._queues: OrderedDict[str, deque[_Waiter]] = OrderedDict()
        self._lingering = 0

    def take(self, party: str, amount: int = 1, *, is_returning: bool = False) -> None:
        """One that `is_returning` is never refused, since its request may have committed."""
        with self._lock:
            if party not in self._queues and self._fits(party, amount):
                self._add(party, amount)
                return
            if self._is_full() and not is_returning and not self._greedier_than(party):
                raise self._crowded()
            waiter = _Waiter(amount)
            self._queues.setdefault(party, deque()).append(waiter)
        if not waiter.alarm.acquire(timeout=-1 if is_returning else BRIEF_SECONDS):
            self._linger(party, waiter)
            with interpreter.asleep():
                if not waiter.alarm.acquire(timeout=WAIT_SECONDS - BRIEF_SECONDS):
                    self._give_up(party, waiter)
        if not waiter.is_served:
            raise self._crowded()

    def take_if_free(self, party: str) -> bool:
        with self._lock:
            if fits := self._fits(party, 1):
                self._add(party, 1)
            return fits

    def overdraw(self, party: str, amount: int) -> None:
        """Count what is in use already, whether it fits or not."""
        with self._lock:
            self._add(party, amount)

    def is_overdrawn_by(self, party: str) -> bool:
        return party in self._held and not self._fits(party, 0)

    def give_back(self, party: str, amount: int = 1) -> None:
        with self._lock:
            self._add(party, -amount)
            if self._queues:
                self._serve_waiting()

    def _fits(self, party: str, amount: int) -> bool:
        return amount <= self._free and self._held.get(party, 0) + amount <= self._share

    def _add(self, party: str, amount: int) -> None:
        self._free -= amount
        if held := self._held.get(party, 0) + amount:
            self._held[party] = held
        else:
            del self._held[party]

    def _serve_waiting(self) -> None:
        while self._free > 0:
            heads = ((party, queue[0]) for party, queue in self._queues.items())
            chosen = next((head for head in heads if self._fits(head[0], head[1].amount)), None)
            if chosen is None:
                return
            party, waiter = chosen
            self._add(party, waiter.amount)
            waiter.is_served = True
            self._queues.move_to_end(party)
            self._dismiss(party, waiter)

    def _is_full(self) -> bool:
        return self._lingering >= self._max_waiting

    def _greedier_than(self, party: str) -> tuple[str, _Waiter] | None:
        """The party with the most that linger, and the last of them, if it has more than this."""
        lingering = {
            name: [waiter for waiter in queue if waiter.is_lingering]
            for name, queue in self._queues.items()
        }
        name, most = max(lingering.items(), key=lambda entry: len(entry[1]))
        return (name, most[-1]) if len(most) > len(lingering.get(party, ())) + 1 else None

    def _linger(self, party: str, waiter: _Waiter) -> None:
        with self._lock:
            if waiter.is_dismissed:
                return
            loser = (self._greedier_than(party) or (party, waiter)) if self._is_full() else None
            waiter.is_lingering = True
            self._lingering += 1
            if loser:
                self._dismiss(*loser)
                self._serve_waiting()

    def _give_up(self, party: str, waiter: _Waiter) -> None:
        with self._lock:
            if waiter.is_dismissed:
                return
            self._dismiss(party, waiter)
            self._serve_waiting()  # a smaller one may have stood behind it
        raise Unavailable(f"The request waited {WAIT_SECONDS} s behind {self._what}. Try again.")

    def _dismiss(self, party: str, waiter: _Waiter) -> None:
        self._queues[party].remove(waiter)
        if not self._queues[party]:
            del self._queues[party]
        self._lingering -= waiter.is_lingering
        waiter.is_dismissed = True
        waiter.alarm.release()

    def _crowded(self) -> TooManyRequests:
        return TooManyRequests(
            f"{self._max_waiting} requests already wait behind {self._what}. Send fewer at once.", 1
        )


# A turn in these may use a connection to the database, and the manual promises 16 for a worker.
# Nobody is known before the token is checked, so there each token is a party, and none is refused.
TOKENS = Lane("checks of tokens", 2, 2, max_waiting=math.inf)
READS = Lane("other reads", 4, 3)
WRITES = Lane("other writes", 9, 8)
HEALTH = Lane("other checks of health", 1, 1)


class _Current(threading.local):
    # None outside a request.
    party: str | None = None
    lane: Lane | None = None


_current = _Current()


class Turn:
    """A context manager, within which this thread works for `party`."""

    __slots__ = ("_lane", "_party")

    def __init__(self, lane: Lane, party: str) -> None:
        self._lane, self._party = lane, party

    def __enter__(self) -> None:
        self._lane.take(self._party)
        _current.party, _current.lane = self._party, self._lane

    def __exit__(self, *_: object) -> None:
        _current.party = _current.lane = None
        self._lane.give_back(self._party)


@contextmanager
def switch(lane: Lane | None) -> Iterator[None]:
    """Exchange this request's turn for one in `lane`, or for none, while it waits for something.

    It does nothing on a thread that serves no request.
    """
    party, home = _current.party, _current.lane
    if party is None or lane is home:
        yield
        return
    _leave(party)
    try:
        if lane:
            lane.take(party)
            _current.lane = lane
        yield
    finally:
        _leave(party)
        if home:
            home.take(party, is_returning=True)
            _current.lane = home


def _leave(party: str) -> None:
    if _current.lane:
        _current.lane.give_back(party)
        _current.lane = None
