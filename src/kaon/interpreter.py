"""How often a worker's threads ask one another for the interpreter.

A request lets go of it at each query, and waits for Python's switch interval to have it back from a
thread that only computes, so that should be short. But every thread that wants it wakes once in
each interval, and a few hundred leave no processor for the one that has it. So the interval grows
with the number of requests that are awake.
"""

import sys
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from wsgiref.types import StartResponse, WSGIApplication, WSGIEnvironment

# Python's own 5 ms would add up to a tenth of a second for a request.
SHORTEST_SECONDS, LONGEST_SECONDS = 0.0005, 0.25
_STEP = 8

_awake = 0


def paced(app: WSGIApplication) -> WSGIApplication:
    sys.setswitchinterval(SHORTEST_SECONDS)

    def serve(environment: WSGIEnvironment, start_response: StartResponse) -> Iterable[bytes]:
        _count(1)
        try:
            return app(environment, start_response)
        finally:
            _count(-1)

    return serve


@contextmanager
def asleep() -> Iterator[None]:
    """Around a request's long wait."""
    _count(-1)
    try:
        yield
    finally:
        _count(1)


def _count(change: int) -> None:
    global _awake
    _awake += change
    if _awake >= _STEP:
        sys.setswitchinterval(min(SHORTEST_SECONDS * (_awake // _STEP) ** 2, LONGEST_SECONDS))
