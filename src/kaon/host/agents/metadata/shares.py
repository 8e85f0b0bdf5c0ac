"""What one guest may take of the agent, so that it delays no other."""

import time
from collections.abc import Sequence

from kaon.host.agents.metadata.config import Rate

MAX_CONNECTIONS = 16


class Share:
    """For each rate, a bucket of requests that fills at that rate."""

    def __init__(self, rates: Sequence[Rate]) -> None:
        self.connections = 0
        self._rates = rates
        self._left = [float(limit) for limit, _ in rates]
        self._filled_at = time.monotonic()

    @property
    def is_unused(self) -> bool:
        """Whether it is as good as new."""
        longest = max(seconds for _, seconds in self._rates)
        return not self.connections and time.monotonic() > self._filled_at + longest

    def take_request(self) -> bool:
        now = time.monotonic()
        passed, self._filled_at = now - self._filled_at, now
        self._left = [
            min(limit, left + passed * limit / seconds)
            for left, (limit, seconds) in zip(self._left, self._rates, strict=True)
        ]
        if min(self._left) < 1:
            return False
        self._left = [left - 1 for left in self._left]
        return True
