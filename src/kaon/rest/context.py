"""What a rule needs at hand: the transaction, the caller and the settings."""

import time
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Protocol, TypeVar

from kaon.rest.caller import Caller
from kaon.rest.http import Request
from kaon.settings import Settings
from kaon.store.database import Database
from kaon.store.transaction import Transaction

T = TypeVar("T")


def timestamp(seconds: float | None = None) -> str:
    """The form that is both stored and sent. It sorts as text."""
    return time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime(seconds))


@dataclass(slots=True)
class Context:
    tx: Transaction
    caller: Caller
    settings: Settings
    query: Mapping[str, list[str]] = field(default_factory=dict)
    now: str = field(default_factory=timestamp)
    # What the `Writer` hands to this run of the transaction.
    outside: object = None


class Writer(Protocol):
    """Stands in for `Database.write` where rules also change something outside the database."""

    def __call__(self, work: Callable[[Transaction, object], T]) -> T: ...


@dataclass(frozen=True)
class Service:
    """Gives a request its one transaction."""

    database: Database
    settings: Settings
    writer: Writer | None = None

    def read(self, request: Request, work: Callable[[Context], T]) -> T:
        return self.database.read(lambda tx: work(self._context(tx, request)))

    def write(self, request: Request, work: Callable[[Context], T]) -> T:
        if self.writer:
            return self.writer(lambda tx, outside: work(self._context(tx, request, outside)))
        return self.database.write(lambda tx: work(self._context(tx, request)))

    def _context(self, tx: Transaction, request: Request, outside: object = None) -> Context:
        return Context(tx, request.caller, self.settings, request.query, outside=outside)
