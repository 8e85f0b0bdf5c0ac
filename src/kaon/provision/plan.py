"""A plan is made by reading alone. It can be shown, or carried out step by step."""

import sys
import time
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor, as_completed
from dataclasses import dataclass, field
from typing import Any, NamedTuple

BATCH = 100  # Neutron answers a bulk request of this size well within a proxy's timeout

Job = Callable[[], Any]


class Change(NamedTuple):
    action: str
    kind: str
    name: str
    detail: str = ""


class Step(NamedTuple):
    title: str
    jobs: list[tuple[Job, int]]  # each with the number of things that it does
    in_order: bool


@dataclass
class Plan:
    changes: list[Change] = field(default_factory=list)
    _steps: list[Step] = field(default_factory=list)

    def note(self, action: str, kind: str, name: str, detail: str = "") -> None:
        self.changes.append(Change(action, kind, name, detail))

    def step(self, title: str, jobs: Iterable[Job], *, in_order: bool = False) -> None:
        self._steps.append(Step(title, [(job, 1) for job in jobs], in_order))

    def batches(self, title: str, work: Callable[[list[Any]], Any], items: list[Any]) -> None:
        """In order, so that hosts take a pool's addresses in the order of the file."""

        def job(batch: list[Any]) -> tuple[Job, int]:
            return lambda: work(batch), len(batch)

        jobs = [job(items[start : start + BATCH]) for start in range(0, len(items), BATCH)]
        self._steps.append(Step(title, jobs, True))

    def carry_out(self, concurrency: int) -> None:
        """Stops at the first failure. The next plan starts from whatever was done."""
        progress = Progress()
        for title, jobs, in_order in self._steps:
            progress.begin(title, sum(size for _, size in jobs))
            if in_order:
                for job, size in jobs:
                    job()
                    progress.advance(size)
                continue
            pool = ThreadPoolExecutor(concurrency)
            try:
                for future in as_completed([pool.submit(job) for job, _ in jobs]):
                    future.result()
                    progress.advance()
            finally:
                pool.shutdown(cancel_futures=True)


class Progress:
    """A line on stderr at most every second, so a short run says nothing."""

    def __init__(self) -> None:
        self._shown_at = time.monotonic()

    def begin(self, title: str, total: int) -> None:
        self._title, self._done, self._total = title, 0, total

    def advance(self, count: int = 1) -> None:
        self._done += count
        if self._done < self._total and time.monotonic() - self._shown_at >= 1:
            self._shown_at = time.monotonic()
            print(f"{self._title}: {self._done} of {self._total}", file=sys.stderr)
