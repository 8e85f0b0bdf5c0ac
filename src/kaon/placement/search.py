"""Finds, one at a time, the ways in which one tree can fill a query's slots.

This is bin packing, so it backtracks. Three things keep it from trying every order of the same
mistake: the slot with the fewest options goes first; after a dead end, it counts whether the
remaining slots can fit at all; and it does not repeat a dead end with an identical device. The last
two cost nothing while all goes well. Work is counted in steps, about one a provider considered.
"""

from collections import defaultdict
from collections.abc import Hashable, Iterator, Mapping, Sequence
from functools import cached_property

from kaon.placement.forest import Tree
from kaon.placement.model import Provider
from kaon.placement.slots import SOLITUDE, Slot

# The provider in each slot.
Filling = tuple[Provider, ...]
# What a tree has found, if anything, and the steps that this took.
Turn = tuple[Filling | None, int]


class Search:
    """`options` has those of each slot. To find them in the `pool` has taken `steps`."""

    def __init__(
        self, slots: Sequence[Slot], pool: Tree, options: Sequence[Sequence[Provider]], steps: int
    ) -> None:
        self._steps = steps
        self._slots = slots
        self._pool = pool
        self._options = [{provider.id: provider for provider in each} for each in options]
        self._order = sorted(range(len(slots)), key=self._difficulty)
        # What is left of each contested class, by provider.
        self._room: dict[str, dict[str, int]] = {}
        for slot, each in zip(slots, options, strict=True):
            for name in slot.contested:
                room = self._room.setdefault(name, {})
                room.update({p.id: _room(p, name) for p in each if p.id not in room})
        self._picked: dict[int, Provider] = {}
        self._found = 0

    def turns(self, length: int) -> Iterator[Turn]:
        """A turn ends with a filling, after about `length` steps without one, or at the end."""
        if not self._room or self._may_finish(0):
            for filling in self._fill(0):
                if filling or self._steps >= length:
                    yield filling, self._steps
                    self._steps = 0
        yield None, self._steps

    def _difficulty(self, index: int) -> tuple[int, int]:
        return len(self._options[index]), -sum(self._slots[index].contested.values())

    def _fill(self, depth: int) -> Iterator[Filling | None]:
        """Yields None at a dead end, which lets the caller pause."""
        if depth == len(self._order):
            self._found += 1
            yield tuple(self._picked[index] for index in range(depth))
            return
        index = self._order[depth]
        failed: set[Hashable] = set()
        for provider in self._options[index].values():
            if not self._admits(index, provider) or (failed and self._kind(provider) in failed):
                continue
            found = self._found
            self._picked[index] = provider
            self._charge(index, provider, -1)
            yield from self._fill(depth + 1)
            self._charge(index, provider, +1)
            del self._picked[index]
            if self._found == found:
                yield None
                if not failed and not self._may_finish(depth):
                    return
                failed.add(self._kind(provider))

    def _charge(self, index: int, provider: Provider, sign: int) -> None:
        for name, amount in self._slots[index].contested.items():
            self._room[name][provider.id] += sign * amount

    def _admits(self, index: int, provider: Provider) -> bool:
        self._steps += 1
        slot, picked = self._slots[index], self._picked
        for name, amount in slot.contested.items():
            if self._room[name][provider.id] < amount:
                return False
        for rule in slot.rules:
            self._steps += len(rule.slots)
            chosen = [provider, *(picked[other] for other in rule.slots if other in picked)]
            rest = [self._options[i] for i in rule.slots if i != index and i not in picked]
            if not rule.can_hold(chosen, rest):
                return False
        return True

    def _may_finish(self, depth: int) -> bool:
        """False only if the slots from this depth on cannot all be filled."""
        demands: dict[str, dict[frozenset[str], list[int]]] = defaultdict(dict)
        for index in self._order[depth:]:
            options = self._options[index]
            reach = frozenset(key for key in options if self._admits(index, options[key]))
            if not reach:
                return False
            for name, amount in self._slots[index].contested.items():
                demands[name].setdefault(reach, []).append(amount)
        return all(self._may_fit(by_reach, self._room[name]) for name, by_reach in demands.items())

    def _may_fit(
        self, demands: Mapping[frozenset[str], list[int]], room: Mapping[str, int]
    ) -> bool:
        """The pigeonhole principle, for the amounts that are confined to each set of providers."""
        for reach in {*demands, frozenset[str]().union(*demands)}:
            amounts = [amount for inner in demands if inner <= reach for amount in demands[inner]]
            spaces = [room[key] for key in reach]
            # For each size, how many amounts are at least that large.
            counts = {size: n for n, size in enumerate(sorted(amounts, reverse=True), 1)}
            self._steps += len(demands) + len(counts) * len(spaces) // 8
            if sum(amounts) > sum(spaces) or any(
                count > sum(space // size for space in spaces) for size, count in counts.items()
            ):
                return False
        return True

    def _kind(self, provider: Provider) -> Hashable:
        """Equal for providers that could swap places in every filling that is still to come."""
        self._steps += 1 + len(self._slots) // 4
        if provider.id in self._parents or any(provider is each for each in self._picked.values()):
            return provider.id
        return (
            provider.root_id,
            provider.parent_id,
            provider.traits,
            tuple(provider.id in options for options in self._options),
            tuple(room.get(provider.id) for room in self._room.values()),
        )

    @cached_property
    def _parents(self) -> set[str | None]:
        # A sharing provider may have descendants outside the pool, and more in it below those.
        members = self._pool.providers.values()
        foreign = {provider.id for provider in members if provider.root_id != self._pool.root.id}
        return {provider.parent_id for provider in members} | foreign


def _room(provider: Provider, name: str) -> int:
    if name == SOLITUDE:
        return 1
    return min(provider.free(name), provider.inventories[name].max_unit)
