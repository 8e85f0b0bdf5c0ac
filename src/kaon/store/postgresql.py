"""Connections to PostgreSQL that do not wait for a frozen server, or behind a frozen Kaon.

The kernel of a frozen server still acknowledges every packet, so TCP never times out. A statement
that takes long is therefore checked against a new connection: a server that is busy, or waits for
a lock, accepts one, and a frozen one does not. psycopg has no timeout for a statement, so each
connection has a thread that checks, and that ends the wait by shutting the socket down.

That connection then looks for a Kaon process that holds others up and has stalled, and ends all its
transactions. PostgreSQL's idle timeout would miss one that stalled in a batch of statements, and
would end them one by one, each after its own wait.
"""

import os
import socket
import threading
import time
from collections.abc import Callable
from contextlib import closing, suppress
from functools import partial
from typing import Any

import psycopg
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
        parameters["application_name"] = f"kaon {os.getpid()} {socket.gethostname()}"
        return self._open(parameters, partial(self._is_frozen, parameters))

    def _open(self, parameters: dict[str, Any], is_frozen: Callable[[], bool]) -> "_Connection":
        if time.monotonic() < self._refusing_until:
            raise ConnectionTimeout("PostgreSQL did not answer a moment ago")
        try:
            connection = _Connection.connect(**parameters)
        except ConnectionTimeout:
            self._refusing_until = time.monotonic() + REFUSING_SECONDS
            raise
        connection.cursor_factory, connection.server_cursor_factory = _Cursor, _ServerCursor
        threading.Thread(target=connection.watch, args=[is_frozen], daemon=True).start()
        return connection

    def _is_frozen(self, parameters: dict[str, Any]) -> bool:
        try:
            # It has no patience itself, or each probe could start another.
            probe = self._open(parameters | {"autocommit": True}, is_frozen=lambda: True)
        except psycopg.OperationalError as error:
            return isinstance(error, ConnectionTimeout)  # a refusal is an answer
        with closing(probe), suppress(psycopg.OperationalError):
            probe.execute(_END_STALLED)
        return False


def _watched(method: Callable[..., Any]) -> Any:
    """For each method of a cursor or a connection in which Kaon waits for the server."""

    def watched(self: Any, *arguments: Any, **options: Any) -> Any:
        connection: _Connection = self.connection
        connection.waiting_since = time.monotonic()
        try:
            return method(self, *arguments, **options)
        except psycopg.OperationalError:
            if connection.was_cut:
                raise ConnectionTimeout("PostgreSQL does not answer") from None
            raise
        finally:
            connection.waiting_since = None

    return watched


class _Cursor(psycopg.Cursor[Any]):
    execute = _watched(psycopg.Cursor.execute)
    executemany = _watched(psycopg.Cursor.executemany)


class _ServerCursor(psycopg.ServerCursor[Any]):
    execute = _watched(psycopg.ServerCursor.execute)
    fetchmany = _watched(psycopg.ServerCursor.fetchmany)
    close = _watched(psycopg.ServerCursor.close)


class _Connection(psycopg.Connection[Any]):
    waiting_since: float | None = None
    was_cut = False

    rollback = _watched(psycopg.Connection.rollback)

    def watch(self, is_frozen: Callable[[], bool]) -> None:
        while not self.closed:
            since = self.waiting_since
            waited = time.monotonic() - since if since else 0
            if waited < SUSPICION_SECONDS:
                time.sleep(SUSPICION_SECONDS - waited)
                continue
            if waited > STATEMENT_SECONDS or is_frozen():
                self._cut(since)
            time.sleep(SUSPICION_SECONDS)

    def _cut(self, since: float | None) -> None:
        with suppress(OSError, psycopg.Error), socket.socket(fileno=os.dup(self.fileno())) as line:
            # Only now, or the descriptor could have become another's.
            if self.waiting_since == since and not self.closed:
                self.was_cut = True
                line.shutdown(socket.SHUT_RDWR)
