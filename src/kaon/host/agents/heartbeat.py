"""When an agent reports, and what it does while the server is away.

Every wait is random, so hosts that power on together, or that lose the same server, drift apart.
Every report holds the whole state, so one that is lost needs no other cure than the next.
"""

import random
import time
from collections.abc import Callable, Mapping, Set
from datetime import UTC, datetime
from http import HTTPStatus
from typing import Any

from kaon.errors import ApiError, KaonError
from kaon.host.agents.config import Config
from kaon.host.problems import Problems
from kaon.remote.cloud import Service

# A server accepts a report before it is stored, and two workers may store two out of order. So a
# change is reported twice. The first report is not, which would double a whole site's.
REPEAT_SECONDS = 2
FIRST_RETRY_SECONDS, LAST_RETRY_SECONDS = 0.5, 10
MAX_IGNORED_CHARACTERS = 1000
_REFUSALS = (400, 401, 403, 404)
_BAD_TOKEN = "its token is unknown or revoked. An admin makes one with `kaon agent token issue`."


class Misconfigured(KaonError):
    """Waiting will not help, so the agent ends."""


def jittered(seconds: float) -> float:
    return random.uniform(seconds / 2, seconds)


class Heartbeat:
    def __init__(
        self, server: Service, kind: str, config: Config, say: Callable[[str], None]
    ) -> None:
        self._server, self._kind, self._config, self._say = server, kind, config, say
        self._constant = {
            "started_at": datetime.now(UTC).isoformat(timespec="microseconds"),
            "resource_options": config.resource_options(),
            "availability_zone": config.availability_zone,
        }
        self._problems = Problems(say)
        self._accepted: dict[str, Any] | None = None
        self._interval = float(LAST_RETRY_SECONDS)
        self._retry = 0.0
        self._due = 0.0

    @property
    def seconds_left(self) -> float:
        return max(0.0, self._due - time.monotonic())

    def beat(self, devices: Set[str], configurations: Mapping[str, Any], **more: Any) -> None:
        """Report if it is time, or if there is news and the server was there last time."""
        ignored = "\n".join(self._config.ignored)[:MAX_IGNORED_CHARACTERS].splitlines()
        report = {
            **self._constant,
            **more,
            "devices": sorted(devices),
            "configurations": {**configurations, "ignored_options": ignored},
        }
        is_news = report != self._accepted
        if self.seconds_left and (self._retry or not is_news):
            return
        try:
            reply = self._server.put(f"agents/{self._kind}", {"report": report})
        except KaonError as error:
            self._fail(error)
            return
        if self._retry or self._accepted is None:
            self._say(f"Reporting to {self._config.url} as host {self._config.host}.")
        self._problems.note()
        self._interval = reply["report_interval"]
        is_change = is_news and self._accepted is not None
        self._wait(min(self._interval, REPEAT_SECONDS) if is_change else self._interval)
        self._accepted, self._retry = report, 0.0

    def _fail(self, error: KaonError) -> None:
        cause = str(error)
        if isinstance(error, ApiError) and error.status in _REFUSALS:
            reason = _BAD_TOKEN if error.status == HTTPStatus.UNAUTHORIZED else error
            cause = f"The server refuses the report of host {self._config.host}: {reason}"
            if self._accepted is None:
                raise Misconfigured(cause) from None
        self._problems.note(cause)
        self._retry = min(2 * self._retry or FIRST_RETRY_SECONDS, LAST_RETRY_SECONDS)
        self._wait(min(self._retry, self._interval))

    def _wait(self, seconds: float) -> None:
        self._due = time.monotonic() + jittered(seconds)
