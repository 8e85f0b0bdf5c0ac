"""Group commit: a process's threads share SQLite's one writer, and the cost of reaching the disk.

Whoever finds the writer free does its own work and that of all who wait, and commits once. Each
piece of work still stands or falls alone, and none returns before the commit. A lone writer never
waits for company.
"""

import threading
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from kaon.store.backends import WAIT_SECONDS, too_busy
from kaon.store.transaction import Transaction


@dataclass(slots=True, eq=False)
class Job:
    work: Callable[[Transaction], Any]
    durable: bool
    result: Any = None
    error: BaseException | None = None
    is_done: bool = False


class GroupCommit:
    """`commit` runs jobs in one transaction, and gives each its result or its error."""

    def __init__(self, commit: Callable[[list[Job]], None]) -> None:
        self._commit = commit
        self._changed = threading.Condition(threading.Lock())
        self._waiting: list[Job] = []
        self._is_busy = False

    def run(self, job: Job) -> Any:
        if batch := self._wait(job):
            try:
                self._commit(batch)
            except BaseException as error:
                for each in batch:
                    each.error = error
            with self._changed:
                for each in batch:
                    each.is_done = True
                self._is_busy = False
                self._changed.notify_all()
        if job.error:
            raise job.error
        return job.result

    def _wait(self, job: Job) -> list[Job]:
        """The jobs that this thread must run; none if another has run this one."""
        with self._changed:
            self._waiting.append(job)
            while self._is_busy and not job.is_done:
                if not self._changed.wait(WAIT_SECONDS) and job in self._waiting:
                    self._waiting.remove(job)
                    raise too_busy()
            if job.is_done:
                return []
            batch, self._waiting, self._is_busy = self._waiting, [], True
            return batch
