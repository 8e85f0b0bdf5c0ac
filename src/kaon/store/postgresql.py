"""Connections to PostgreSQL that do not wait for a frozen server, or behind a frozen Kaon.

The kernel of a frozen server still acknowledges every packet, so TCP never times out. A statement
that takes long is therefore checked against a new connection: a server that is busy, or waits for
a lock, accepts one, and a frozen one does not.

That connection then looks for a Kaon process that holds others up and has stalled, and ends all its
transactions. PostgreSQL's idle timeout would miss one that stalled in a batch of statements, and
would end them one by one, each after its own wait.
"""

import os
import socket
import time
from contextlib import closing, suppress
from typing import Any

import psycopg
from psycopg.abc import RV, PQGen
from psycopg.errors import ConnectionTimeout

SUSPICION_SECONDS = 2
STATEMENT_SECONDS = 60
# After a timeout, what has queued up is refused at once, instead of waiting in its turn.
REFUSING_SECONDS = 1
STALLED_SECONDS = 7

_END_STALLED = f"""
SELECT pg_terminate_backend(pid) FROM pg_stat_activity
WHERE xact_start IS NOT NULL AND usename = current_user AND application_name IN (
    SELECT application_name FROM pg_stat_activity
    WHERE application_name LIKE 'kaon %' AND datname = current_database()
      AND wait_event_type = 'Client' AND state_change < now() - interval '{STALLED_SECONDS} s'
      AND pid IN (
        SELECT unnest(pg_blocking_pids(pid)) FROM pg_stat_activity WHERE wait_event_type = 'Lock'
      )
)"""


class Connector:
    def __init__(self) -> None:
        self._refusing_until = 0.0

    def connect(self, **parameters: Any) -> "_Connection":
        if time.monotonic() < self._refusing_until:
            raise ConnectionTimeout("PostgreSQL did not answer a moment ago")
        parameters["application_name"] = f"kaon {os.getpid()} {socket.gethostname()}"
        try:
            connection = _Connection.connect(**parameters)
        except ConnectionTimeout:
            self._refusing_until = time.monotonic() + REFUSING_SECONDS
            raise
        connection.origin = self, parameters
        return connection


class _Connection(psycopg.Connection[Any]):
    # How to make another. One that itself checks on the server has none, and so no patience.
    origin: tuple[Connector, dict[str, Any]] | None = None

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
        if not self.origin:
            return True
        connector, parameters = self.origin
        try:
            probe = connector.connect(**parameters | {"autocommit": True})
        except psycopg.OperationalError as error:
            return isinstance(error, ConnectionTimeout)  # a refusal is an answer
        probe.origin = None
        with closing(probe), suppress(psycopg.OperationalError):
            probe.execute(_END_STALLED)
        return False
