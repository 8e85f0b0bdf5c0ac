"""Runs a piece of work as one transaction, and is the one place that retries."""

import random
import time
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from typing import TypeVar, cast

from sqlalchemy import URL

from kaon.errors import KaonError, Unavailable
from kaon.store import marks
from kaon.store.backends import Mode, Session, SQLite, Trouble, open_backend
from kaon.store.group_commit import GroupCommit, Job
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
        is_sqlite = self.engine.name == "sqlite"
        self._group_commit = GroupCommit(self._commit_together) if is_sqlite else None
        # Each thread needs one connection at most, so a plain stack does for a pool.
        self._idle: list[Session] = []

    @property
    def name(self) -> str:
        """Its URL, without the password or the options, which can hold one."""
        url = self.engine.url
        place = {key: url.query[key] for key in ("host", "port") if key in url.query}
        return url.set(drivername=self.engine.name, query=place).render_as_string()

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
        if self._group_commit:
            return cast(T, self._group_commit.run(Job(work, durable)))
        return self._run(work, Mode.WRITE if durable else Mode.WRITE_LOOSELY)

    def warm_up(self) -> None:
        """It lasts for as long as this process keeps its connection."""
        if isinstance(self.backend, SQLite):
            session = Session(self.engine.raw_connection())
            with suppress(self._driver_error, Unavailable):
                self.backend.grow_log(session)
            session.connection.rollback()
            self._idle.append(session)

    def close(self) -> None:
        """Drop idle connections, as is needed before a fork. Later use opens new ones."""
        with suppress(IndexError):
            while True:
                self._idle.pop().connection.close()

    def _commit_together(self, jobs: list[Job]) -> None:
        mode = Mode.WRITE if any(job.durable for job in jobs) else Mode.WRITE_LOOSELY
        if len(jobs) == 1:
            jobs[0].result = self._run(jobs[0].work, mode)
        else:
            self._run(partial(self._run_each, jobs=jobs), mode)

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
                if trouble is Trouble.DISCONNECTED:
                    self.close()
                limit = {Trouble.RACE: ATTEMPTS, Trouble.DISCONNECTED: 2}.get(trouble, 1)
                if attempt >= limit:
                    raise Unavailable("The database cannot serve now. Try again.") from error
            time.sleep(random.uniform(0, 0.002 * 2**attempt))
            attempt += 1

    def _attempt(self, work: Callable[[Transaction], T], mode: Mode) -> T:
        try:
            session = self._idle.pop()
        except IndexError:
            session = Session(self.engine.raw_connection())
        try:
            self.backend.begin(session, mode)
            tx = Transaction(session.cursor, self.engine.dialect)
            result = work(tx)
            if tx.is_discarded:
                session.connection.rollback()
                self._idle.append(session)
                return result
            if tx.marks and self._on_marks:
                marks.save(tx)
            if mode is not Mode.GLANCE:
                self._commit(session)
        except BaseException as error:
            self._abandon(session, error)
            raise
        self._idle.append(session)
        if tx.marks and self._on_marks:
            self._on_marks()
        return result

    def _abandon(self, session: Session, error: BaseException) -> None:
        with suppress(self._driver_error):
            session.connection.rollback()
            if isinstance(error, KaonError) and not isinstance(error, Unavailable):
                self._idle.append(session)
                return
        session.connection.close()  # its state is not known

    def _commit(self, session: Session) -> None:
        try:
            session.cursor.execute("COMMIT")
        except self._driver_error as error:
            if self.backend.diagnose(error) is not Trouble.DISCONNECTED:
                raise
            # The commit may have landed, so the work must not run again.
            self.close()
            raise Unavailable(
                "The database went away during the commit. Check whether the change was made."
            ) from error
