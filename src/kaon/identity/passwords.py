"""Password hashing. It is slow on purpose, so do it outside transactions."""

import hmac
import secrets
import threading

from argon2 import PasswordHasher
from argon2.exceptions import VerifyMismatchError

# OWASP's minimum for Argon2id.
_HASHER = PasswordHasher(memory_cost=19 * 1024, time_cost=2, parallelism=1)
# Each hash takes 19 MiB, and a flood of logins must not take that for every thread.
TURNS = threading.BoundedSemaphore(2)
_RECEIPT_KEY = secrets.token_bytes()


def digest(password: str) -> str:
    with TURNS:
        return _HASHER.hash(password)


def matches(password: str, stored: str | None) -> bool:
    with TURNS:
        return verify(password, stored)


def verify(password: str, stored: str | None) -> bool:
    """For a caller that holds a turn.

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
