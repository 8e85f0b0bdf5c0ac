"""Reads providers whole, and changes what they offer.

A function that changes a provider takes one that `hold` returned, and keeps that copy current.
Every change must set `updated_at`, by which `forest` knows what to read again.
"""

import time
from collections.abc import Collection, Iterable, Mapping, Sequence
from functools import lru_cache

from msgspec.structs import asdict
from sqlalchemy import ColumnElement, Table, bindparam, select, true, update

from kaon.errors import Conflict
from kaon.placement import uuids
from kaon.placement.model import Inventory, Provider
from kaon.placement.names import CLASSES, TRAITS
from kaon.placement.tables import inventories, provider_aggregates, provider_traits, providers
from kaon.store.schema import among
from kaon.store.transaction import Transaction

_LABELS = {"traits": provider_traits, "aggregates": provider_aggregates}


class _Lookup:
    """Two statements, whatever the number of providers. They come oldest first."""

    def __init__(self, condition: ColumnElement[bool]) -> None:
        oldest_first = providers.c.created_at, providers.c.id
        self._providers = select(providers).where(condition).order_by(*oldest_first)
        self._inventories = select(inventories).join(providers).where(condition)

    def __call__(self, tx: Transaction, values: Collection[str] = ()) -> list[Provider]:
        found = {}
        for *columns, traits, aggregates in tx.tuples(self._providers, values=values):
            provider = Provider(*columns)
            provider.traits, provider.aggregates = _split(traits), _canonical(aggregates)
            found[provider.id] = provider
        rows = tx.tuples(self._inventories, values=values) if found else ()
        for provider_id, name, *limits, used in rows:
            # In a write transaction, the second statement may see providers that the first did not.
            if provider_id in found:
                found[provider_id].inventories[name] = Inventory(*limits)
                found[provider_id].usage[name] = used
        return list(found.values())


@lru_cache(maxsize=1024)
def _split(joined: str) -> frozenset[str]:
    return frozenset(joined.split(",") if joined else ())


@lru_cache(maxsize=1024)
def _canonical(joined: str) -> frozenset[str]:
    return frozenset(map(uuids.canonical, _split(joined)))


def _labelled(labels: Table) -> ColumnElement[bool]:
    return providers.c.id.in_(select(labels.c.provider_id).where(among(labels.c.label, "values")))


everything = _Lookup(true())
with_any_trait = _Lookup(_labelled(provider_traits))
in_any_aggregate = _Lookup(_labelled(provider_aggregates))
_with_ids = _Lookup(among(providers.c.id, "values"))
_with_names = _Lookup(among(providers.c.name, "values"))
_with_roots = _Lookup(among(providers.c.root_id, "values"))

_AGGREGATES = select(providers.c.aggregates).where(providers.c.id == bindparam("id"))
_TOUCH = update(providers).where(among(providers.c.id, "ids")).values(updated_at=bindparam("now"))
_ADVANCE = _TOUCH.values(generation=providers.c.generation + 1)


def by_id(tx: Transaction, ids: Collection[str]) -> dict[str, Provider]:
    return {provider.id: provider for provider in _with_ids(tx, ids)} if ids else {}


def get(tx: Transaction, provider_id: str) -> Provider | None:
    return by_id(tx, [provider_id]).get(provider_id)


def named(tx: Transaction, name: str) -> Provider | None:
    return next(iter(_with_names(tx, [name])), None)


def under(tx: Transaction, root_ids: Collection[str]) -> list[Provider]:
    """The whole trees of these roots, oldest provider first."""
    return _with_roots(tx, root_ids) if root_ids else []


def hold(tx: Transaction, ids: Collection[str]) -> dict[str, Provider]:
    """A provider's row guards its traits, aggregates, inventories and usage."""
    tx.lock_rows(providers, ids)
    return by_id(tx, ids)


def advance(tx: Transaction, changed: Collection[Provider]) -> None:
    """Start a new generation of each."""
    now = time.time_ns()
    tx.run(_ADVANCE, ids=[provider.id for provider in changed], now=now)
    for provider in changed:
        provider.generation += 1
        provider.updated_at = now


