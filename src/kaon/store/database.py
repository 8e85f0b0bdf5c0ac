"""Runs a piece of work as one transaction, and is the one place that retries."""

import random
import time
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from typing import TypeVar, cast

from sqlalchemy import URL

from kaon import turns
from kaon.errors import KaonError, Unavailable
from kaon.store import marks, urls
from kaon.store.backends import Backend, Mode, Session, SQLite, Standing, Trouble
from kaon.store.group_commit import GroupCommit, Job
from kaon.store.transaction import Transaction

T = TypeVar("T")

STANDBY_SECONDS = 10

_ATTEMPTS = {Trouble.RACE: 8, Trouble.DISCONNECTED: 2, Trouble.READ_ONLY: 2}
_REFUSALS = {
    Trouble.READ_ONLY: "The database is read-only now. Try again.",
    Trouble.NO_STANDBY: "The database's standby is away, so nothing was changed. Try again.",
}


class Database:
    """`on_marks` is called after a commit that marked objects. Without it, marks are dropped."""

    def __init__(
        self,
        url: str | URL,
        on_marks: Callable[[], None] | None = None,
        standby_seconds: float = STANDBY_SECONDS,
    ) -> None:
        self.backend = _open_backend(urls.parse(url), standby_seconds)
        self.engine = self.backend.engine
        self._driver_error: type[Exception] = self.engine.dialect.loaded_dbapi.Error
        self._on_marks = on_marks
        is_sqlite = self.engine.name == "sqlite"
        self._group_commit = GroupCommit(self._commit_together) if is_sqlite else None
        # Each thread needs one connection at most, so a plain stack does for a pool.
        self._idle: list[Session] = []

    @property
    def name(self) -> str:
        return urls.name(self.engine.url)

    def read(self, work: Callable[[Transaction], T]) -> T:
        """Run `work` on one consistent snapshot."""
        return self._run(work, Mode.READ)

    def glance(self, work: Callable[[Transaction], T]) -> T:
        """Like `read`, for work of one statement, which is a snapshot by itself."""
        return self._run(work, Mode.GLANCE)

    def write(self, work: Callable[[Transaction], T], *, durable: bool = True) -> T:
        """Commit all of `work` or none. It must change only the database, since it may run again
        or on another thread.

        Only what can be derived again after a power cut may be written with `durable=False`.
        """
        with turns.switch(turns.WRITES):  # a GET may write too, as to make a default group
            if self._group_commit:
                return cast(T, self._group_commit.run(Job(work, durable)))
            return self._run(work, Mode.WRITE if durable else Mode.WRITE_LOOSELY)

    def standing(self) -> Standing:
        if (standing := self.glance(self.backend.standing)).is_read_only:
            self._hang_up()  # another host may have become the primary
            return self.glance(self.backend.standing)
        return standing

    def warm_up(self) -> None:
        """It lasts for as long as this process keeps its connection."""
        if isinstance(self.backend, SQLite):
            session = self.backend.open()
            with suppress(self._driver_error, Unavailable):
                self.backend.grow_log(session)
            self.backend.roll_back(session)
            self._idle.append(session)

    def close(self) -> None:
        """End idle connections, as is needed before a fork. Later use opens new ones."""
        with suppress(IndexError):
            while True:
                session = self._idle.pop()
                # It awaits the end of the last read, or PostgreSQL would log a lost client.
                with suppress(self._driver_error):
                    self.backend.roll_back(session)
                session.connection.close()

    def _hang_up(self) -> None:
        """Like `close`, but it never waits for a server that may be gone."""
        with suppress(IndexError):
            while True:
                self._idle.pop().connection.close()

    def _commit_together(self, jobs: list[Job]) -> None:
        if len(jobs) > 1:
            # An error of SQLite's can undo the whole group. Alone, only its cause will fail.
            with suppress(self._driver_error):
                self._attempt(partial(self._run_each, jobs=jobs), _mode_for(jobs))
                return
        for job in jobs:
            try:
                job.result, job.error = self._run(job.work, _mode_for([job])), None
            except Exception as error:
                job.error = error

    def _run_each(self, tx: Transaction, jobs: list[Job]) -> None:
        for job in jobs:
            try:
                job.result, job.error = tx.all_or_nothing(job.work), None
            except self.engine.dialect.loaded_dbapi.OperationalError:
                raise
            except Exception as error:
                job.error = error

    def _run(self, work: Callable[[Transaction], T], mode: Mode) -> T:
        attempt = 1
        while True:
            try:
                return self._attempt(work, mode)
            except self._driver_error as error:
                trouble = self.backend.diagnose(error)
                if trouble is None:
                    raise
                if trouble in (Trouble.DISCONNECTED, Trouble.READ_ONLY):
                    self._hang_up()
                if attempt >= _ATTEMPTS.get(trouble, 1):
                    refusal = _REFUSALS.get(trouble, "The database cannot serve now. Try again.")
                    raise Unavailable(refusal) from error
            time.sleep(random.uniform(0, 0.002 * 2**attempt))
            attempt += 1

    def _attempt(self, work: Callable[[Transaction], T], mode: Mode) -> T:
        try:
            session = self._idle.pop()
        except IndexError:
            session = self.backend.open()
        try:
            self.backend.begin(session, mode)
            tx = Transaction(session.channel, self.engine.dialect)
            result = work(tx)
            # What can wait for a lock or be refused must not travel with the commit, whose loss
            # leaves a doubt. The marks may.
            tx.settle()
            if tx.is_discarded:
                self.backend.roll_back(session)
                self._idle.append(session)
                return result
            if tx.marks and self._on_marks:
                marks.save(tx)
            if mode is not Mode.GLANCE:
                self.backend.commit(session)
        except BaseException as error:
            self._abandon(session, error)
            raise
        self._idle.append(session)
        if tx.marks and self._on_marks:
            self._on_marks()
        return result

    def _abandon(self, session: Session, error: BaseException) -> None:
        with suppress(self._driver_error):
            self.backend.roll_back(session)
            if isinstance(error, KaonError) and not isinstance(error, Unavailable):
                self._idle.append(session)
                return
        session.connection.close()  # its state is not known


def _open_backend(url: URL, standby_seconds: float) -> Backend:
    if url.get_backend_name() == "sqlite":
        return SQLite(url)
    from kaon.store.postgresql.backend import PostgreSQL  # psycopg, which SQLite's users can skip

    return PostgreSQL(url, standby_seconds)


def _mode_for(jobs: list[Job]) -> Mode:
    return Mode.WRITE if any(job.durable for job in jobs) else Mode.WRITE_LOOSELY
