"""Reads Placement, and singles out the consumers that hold other than their ports claim."""

import time
from collections import Counter
from collections.abc import Callable, Collection, Iterable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from typing import TYPE_CHECKING, TypeVar

from sqlalchemy import select

from kaon.errors import Unavailable
from kaon.networking.model.ledger import Amounts, consumers_in
from kaon.networking.subjects.bandwidth.requests import UNITS
from kaon.placement import ledger, providers
from kaon.placement.ledger import Consumer, Provider
from kaon.placement.tables import allocations
from kaon.store.schema import among
from kaon.store.transaction import Transaction

if TYPE_CHECKING:
    from kaon.networking.subjects.bandwidth.outside.client import Client

T = TypeVar("T")

PATIENCE_SECONDS = 40
CALLS_AT_ONCE = 4

_HELD = select(allocations).where(among(allocations.c.resource_class, "classes"))


@dataclass(frozen=True)
class Survey:
    providers: dict[str, Provider]
    # None for one that holds nothing.
    suspects: dict[str, Consumer | None]


def of_network(amounts: Amounts) -> Amounts:
    """Bandwidth and packet rate. All else is Nova's."""
    return Counter({key: amount for key, amount in amounts.items() if key[2] in UNITS})


def built_in(tx: Transaction, claimed: Amounts, only: set[str] | None) -> Survey:
    if only is None:
        rows = tx.tuples(_HELD, classes=list(UNITS))
        only = differing(claimed, Counter({tuple(key): amount for *key, amount in rows}))
    found = ledger.consumers(tx, only)
    return Survey(_by_id(providers.everything(tx)), {key: found.get(key) for key in only})


def outside(
    client: "Client", provider_ids: Collection[str], claimed: Amounts, only: set[str] | None
) -> Survey:
    """One call for each of these providers, and one for each suspect. Raises `Unavailable`."""
    deadline = time.monotonic() + PATIENCE_SECONDS

    def ask(method: Callable[[str], T], keys: Iterable[str]) -> list[T]:
        def in_time(key: str) -> T:
            if time.monotonic() > deadline:
                raise Unavailable(f"Placement needs over {PATIENCE_SECONDS} s to tell it all.")
            return method(key)

        with ThreadPoolExecutor(CALLS_AT_ONCE) as pool:
            return list(pool.map(in_time, keys))

    known = _by_id(client.providers())
    if only is None:
        held: Amounts = Counter()
        for amounts in ask(client.held_on, known.keys() & provider_ids):
            held.update(of_network(amounts))
        only = differing(claimed, held)
    return Survey(known, {consumer.id: consumer for consumer in ask(client.consumer, only)})


def differing(one: Amounts, other: Amounts) -> set[str]:
    """The consumers whose amounts differ."""
    return consumers_in((one - other) + (other - one))


def _by_id(found: list[Provider]) -> dict[str, Provider]:
    return {provider.id: provider for provider in found}
