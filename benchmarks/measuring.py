"""Clocks, and the figure that a measurement yields."""

import statistics
import time
from dataclasses import dataclass

from tests.support.waiting import eventually


@dataclass(frozen=True)
class Figure:
    """`target` is the value to stay under, `at_least` one to reach. Without, it only informs."""

    what: str
    value: float
    target: float | None = None
    unit: str = "ms"
    at_least: float | None = None

    @property
    def missed(self):
        if self.at_least is not None:
            return self.value < self.at_least
        return self.target is not None and self.value >= self.target

    def __str__(self):
        line = f"{self.what:60}{self.value:9.1f} {self.unit}"
        if self.target is None and self.at_least is None:
            return line
        goal = f"under {self.target}" if self.at_least is None else f"at least {self.at_least}"
        return f"{line}   target: {goal} {self.unit}{'   MISSED' * self.missed}"


class Text(str):
    """A line among the figures, such as the row of a table."""

    missed = False


def timed(work, *arguments):
    """The milliseconds that `work` took, and its result."""
    start = time.perf_counter()
    result = work(*arguments)
    return (time.perf_counter() - start) * 1000, result


def median_ms(work, items):
    return statistics.median(timed(work, item)[0] for item in items)


def wait_for_ovn(server):
    """Until OVN has caught up, so that no earlier work runs beside what is timed."""

    def in_step():
        return server.admin.request("GET", "/v2.0/kaon/ovn-diff").body.get("differences") == []

    eventually(in_step, 60, "OVN to match the database")
