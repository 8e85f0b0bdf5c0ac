"""Runs a piece of work as one transaction, and is the one place that retries."""

import random
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from typing import TypeVar

from sqlalchemy import URL, PoolProxiedConnection
from sqlalchemy.engine.interfaces import DBAPICursor

from kaon.errors import KaonError, Unavailable
from kaon.store import marks
from kaon.store.backends import Trouble, open_backend
from kaon.store.transaction import Transaction

T = TypeVar("T")

ATTEMPTS = 8


class Database:
    """`on_marks` is called after a commit that marked objects. Without it, marks are dropped."""

    def __init__(self, url: str | URL, on_marks: Callable[[], None] | None = None) -> None:
        self.backend = open_backend(url)
        self.engine = self.backend.engine
        self._driver_error: type[Exception] = self.engine.dialect.loaded_dbapi.Error
        self._on_marks = on_marks
        # Each thread needs one connection at most, so a plain stack does for a pool.
        self._idle: list[PoolProxiedConnection] = []

    def read(self, work: Callable[[Transaction], T]) -> T:
        """Run `work` on one consistent snapshot."""
        return self._run(work, write=False, durable=False)

    def write(self, work: Callable[[Transaction], T], *, durable: bool = True) -> T:
        """Commit all of `work` or none. It may run again, so it must change only the database.

        Only what can be derived again after a power cut may be written with `durable=False`.
        """
        return self._run(work, write=True, durable=durable)

    def close(self) -> None:
        """Drop idle connections, as is needed before a fork. Later use opens new ones."""
        with suppress(IndexError):
            while True:
                self._idle.pop().close()

    def _run(self, work: Callable[[Transaction], T], *, write: bool, durable: bool) -> T:
        attempt = 1
        while True:
            try:
                return self._attempt(work, write=write, durable=durable)
            except self._driver_error as error:
                trouble = self.backend.diagnose(error)
                if trouble is None:
                    raise
                if trouble is Trouble.DISCONNECTED:
                    self.close()
                limit = {Trouble.RACE: ATTEMPTS, Trouble.DISCONNECTED: 2}.get(trouble, 1)
                if attempt >= limit:
                    raise Unavailable("The database cannot serve now. Try again.") from error
            time.sleep(random.uniform(0, 0.002 * 2**attempt))
            attempt += 1

    @contextmanager
    def _connection(self) -> Iterator[PoolProxiedConnection]:
        try:
            connection = self._idle.pop()
        except IndexError:
            connection = self.engine.raw_connection()
        try:
            yield connection
        except BaseException as error:
            if isinstance(error, KaonError) and not isinstance(error, Unavailable):
                self._idle.append(connection)
            else:  # its state is not known
                connection.close()
            raise
        self._idle.append(connection)

    def _attempt(self, work: Callable[[Transaction], T], *, write: bool, durable: bool) -> T:
        with self._connection() as connection:
            cursor = connection.cursor()
            with self.backend.begin(cursor, write=write, durable=durable):
                tx = Transaction(cursor, self.engine.dialect)
                try:
                    result = work(tx)
                    if self._on_marks:
                        marks.save(tx)
                    self._commit(cursor)
                except BaseException:
                    with suppress(self._driver_error):
                        connection.rollback()
                    raise
        if tx.marks and self._on_marks:
            self._on_marks()
        return result

    def _commit(self, cursor: DBAPICursor) -> None:
        try:
            cursor.execute("COMMIT")
        except self._driver_error as error:
            if self.backend.diagnose(error) is not Trouble.DISCONNECTED:
                raise
            # The commit may have landed, so the work must not run again.
            self.close()
            raise Unavailable(
                "The database went away during the commit. Check whether the change was made."
            ) from error
