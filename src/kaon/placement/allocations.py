"""Who holds what. Every change goes through a `Book`, which keeps usage equal to what is held.

Consumers are locked before providers, and each kind in the order of its IDs. A consumer that does
not exist yet has no row to lock: of two transactions that make it, one runs again.
"""

import time
from collections import Counter
from collections.abc import Collection, Iterable, Iterator, Mapping
from dataclasses import dataclass

from sqlalchemy import bindparam, select, update

from kaon.errors import BadRequest, Conflict
from kaon.placement import providers, tables
from kaon.placement.model import UNKNOWN_TYPE, Allocations, Consumer, Owner, Provider
from kaon.placement.tables import allocations, consumers, inventories
from kaon.store.schema import among
from kaon.store.transaction import Transaction

_CONSUMERS = select(consumers).where(among(consumers.c.id, "ids")).order_by(consumers.c.id)
_HELD_CONSUMERS = _CONSUMERS.with_for_update()
_ALLOCATIONS = select(allocations).where(among(allocations.c.consumer_id, "ids"))
_SAVE_CONSUMER = (
    update(consumers)
    .where(consumers.c.id == bindparam("consumer_id"))
    .values({column: bindparam(column.key) for column in consumers.c if not column.primary_key})
)
_ADD_USAGE = (
    update(inventories)
    .where(inventories.c.provider_id == bindparam("provider"))
    .where(inventories.c.resource_class == bindparam("name"))
    .values(used=inventories.c.used + bindparam("growth"))
)


@dataclass(frozen=True)
class Shortfall:
    provider: Provider
    root_name: str
    resource_class: str
    missing: int

    def __str__(self) -> str:
        name = self.resource_class
        where = f"resource provider '{self.provider.id}' ({self.provider.name} of {self.root_name})"
        if name not in self.provider.inventories:
            return f"Inventory for '{name}' on {where} does not exist."
        return (
            f"Unable to create allocation for '{name}' on {where}. The requested amount would"
            f" exceed the capacity by {self.missing}."
        )


class OverCapacity(Conflict):
    """Names every provider and class that lacks room."""

    def __init__(self, shortfalls: list[Shortfall]) -> None:
        super().__init__(f"Unable to allocate inventory: {' '.join(map(str, shortfalls))}")
        self.shortfalls = shortfalls


def read(tx: Transaction, ids: Collection[str], *, hold: bool = False) -> dict[str, Consumer]:
    """Those of these consumers that exist. With `hold`, nobody else changes them meanwhile."""
    rows = tx.all(_HELD_CONSUMERS if hold else _CONSUMERS, ids=ids)
    found = {row["id"]: Consumer(**row) for row in rows}
    if found:
        for consumer_id, provider_id, name, amount in tx.tuples(_ALLOCATIONS, ids=found):
            found[consumer_id].allocations.setdefault(provider_id, {})[name] = amount
    return found


