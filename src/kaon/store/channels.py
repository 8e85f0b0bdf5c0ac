"""How a transaction's statements reach the database."""

from collections.abc import Sequence
from typing import Any, Protocol

from sqlalchemy.engine.interfaces import DBAPICursor

Arguments = Sequence[object]


class Channel(Protocol):
    """Statements run in the order given.

    One that is only sent may wait for the next that needs an answer, which then raises its error.
    """

    def rows(self, sql: str, arguments: Arguments) -> Sequence[Any]: ...

    def count(self, sql: str, arguments: Arguments) -> int:
        """Of the rows that it changed."""

    def send(self, sql: str, arguments: Arguments = ()) -> None: ...

    def send_each(self, sql: str, each: Sequence[Arguments]) -> None: ...

    def settle(self) -> None:
        """Returns once all that was sent has run."""


class Direct:
    """Runs each statement at once."""

    def __init__(self, cursor: DBAPICursor) -> None:
        self._cursor = cursor

    def rows(self, sql: str, arguments: Arguments) -> Sequence[Any]:
        self._cursor.execute(sql, arguments)
        return self._cursor.fetchall()

    def count(self, sql: str, arguments: Arguments) -> int:
        self._cursor.execute(sql, arguments)
        return self._cursor.rowcount

    def send(self, sql: str, arguments: Arguments = ()) -> None:
        self._cursor.execute(sql, arguments)

    def send_each(self, sql: str, each: Sequence[Arguments]) -> None:
        self._cursor.executemany(sql, each)

    def settle(self) -> None:
        pass
