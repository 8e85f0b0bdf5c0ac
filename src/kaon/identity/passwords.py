"""Password hashing. It is slow on purpose, so do it outside transactions."""

import threading

from argon2 import PasswordHasher
from argon2.exceptions import VerifyMismatchError

# OWASP's minimum for Argon2id.
_HASHER = PasswordHasher(memory_cost=19 * 1024, time_cost=2, parallelism=1)
# Each hash takes 19 MiB, and a flood of logins must not take that for every thread.
_TURNS = threading.BoundedSemaphore(2)


def digest(password: str) -> str:
    with _TURNS:
        return _HASHER.hash(password)


def matches(password: str, stored: str | None) -> bool:
    """As slow when nothing is stored, so that the time taken does not tell who has an account."""
    if stored is None:
        digest(password)
        return False
    try:
        with _TURNS:
            return _HASHER.verify(stored, password)
    except VerifyMismatchError:
        return False
