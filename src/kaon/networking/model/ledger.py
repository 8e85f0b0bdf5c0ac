"""What the rules of guarantees ask of a Placement, and the built-in one's answer.

An outside Placement's answer is in `subjects.bandwidth.outside`.
"""

from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Mapping
from functools import partial
from typing import Protocol

from kaon.placement import ledger
from kaon.placement.ledger import Consumer, Inventory, Owner, Provider
from kaon.store.transaction import Transaction

# By consumer, provider and resource class.
Amounts = Counter[tuple[str, str, str]]


class _Reader(Protocol):
    def provider(self, provider_id: str, /) -> Provider | None:
        """With its traits."""

    def stock(self, provider_id: str, /) -> Provider | None:
        """With its inventories and usage."""


class Registry(_Reader, Protocol):
    """For offers. Each method does what its namesake in `placement.ledger` does."""

    def ensure_root(self, name: str, /) -> Provider: ...

    def ensure_provider(
        self,
        provider_id: str,
        name: str,
        parent_id: str | None,
        traits: Collection[str],
        inventories: Mapping[str, Inventory],
        /,
    ) -> object: ...

    def delete_if_unused(self, provider_id: str, /) -> bool: ...


class Ledger(_Reader, Protocol):
    """For claims: Placement as one transaction sees it. What it changes is undone with that."""

    def tree(self, provider_id: str, /) -> list[Provider]:
        """With no more than their names and parents."""

    def consumers(self, consumer_ids: Collection[str]) -> Iterable[Consumer]: ...

    def hold(self, consumer_ids: Collection[str], provider_ids: Collection[str], /) -> None:
        """Before several exchanges, which would each take their own locks."""

    def exchange(self, old: Amounts, new: Amounts, owners: Mapping[str, Owner]) -> None:
        """Give up `old` and take `new`, or refuse as `placement.ledger.adjust` does."""


class BuiltIn:
    def __init__(self, tx: Transaction) -> None:
        self._tx = tx
        self.provider = self.stock = partial(ledger.provider, tx)
        self.tree = partial(ledger.tree, tx)
        self.hold = partial(ledger.hold, tx)
        self.ensure_root = partial(ledger.ensure_root, tx)
        self.ensure_provider = partial(ledger.ensure_provider, tx)
        self.delete_if_unused = partial(ledger.delete_if_unused, tx)

    def consumers(self, consumer_ids: Collection[str]) -> Iterable[Consumer]:
        """They stay locked."""
        return ledger.consumers(self._tx, consumer_ids, hold=True).values()

    def exchange(self, old: Amounts, new: Amounts, owners: Mapping[str, Owner]) -> None:
        change = net_change(old, new, amounts_of(self.consumers(consumers_in(old + new))))
        ledger.adjust(self._tx, nested(change), owners)


def net_change(old: Amounts, new: Amounts, held: Amounts) -> Amounts:
    """Signed. Someone may have freed `old` through Placement's own API, and it is freed once."""
    change = new.copy()
    change.subtract(old & held)
    return change


def consumers_in(amounts: Amounts) -> set[str]:
    return {consumer_id for consumer_id, _, _ in amounts}


def amounts_of(consumers: Iterable[Consumer]) -> Amounts:
    return Counter(
        {
            (consumer.id, provider_id, name): amount
            for consumer in consumers
            for provider_id, resources in consumer.allocations.items()
            for name, amount in resources.items()
        }
    )


def nested(amounts: Amounts) -> dict[str, dict[str, dict[str, int]]]:
    by_consumer: dict[str, dict[str, dict[str, int]]] = defaultdict(lambda: defaultdict(dict))
    for (consumer_id, provider_id, name), amount in amounts.items():
        by_consumer[consumer_id][provider_id][name] = amount
    return by_consumer