def touch(tx: Transaction, changed: Collection[Provider]) -> None:
    """For a change that starts no new generation."""
    if changed:
        now = time.time_ns()
        tx.run(_TOUCH, ids=[provider.id for provider in changed], now=now)
        for provider in changed:
            provider.updated_at = now


def furnish(
    tx: Transaction, new: Provider, traits: Iterable[str], offer: Mapping[str, Inventory]
) -> None:
    """What `set_traits` and `set_inventories` do, for a provider that has just been made.

    The caller has made sure of the names.
    """
    new.traits, new.inventories = frozenset(traits), dict(offer)
    new.usage, new.generation = dict.fromkeys(offer, 0), bool(new.traits) + bool(offer)
    own = {"provider_id": new.id, "used": 0}
    tx.update(
        providers, {"traits": ",".join(sorted(new.traits)), "generation": new.generation}, id=new.id
    )
    tx.insert(provider_traits, (own | {"label": label} for label in new.traits))
    tx.insert(inventories, (own | asdict(v) | {"resource_class": k} for k, v in offer.items()))


def set_traits(tx: Transaction, provider: Provider, traits: Iterable[str]) -> None:
    wanted = frozenset(traits)
    if wanted != provider.traits:
        context = f"Unable to set the traits of resource provider {provider.id}"
        TRAITS.require(tx, wanted, context, hold=True)
        _relabel(tx, provider, "traits", wanted, sorted(wanted))
        provider.traits = wanted
        advance(tx, [provider])


def set_aggregates(tx: Transaction, provider: Provider, as_sent: Sequence[str]) -> None:
    """The generation stays: whether it rises depends on the microversion."""
    provider.aggregates = frozenset(map(uuids.canonical, as_sent))
    _relabel(tx, provider, "aggregates", provider.aggregates, as_sent)


def aggregates_as_sent(tx: Transaction, provider: Provider) -> list[str]:
    joined = tx.scalar(_AGGREGATES, id=provider.id)
    return joined.split(",") if joined else []


def _relabel(
    tx: Transaction, provider: Provider, kind: str, labels: Collection[str], shown: Sequence[str]
) -> None:
    provider.updated_at = time.time_ns()
    tx.update(providers, {kind: ",".join(shown), "updated_at": provider.updated_at}, id=provider.id)
    tx.delete(_LABELS[kind], provider_id=provider.id)
    tx.insert(_LABELS[kind], ({"provider_id": provider.id, "label": label} for label in labels))


def check_droppable(provider: Provider, kept: Collection[str]) -> None:
    """Refuse to drop an inventory that is in use. To shrink one below its usage is allowed."""
    if busy := [name for name, used in provider.usage.items() if used and name not in kept]:
        raise Conflict(
            f"Inventory for '{', '.join(CLASSES.ordered(busy))}' on resource provider"
            f" '{provider.id}' in use. Remove its allocations first.",
            "placement.inventory.inuse",
        )


def set_inventories(tx: Transaction, provider: Provider, wanted: Mapping[str, Inventory]) -> None:
    context = f"Unknown resource class in inventory for resource provider {provider.id}"
    CLASSES.require(tx, wanted.keys() - provider.inventories.keys(), context, hold=True)
    check_droppable(provider, wanted)
    for name in provider.inventories.keys() - wanted.keys():
        tx.delete(inventories, provider_id=provider.id, resource_class=name)
    for name, inventory in wanted.items():
        key = {"provider_id": provider.id, "resource_class": name}
        if name not in provider.inventories:
            tx.insert(inventories, [{**key, **asdict(inventory), "used": 0}])
        elif inventory != provider.inventories[name]:
            tx.update(inventories, asdict(inventory), **key)
    provider.inventories = dict(wanted)
    provider.usage = {name: provider.usage.get(name, 0) for name in wanted}
    advance(tx, [provider])
