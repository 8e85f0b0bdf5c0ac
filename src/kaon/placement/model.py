"""What Placement keeps, as plain values. They are msgspec structs because a search builds many."""

from collections.abc import Mapping

from msgspec import Struct, field

MAX_INT = 2**31 - 1
UNKNOWN_TYPE = "unknown"

# Amounts by resource class, and those by provider.
Resources = Mapping[str, int]
Allocations = Mapping[str, Resources]


class Inventory(Struct, frozen=True, gc=False):
    """The units bound what one consumer may hold; the rest bounds what all hold together."""

    total: int
    reserved: int = 0
    min_unit: int = 1
    max_unit: int = MAX_INT
    step_size: int = 1
    allocation_ratio: float = 1.0

    @property
    def capacity(self) -> int:
        return int((self.total - self.reserved) * self.allocation_ratio)

    def allows(self, amount: int) -> bool:
        return self.min_unit <= amount <= self.max_unit and amount % self.step_size == 0


class Provider(Struct, gc=False):
    """`usage` has the same keys as `inventories`."""

    id: str
    name: str
    parent_id: str | None
    root_id: str
    generation: int
    placeholder: bool
    created_at: int
    updated_at: int
    traits: frozenset[str] = frozenset()
    aggregates: frozenset[str] = frozenset()
    inventories: dict[str, Inventory] = field(default_factory=dict)
    usage: dict[str, int] = field(default_factory=dict)

    def free(self, resource_class: str) -> int:
        """Negative where an inventory has shrunk below its usage."""
        inventory = self.inventories.get(resource_class)
        return inventory.capacity - self.usage[resource_class] if inventory else 0

    def amounts(self, resource_class: str) -> range:
        """Each amount that it could give to one more consumer."""
        if not (inventory := self.inventories.get(resource_class)):
            return range(0)
        step = inventory.step_size
        least = inventory.min_unit + -inventory.min_unit % step
        return range(least, min(inventory.max_unit, self.free(resource_class)) + 1, step)

    def can_give(self, resources: Resources) -> bool:
        return all(amount in self.amounts(name) for name, amount in resources.items())


class Owner(Struct, frozen=True):
    """Whom a consumer's usage counts against. Without a type, a consumer keeps the one it has."""

    project_id: str
    user_id: str
    consumer_type: str | None = None
    # How a new consumer's ID is to be shown, if not in canonical form.
    id_as_sent: str | None = None


class Consumer(Struct):
    """It exists for as long as it holds anything."""

    id: str
    project_id: str
    user_id: str
    consumer_type: str
    generation: int
    updated_at: int
    allocations: dict[str, dict[str, int]] = field(default_factory=dict)
    id_as_sent: str | None = None
