"""Limits on wrong passwords.

Failures count against the address that they come from, and never against the user alone, so a
stranger elsewhere locks nobody out. Each worker keeps its own counts.
"""

import math
import threading
import time
from collections import OrderedDict
from collections.abc import Hashable, Sequence
from contextlib import suppress
from ipaddress import IPv4Address, IPv6Address, IPv6Network, ip_address, ip_network
from typing import Any

import structlog

from kaon.errors import TooManyRequests
from kaon.identity import passwords
from kaon.rest.http import Request

log = structlog.get_logger()

# Failures at once, and the seconds after which one more is allowed.
AS_ONE_USER = 10, 6.0
AS_ANY_USERS = 100, 0.5
MAX_REMEMBERED = 10_000
# Of a worker's 16 threads, so that logins leave some to other requests.
MAX_WAITING = 12


class _Recent(OrderedDict[Hashable, Any]):
    def remember(self, key: Hashable, value: Any) -> None:
        self[key] = value
        self.move_to_end(key)
        if len(self) > MAX_REMEMBERED:
            self.popitem(last=False)


class _Failures:
    """A leaky bucket for each key, kept as the time at which it will be empty."""

    def __init__(self, burst: int, seconds_each: float) -> None:
        self._room, self._seconds_each = (burst - 1) * seconds_each, seconds_each
        self._empty_at = _Recent()

    def wait(self, key: Hashable) -> float:
        return float(self._empty_at.get(key, -math.inf) - self._room - time.monotonic())

    def add(self, key: Hashable) -> None:
        start = max(self._empty_at.get(key, -math.inf), time.monotonic())
        self._empty_at.remember(key, start + self._seconds_each)


class Throttle:
    """`proxies` are the networks whose X-Forwarded-For is believed."""

    def __init__(self, proxies: Sequence[str] = ()) -> None:
        self._proxies = list(map(ip_network, proxies))
        self._as_user, self._as_any = _Failures(*AS_ONE_USER), _Failures(*AS_ANY_USERS)
        # The last right password of each user from each address, as `passwords.receipt`.
        self._proven = _Recent()
        self._lock = threading.Lock()
        self._waiting = threading.BoundedSemaphore(MAX_WAITING)

    def matches(self, request: Request, who: str, password: str, stored: str | None) -> bool:
        """As `passwords.matches`. A right password is hashed once, so floods do not delay it."""
        source, receipt = self._source(request), passwords.receipt(password, stored)
        key = source, who
        if self._is_proven(key, receipt):
            return True
        if not self._waiting.acquire(blocking=False):
            raise TooManyRequests("Too many logins are in progress. Try again.", 1)
        try:
            with passwords.TURNS:  # those that waited meet the failures of those before them
                is_right = self._is_proven(key, receipt) or passwords.verify(password, stored)
                with self._lock:
                    if is_right:
                        self._proven.remember(key, receipt)
                    else:
                        self._as_user.add(key)
                        self._as_any.add(source)
        finally:
            self._waiting.release()
        if not is_right:
            # What was typed for an unknown user may be a password.
            log.warning("wrong password", source=source, user_id=who if stored else None)
        return is_right

    def _is_proven(self, key: tuple[str, str], receipt: bytes) -> bool:
        """Refuses first, or guesses could go on, and at no cost."""
        proven = self._proven.get(key)
        # Whoever has logged in from this address is not held back by their neighbours there.
        seconds = max(self._as_user.wait(key), 0 if proven else self._as_any.wait(key[0]))
        if seconds > 0:
            seconds = math.ceil(seconds)
            message = f"Too many failed logins came from {key[0]}. Try again in {seconds} s."
            raise TooManyRequests(message, seconds)
        return proven == receipt

    def _source(self, request: Request) -> str:
        address = _address(request.raw.remote_addr)
        hops = (request.header("X-Forwarded-For") or "").split(",")
        with suppress(ValueError):  # then the proxy itself is the source
            while hops and any(address in network for network in self._proxies):
                address = _address(hops.pop())
        # One IPv6 machine has a whole /64 to choose from.
        return str(address if address.version == 4 else IPv6Network((int(address), 64), False))


def _address(text: str) -> IPv4Address | IPv6Address:
    address = ip_address(text.strip())
    return getattr(address, "ipv4_mapped", None) or address
