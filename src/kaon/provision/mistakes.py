"""Collects what is wrong with a file, so that one run reports all of it."""

from collections.abc import Hashable, Iterable
from difflib import get_close_matches
from pathlib import Path

from kaon.errors import KaonError
from kaon.wording import counted

MAX_SHOWN = 100


class Mistakes:
    """A message is kept once for each line, though a role's defaults reach many hosts.

    One that names a host is made to count as the same by its `kind`.
    """

    def __init__(self, path: Path) -> None:
        self.path = path
        self._errors: dict[tuple[int, Hashable], str] = {}
        self._warnings: dict[tuple[int, Hashable], str] = {}

    def error(self, line: int, message: str, kind: Hashable = None) -> None:
        self._errors.setdefault((line, kind or message), message)

    def warn(self, line: int, message: str, kind: Hashable = None) -> None:
        """Line 0 is the file as a whole."""
        self._warnings.setdefault((line, kind or message), f"warning: {message}")

    @property
    def warnings(self) -> list[str]:
        return self._located(self._warnings)

    def check(self) -> None:
        if self._errors:
            raise self.failure()

    def failure(self) -> KaonError:
        count = len(self._errors)
        heading = f"Nothing was changed: {self.path} has {counted(count, 'mistake')}."
        return KaonError("\n".join([heading, *self._located(self._errors)]))

    def _located(self, found: dict[tuple[int, Hashable], str]) -> list[str]:
        lines = [
            f"{self.path}:{line}: {message}" if line else f"{self.path}: {message}"
            for (line, _), message in sorted(found.items(), key=lambda item: item[0][0])
        ]
        more = len(lines) - MAX_SHOWN
        return [*lines[:MAX_SHOWN], f"... and {more} more."] if more > 0 else lines


def some(names: Iterable[str], most: int = 8) -> str:
    names = list(names)
    return ", ".join(names[:most]) + (f" and {len(names) - most} more" if names[most:] else "")


def choices(given: str, known: Iterable[str]) -> str:
    """The remedy for a name that does not exist."""
    known = sorted(known)
    if close := get_close_matches(given[:80].lower(), known, 1, 0.75):
        return f"Did you mean {close[0]}?"
    return f"Choose from: {some(known, 25)}." if known else "There are none."
