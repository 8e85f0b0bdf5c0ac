"""Reads providers whole, and changes what they offer.

A function that changes a provider takes one that `hold` returned, and keeps that copy current.
"""

import time
from collections.abc import Collection, Iterable, Mapping
from functools import lru_cache
from typing import Any

from msgspec.structs import asdict
from sqlalchemy import Select, Table, bindparam, func, literal_column, select, update

from kaon.errors import Conflict
from kaon.placement.model import Inventory, Provider
from kaon.placement.names import CLASSES, TRAITS
from kaon.placement.tables import inventories, provider_aggregates, provider_traits, providers
from kaon.store.schema import among
from kaon.store.transaction import Transaction

# As SQL: a plain string would be filled in after compiling, which `Transaction` does not do.
_COMMA: Any = literal_column("','")


def _joined(labels: Table) -> Any:
    # One string a provider: hosts have dozens of traits, and mostly the same ones.
    joined = func.aggregate_strings(labels.c.label, _COMMA)
    return select(joined).where(labels.c.provider_id == providers.c.id).scalar_subquery()


def _labelled(labels: Table) -> Select[Any]:
    members = select(labels.c.provider_id).where(among(labels.c.label, "values"))
    return _ALL.where(providers.c.id.in_(members))


_ALL = select(providers, _joined(provider_traits), _joined(provider_aggregates)).order_by(
    providers.c.created_at, providers.c.id
)
_BY_ID = _ALL.where(among(providers.c.id, "values"))
_BY_NAME = _ALL.where(among(providers.c.name, "values"))
_BY_ROOT = _ALL.where(among(providers.c.root_id, "values"))
_BY_TRAIT = _labelled(provider_traits)
_BY_AGGREGATE = _labelled(provider_aggregates)
_INVENTORIES = select(inventories).where(among(inventories.c.provider_id, "ids"))
_ADVANCE = (
    update(providers)
    .where(among(providers.c.id, "ids"))
    .values(generation=providers.c.generation + 1, updated_at=bindparam("now"))
)


def everything(tx: Transaction) -> list[Provider]:
    return _load(tx, _ALL)


def by_id(tx: Transaction, ids: Collection[str]) -> dict[str, Provider]:
    return {provider.id: provider for provider in _load(tx, _BY_ID, ids)} if ids else {}


def get(tx: Transaction, provider_id: str) -> Provider | None:
    return by_id(tx, [provider_id]).get(provider_id)


def named(tx: Transaction, name: str) -> Provider | None:
    return next(iter(_load(tx, _BY_NAME, [name])), None)


def under(tx: Transaction, root_ids: Collection[str]) -> list[Provider]:
    """The whole trees of these roots, oldest provider first."""
    return _load(tx, _BY_ROOT, root_ids) if root_ids else []


def with_any_trait(tx: Transaction, traits: Collection[str]) -> list[Provider]:
    return _load(tx, _BY_TRAIT, traits)


def in_any_aggregate(tx: Transaction, aggregates: Collection[str]) -> list[Provider]:
    return _load(tx, _BY_AGGREGATE, aggregates)


def hold(tx: Transaction, ids: Collection[str]) -> dict[str, Provider]:
    """A provider's row guards its traits, aggregates, inventories and usage."""
    tx.lock_rows(providers, ids)
    return by_id(tx, ids)


def _load(tx: Transaction, statement: Select[Any], values: Collection[str] = ()) -> list[Provider]:
    found = {
        row[0]: Provider(*row[:-2], _split(row[-2]), _split(row[-1]))  # type: ignore[call-arg]
        for row in tx.tuples(statement, values=values)
    }
    if found:
        for provider_id, name, *limits, used in tx.tuples(_INVENTORIES, ids=found):
            provider = found[provider_id]
            provider.inventories[name] = Inventory(*limits)
            provider.usage[name] = used
    return list(found.values())


@lru_cache(maxsize=1024)
def _split(joined: str | None) -> frozenset[str]:
    return frozenset(joined.split(",") if joined else ())


def advance(tx: Transaction, changed: Collection[Provider]) -> None:
    """Start a new generation of each."""
    now = time.time_ns()
    tx.run(_ADVANCE, ids=[provider.id for provider in changed], now=now)
    for provider in changed:
        provider.generation += 1
        provider.updated_at = now


def set_traits(tx: Transaction, provider: Provider, traits: Iterable[str]) -> None:
    wanted = frozenset(traits)
    if wanted != provider.traits:
        context = f"Unable to set the traits of resource provider {provider.id}"
        TRAITS.require(tx, wanted, context, hold=True)
        _relabel(tx, provider_traits, provider, wanted)
        provider.traits = wanted
        advance(tx, [provider])


def set_aggregates(tx: Transaction, provider: Provider, aggregates: Iterable[str]) -> None:
    """The generation stays: whether it rises depends on the microversion."""
    provider.aggregates = frozenset(aggregates)
    _relabel(tx, provider_aggregates, provider, provider.aggregates)


def _relabel(tx: Transaction, table: Table, provider: Provider, labels: Iterable[str]) -> None:
    tx.delete(table, provider_id=provider.id)
    tx.insert(table, ({"provider_id": provider.id, "label": label} for label in labels))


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
