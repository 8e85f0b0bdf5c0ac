"""Connections to PostgreSQL that give up on a server that has stopped answering.

The kernel of a frozen server still acknowledges every packet, so TCP never times out. A statement
that takes long is therefore checked against a new connection: a server that is busy, or waits for
a lock, accepts one, and a frozen one does not.
"""

import time
from contextlib import suppress
from typing import Any

import psycopg
from psycopg.abc import RV, PQGen
from psycopg.errors import ConnectionTimeout

SUSPICION_SECONDS = 2
STATEMENT_SECONDS = 60
# After a timeout, what has queued up is refused at once, instead of waiting in its turn.
REFUSING_SECONDS = 1


class Connector:
    def __init__(self) -> None:
        self._refusing_until = 0.0

    def connect(self, **parameters: Any) -> "_Connection":
        if time.monotonic() < self._refusing_until:
            raise ConnectionTimeout("PostgreSQL did not answer a moment ago")
        try:
            connection = _Connection.connect(**parameters)
        except ConnectionTimeout:
            self._refusing_until = time.monotonic() + REFUSING_SECONDS
            raise
        connection.origin = self, parameters
        return connection


class _Connection(psycopg.Connection[Any]):
    origin: tuple[Connector, dict[str, Any]]

    def wait(self, gen: PQGen[RV], *arguments: Any, **options: Any) -> RV:
        return super().wait(self._watched(gen), *arguments, **options)

    def _watched(self, steps: PQGen[RV]) -> PQGen[RV]:
        """psycopg resumes the steps when the socket is ready, and with 0 when it has not been."""
        started = checked = time.monotonic()
        try:
            awaited = next(steps)
            while True:
                ready = yield awaited
                if not ready and time.monotonic() > checked + SUSPICION_SECONDS:
                    if time.monotonic() > started + STATEMENT_SECONDS or self._is_frozen():
                        self.close()
                        raise ConnectionTimeout("PostgreSQL does not answer")
                    checked = time.monotonic()
                awaited = steps.send(ready)
        except StopIteration as end:
            result: RV = end.value
            return result

    def _is_frozen(self) -> bool:
        connector, parameters = self.origin
        with suppress(psycopg.OperationalError):  # a refusal is an answer
            try:
                connector.connect(**parameters).close()
            except ConnectionTimeout:
                return True
        return False
