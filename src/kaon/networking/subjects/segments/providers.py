"""What publishing a segment asks of a Placement, and the built-in one's answer.

An outside Placement's answer is in `subjects.bandwidth.outside`. No call may run in a transaction.
"""

from collections.abc import Collection, Mapping
from typing import Protocol

from kaon.placement import ledger, providers, trees
from kaon.placement.ledger import Inventory, Provider
from kaon.store.database import Database
from kaon.store.transaction import Transaction


class Directory(Protocol):
    def providers(self) -> list[Provider]: ...

    def members(self, aggregate: str, /) -> list[Provider]: ...

    def aggregates(self, provider_id: str, /) -> set[str]:
        """Empty if there is no such provider."""

    def ensure_stock(
        self, provider_id: str, name: str, inventories: Mapping[str, Inventory], /
    ) -> None:
        """A root with exactly these. It keeps the traits that an operator gave it."""

    def regroup(
        self, provider_id: str, /, *, join: Collection[str] = (), leave: Collection[str] = ()
    ) -> None:
        """Change its aggregates, if it still exists."""

    def delete_if_unused(self, provider_id: str, /) -> bool: ...


class BuiltIn:
    def __init__(self, database: Database) -> None:
        self._read, self._write = database.read, database.write

    def providers(self) -> list[Provider]:
        return self._read(providers.everything)

    def members(self, aggregate: str) -> list[Provider]:
        return self._read(lambda tx: providers.in_any_aggregate(tx, [aggregate]))

    def aggregates(self, provider_id: str) -> set[str]:
        found = self._read(lambda tx: ledger.provider(tx, provider_id))
        return set(found.aggregates if found else ())

    def ensure_stock(
        self, provider_id: str, name: str, inventories: Mapping[str, Inventory]
    ) -> None:
        def work(tx: Transaction) -> None:
            trees.lock(tx)
            found = providers.hold(tx, [provider_id]).get(provider_id)
            traits = found.traits if found else ()
            ledger.ensure_provider(tx, provider_id, name, None, traits, inventories)

        self._write(work, durable=False)  # a start looks at every segment

    def regroup(
        self, provider_id: str, *, join: Collection[str] = (), leave: Collection[str] = ()
    ) -> None:
        self._write(lambda tx: ledger.regroup(tx, provider_id, join, leave), durable=False)

    def delete_if_unused(self, provider_id: str) -> bool:
        return self._write(lambda tx: ledger.delete_if_unused(tx, provider_id))