class Book:
    """Holds some consumers, the providers that they use, and any others that are named."""

    def __init__(
        self, tx: Transaction, consumer_ids: Collection[str], provider_ids: Iterable[str] = ()
    ) -> None:
        self._tx = tx
        self.consumers = read(tx, consumer_ids, hold=True)
        self.providers = providers.hold(tx, {*provider_ids, *self._used_providers()})
        if tx.has_concurrent_writers and self.consumers:
            # A takeover or a renamed class changes allocations under the provider's lock alone.
            self.consumers = read(tx, self.consumers)
            self.providers |= providers.hold(tx, self._used_providers() - self.providers.keys())

    def _used_providers(self) -> set[str]:
        return {key for consumer in self.consumers.values() for key in consumer.allocations}

    def held_by(self, consumer_id: str) -> Allocations:
        consumer = self.consumers.get(consumer_id)
        return consumer.allocations if consumer else {}

    def check_room(self, wanted: Mapping[str, Allocations]) -> None:
        """Only a net increase needs room, so an overfull provider can always be relieved."""
        for provider_id in {key for held in wanted.values() for key in held}:
            if provider_id not in self.providers:
                raise BadRequest(
                    f"Allocation for resource provider '{provider_id}' that does not exist."
                )
        full = [
            (self.providers[provider_id], name, missing)
            for (provider_id, name), growth in sorted(self._growth(wanted).items())
            if growth > 0 and (missing := growth - self.providers[provider_id].free(name)) > 0
        ]
        if full:
            root_ids = {provider.root_id for provider, _, _ in full}
            roots = self._tx.find_among(tables.providers, "id", root_ids)
            names = {root["id"]: root["name"] for root in roots}
            raise OverCapacity(
                [Shortfall(at, names[at.root_id], name, missing) for at, name, missing in full]
            )

    def check_units(self, provider_id: str, name: str, amount: int) -> None:
        inventory = self.providers[provider_id].inventories[name]
        if not inventory.allows(amount):
            raise Conflict(
                f"Unable to allocate inventory: Unable to create allocation for '{name}' on"
                f" resource provider '{provider_id}'. The requested amount would violate inventory"
                f" constraints: {amount} is not a multiple of {inventory.step_size} between"
                f" {inventory.min_unit} and {inventory.max_unit}."
            )

    def write(
        self,
        wanted: Mapping[str, Allocations],
        owners: Mapping[str, Owner],
        advancing: Collection[str] = (),
    ) -> None:
        """Give each consumer exactly this, once checked.

        `owners` must cover the new consumers, and changes any other that it names. Only the
        providers in `advancing` get a new generation.
        """
        tx = self._tx
        rows = [self._row(key, owners.get(key)) for key in sorted(wanted) if wanted[key]]
        existing = wanted.keys() & self.consumers.keys()
        tx.delete_among(allocations, "consumer_id", existing)
        tx.delete_among(consumers, "id", [key for key in existing if not wanted[key]])
        tx.insert(consumers, (row for row in rows if row["id"] not in existing))
        tx.run_each(_SAVE_CONSUMER, (row for row in rows if row["id"] in existing))
        tx.insert(
            allocations,
            (
                dict(zip(allocations.c.keys(), (key, *entry), strict=True))
                for key, held in wanted.items()
                for entry in entries(held)
            ),
        )
        changed = set()
        for (provider_id, name), growth in self._growth(wanted).items():
            if growth:
                changed.add(provider_id)
                tx.run(_ADD_USAGE, provider=provider_id, name=name, growth=growth)
                self.providers[provider_id].usage[name] += growth
        if advancing:
            providers.advance(tx, [self.providers[key] for key in advancing])
        providers.touch(tx, [self.providers[key] for key in changed.difference(advancing)])

    def _row(self, consumer_id: str, owner: Owner | None) -> dict[str, object]:
        before = self.consumers.get(consumer_id)
        source = owner or self.consumers[consumer_id]
        kept_type = before.consumer_type if before else UNKNOWN_TYPE
        return {
            "id": consumer_id,
            "consumer_id": consumer_id,
            "project_id": source.project_id,
            "user_id": source.user_id,
            "consumer_type": source.consumer_type or kept_type,
            "generation": before.generation + 1 if before else 1,
            "updated_at": time.time_ns(),
            "id_as_sent": (before or source).id_as_sent,
        }

    def _growth(self, wanted: Mapping[str, Allocations]) -> Counter[tuple[str, str]]:
        growth: Counter[tuple[str, str]] = Counter()
        for consumer_id, held in wanted.items():
            for provider_id, name, amount in entries(held):
                growth[provider_id, name] += amount
            for provider_id, name, amount in entries(self.held_by(consumer_id)):
                growth[provider_id, name] -= amount
        return growth


def entries(held: Allocations) -> Iterator[tuple[str, str, int]]:
    """Each provider, class and amount."""
    for provider_id, resources in held.items():
        for name, amount in resources.items():
            yield provider_id, name, amount
