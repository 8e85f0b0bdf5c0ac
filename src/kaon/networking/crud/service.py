"""Gives a request its one transaction."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Protocol, TypeVar

from kaon.networking.model.context import Context
from kaon.networking.model.ledger import BuiltIn, Ledger
from kaon.rest.http import Request
from kaon.settings import Settings
from kaon.store.database import Database
from kaon.store.transaction import Transaction

T = TypeVar("T")


class Writer(Protocol):
    """Stands in for `Database.write` where Placement is outside the database."""

    def __call__(self, work: Callable[[Transaction, Ledger], T]) -> T: ...


@dataclass(frozen=True)
class Service:
    database: Database
    settings: Settings
    writer: Writer | None = None

    def read(self, request: Request, work: Callable[[Context], T]) -> T:
        return self.database.read(lambda tx: work(self._context(request, tx, BuiltIn(tx), False)))

    def write(self, request: Request, work: Callable[[Context], T]) -> T:
        if not self.settings.notifications:
            return self._write(request, work)
        from kaon.networking.crud.messages import Messages

        messages = Messages(request, self.settings.notifications)
        result = self._write(request, partial(messages.collect, work))
        messages.log()
        return result

    def _write(self, request: Request, work: Callable[[Context], T]) -> T:
        if self.writer:
            return self.writer(lambda tx, ledger: work(self._context(request, tx, ledger, True)))
        return self.database.write(lambda tx: work(self._context(request, tx, BuiltIn(tx), True)))

    def _context(
        self, request: Request, tx: Transaction, placement: Ledger, is_write: bool
    ) -> Context:
        tx.project_id = request.caller.project_id or ""
        return Context(tx, request.caller, self.settings, placement, request.query, is_write)
