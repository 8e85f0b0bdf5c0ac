"""Password hashing. It is slow on purpose, so do it outside transactions."""

import hmac
import secrets
import threading
from collections.abc import Iterator
from contextlib import contextmanager

from argon2 import PasswordHasher
from argon2.exceptions import VerifyMismatchError

from kaon import turns

# OWASP's minimum for Argon2id.
_HASHER = PasswordHasher(memory_cost=19 * 1024, time_cost=2, parallelism=1)
# Each hash takes 19 MiB, and a flood of logins must not take that for every thread.
_HASHING = threading.BoundedSemaphore(2)
_RECEIPT_KEY = secrets.token_bytes()


@contextmanager
def hashing() -> Iterator[None]:
    """The right to hash. Meanwhile other requests have this one's turn."""
    with turns.switch(None), _HASHING:
        yield


def digest(password: str) -> str:
    with hashing():
        return _HASHER.hash(password)


def matches(password: str, stored: str | None) -> bool:
    with hashing():
        return verify(password, stored)


def verify(password: str, stored: str | None) -> bool:
    """Call it within `hashing`.

    As slow when nothing is stored, so that the time taken does not tell who has an account.
    """
    if stored is None:
        _HASHER.hash(password)
        return False
    try:
        return _HASHER.verify(stored, password)
    except VerifyMismatchError:
        return False


def receipt(password: str, stored: str | None) -> bytes:
    """Quick, and only for memory: it shows that these two are the same as before."""
    return hmac.digest(_RECEIPT_KEY, f"{stored} {password}".encode(), "sha256")
