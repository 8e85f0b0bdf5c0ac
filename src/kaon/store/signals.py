"""Wakes a process on another server, by PostgreSQL's NOTIFY. On SQLite, nothing is heard.

Commits that notify take turns, so no request sends a signal in its own transaction.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from sqlalchemy import func, select

from kaon.errors import Unavailable
from kaon.store.database import Database
from kaon.store.transaction import Transaction

_CHANNEL = "kaon_marks"
_NOTIFY = select(func.pg_notify(_CHANNEL, ""))


def send(tx: Transaction) -> None:
    if tx.has_concurrent_writers:
        tx.run(_NOTIFY)


class Listener:
    def __init__(self, database: Database) -> None:
        self._driver_error = database.engine.dialect.loaded_dbapi.Error
        self._connection: Any = None
        self.filenos: list[int] = []
        if database.engine.name != "sqlite":
            with self._as_outage():
                self._connection = database.engine.raw_connection()
                self._connection.cursor().execute(f"LISTEN {_CHANNEL}")
                self.filenos.append(self._connection.fileno())

    def answer(self) -> bool:
        """Whether a signal has come since the last answer. It never waits."""
        if not self._connection:
            return False
        with self._as_outage():
            return bool(list(self._connection.notifies(timeout=0)))

    def close(self) -> None:
        if self._connection:
            self._connection.close()

    @contextmanager
    def _as_outage(self) -> Iterator[None]:
        try:
            yield
        except self._driver_error as error:
            raise Unavailable("The database cannot serve now.") from error
