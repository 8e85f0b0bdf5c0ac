"""A connection that can give up waiting.

psycopg has no timeout for a statement, and the kernel of a frozen server still acknowledges every
packet, so TCP never times out. Each connection therefore has a thread that looks into a long wait,
and ends it by shutting the socket down.
"""

import os
import socket
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from typing import Any

import psycopg
from psycopg.errors import ConnectionTimeout, Diagnostic

SUSPICION_SECONDS = 2


def no_answer() -> ConnectionTimeout:
    return ConnectionTimeout("PostgreSQL does not answer")


def watched(method: Callable[..., Any]) -> Any:
    """For each method of a cursor, a pipeline or a connection that waits for the server."""

    def waiting(self: Any, *arguments: Any, **options: Any) -> Any:
        connection: Connection = self.connection
        connection.waiting_since = time.monotonic()
        try:
            return method(self, *arguments, **options)
        except psycopg.OperationalError:
            if connection.cut_for:
                raise connection.cut_for from None
            raise
        finally:
            connection.waiting_since = None

    return waiting


class _Cursor(psycopg.Cursor[Any]):
    execute = watched(psycopg.Cursor.execute)
    executemany = watched(psycopg.Cursor.executemany)


class _ServerCursor(psycopg.ServerCursor[Any]):
    execute = watched(psycopg.ServerCursor.execute)
    fetchmany = watched(psycopg.ServerCursor.fetchmany)
    close = watched(psycopg.ServerCursor.close)


class Connection(psycopg.Connection[Any]):
    # The seconds that a statement gets at most.
    patience: float
    # Asked again and again during a long wait. It gives the reason to wait no more, if any.
    examine: Callable[[], psycopg.OperationalError | None] | None = None
    waiting_since: float | None = None
    cut_for: psycopg.OperationalError | None = None
    is_writing = False
    last_warning: str | None = None

    rollback = watched(psycopg.Connection.rollback)

    def start_watching(self, patience: float) -> None:
        self.patience = patience
        self.cursor_factory, self.server_cursor_factory = _Cursor, _ServerCursor
        self.add_notice_handler(self._note)
        threading.Thread(target=self._watch, daemon=True).start()

    def _note(self, notice: Diagnostic) -> None:
        if notice.severity_nonlocalized == "WARNING":
            self.last_warning = notice.message_primary

    def _watch(self) -> None:
        while not self.closed:
            since = self.waiting_since
            waited = time.monotonic() - since if since else 0
            if waited < SUSPICION_SECONDS:
                time.sleep(SUSPICION_SECONDS - waited)
                continue
            if waited >= self.patience:
                self._cut(since, no_answer())
            elif self.examine and (reason := self.examine()):
                self._cut(since, reason)
            time.sleep(SUSPICION_SECONDS)

    def _cut(self, since: float | None, reason: psycopg.OperationalError) -> None:
        with suppress(OSError, psycopg.Error), socket.socket(fileno=os.dup(self.fileno())) as line:
            # Only now, or the descriptor could have become another's.
            if self.waiting_since == since and not self.closed:
                self.cut_for = reason
                line.shutdown(socket.SHUT_RDWR)
