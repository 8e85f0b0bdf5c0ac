"""Placement for the rest of Kaon: plain calls inside the caller's own transaction.

    read      `provider`, `provider_named`, `tree`, `consumers`
    offer     `ensure_root`, `ensure_provider`, `regroup`, `delete_if_unused`
    claim     `hold`, `adjust`

A function that refuses has changed no provider and no allocation, so its caller may catch the
error and go on. Returned values are copies: later changes do not show in them.

On PostgreSQL, locks are taken in this order: the shape of the trees (`ensure_root`,
`ensure_provider`, `delete_if_unused`), then consumers, then providers. Each call keeps to it. A
transaction that makes several calls out of this order is still correct, but may deadlock and run
again; so gather all deltas into one `adjust`, or `hold` first what they will touch.

A *placeholder* is the root of a host that no compute service has reported. When a client creates a
root with its name, it gets that client's UUID and keeps all else. So remember a root by its name.
"""

import uuid
from collections.abc import Collection, Mapping

from kaon.errors import Conflict
from kaon.placement import providers, trees, uuids
from kaon.placement.allocations import Book, OverCapacity, Shortfall, entries
from kaon.placement.allocations import read as consumers
from kaon.placement.model import Allocations, Consumer, Inventory, Owner, Provider
from kaon.placement.names import CLASSES, TRAITS
from kaon.placement.providers import get as provider
from kaon.placement.providers import named as provider_named
from kaon.placement.trees import around as tree
from kaon.store.transaction import Transaction

__all__ = [
    "Allocations",
    "Consumer",
    "Inventory",
    "OverCapacity",
    "Owner",
    "Provider",
    "Shortfall",
    "adjust",
    "consumers",
    "delete_if_unused",
    "ensure_provider",
    "ensure_root",
    "hold",
    "provider",
    "provider_named",
    "regroup",
    "tree",
]


def ensure_root(tx: Transaction, name: str) -> Provider:
    """The provider of this name, or else a new placeholder. Its ID holds for the transaction."""
    trees.lock(tx)
    found = providers.named(tx, name)
    return found or trees.create(tx, str(uuid.uuid4()), name, None, placeholder=True)


def ensure_provider(
    tx: Transaction,
    provider_id: str,
    name: str,
    parent_id: str | None,
    traits: Collection[str] = (),
    inventories: Mapping[str, Inventory] | None = None,
) -> Provider:
    """Make a provider exactly so, creating custom traits and classes. Writes only what differs.

    Raises `Conflict` if another provider has the name, or an inventory that is in use would go;
    `BadRequest` if the parent is missing or a trait or class is misspelled. The caller vouches for
    the numbers: each is at most 2**31 - 1, and all but `reserved` are positive.
    """
    wanted = dict(inventories or {})
    trees.lock(tx)
    current = providers.hold(tx, [provider_id]).get(provider_id)
    if current:
        providers.check_droppable(current, wanted)
    TRAITS.ensure(tx, {*traits} - current.traits if current else traits)
    CLASSES.ensure(tx, wanted.keys() - current.inventories.keys() if current else wanted)
    if current:
        trees.move(tx, current, name, parent_id)
    else:
        current = trees.create(tx, provider_id, name, parent_id)
        if parent_id:  # a new root may have taken a placeholder's belongings over
            providers.furnish(tx, current, traits, wanted)
    providers.set_traits(tx, current, traits)
    if wanted != current.inventories:
        providers.set_inventories(tx, current, wanted)
    return current


def regroup(
    tx: Transaction, provider_id: str, join: Collection[str], leave: Collection[str]
) -> None:
    """Change the aggregates of a provider, if it exists."""
    if not (found := providers.hold(tx, [provider_id]).get(provider_id)):
        return
    before = providers.aggregates_as_sent(tx, found)
    kept = [each for each in before if uuids.canonical(each) not in leave]
    if (after := kept + sorted(set(join) - found.aggregates)) != before:
        providers.set_aggregates(tx, found, after)
        providers.advance(tx, [found])


def delete_if_unused(tx: Transaction, provider_id: str) -> bool:
    """Says whether the provider is gone: it stays if it has allocations or children."""
    try:
        trees.delete(tx, provider_id)
    except Conflict:
        return False
    return True


def hold(tx: Transaction, consumer_ids: Collection[str], provider_ids: Collection[str]) -> None:
    """Lock these in the right order, so that later calls may come in any."""
    if tx.has_concurrent_writers:
        Book(tx, consumer_ids, provider_ids)


def adjust(
    tx: Transaction, deltas: Mapping[str, Allocations], owners: Mapping[str, Owner] | None = None
) -> None:
    """Add signed amounts, by consumer, provider and class, to what is held: all of them or none.

    `owners` must name each consumer that may not exist yet; one that exists keeps its owner. A
    consumer that ends up empty is deleted. No amount goes below zero, so to free what is already
    gone does nothing. Consumers and providers whose amounts change get a new generation.

    Only increases are checked. Raises `OverCapacity` for a lack of room or of inventory, a plain
    `Conflict` for an amount that the inventory's units forbid, and `BadRequest` for a provider
    that does not exist.
    """
    book = Book(tx, deltas, (key for delta in deltas.values() for key in delta))
    sums = {key: _plus(book.held_by(key), delta) for key, delta in deltas.items()}
    wanted = {key: held for key, held in sums.items() if held != book.held_by(key)}
    book.check_room(wanted)
    changed = set()
    for key, held in wanted.items():
        for provider_id, name, delta in entries(deltas[key]):
            if delta > 0:
                book.check_units(provider_id, name, held[provider_id][name])
            if held.get(provider_id) != book.held_by(key).get(provider_id):
                changed.add(provider_id)
    if wanted:
        new = wanted.keys() - book.consumers
        book.write(wanted, {key: (owners or {})[key] for key in new}, advancing=changed)


def _plus(held: Allocations, delta: Allocations) -> Allocations:
    amounts = {(provider_id, name): amount for provider_id, name, amount in entries(held)}
    for provider_id, name, change in entries(delta):
        amounts[provider_id, name] = amounts.get((provider_id, name), 0) + change
    result: dict[str, dict[str, int]] = {}
    for (provider_id, name), amount in amounts.items():
        if amount > 0:
            result.setdefault(provider_id, {})[name] = amount
    return result
