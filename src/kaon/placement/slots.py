"""Restates a query as slots, each to be filled by one provider, and rules between slots."""

from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import cache, partial

from kaon.placement.forest import Tree
from kaon.placement.model import Provider, Resources
from kaon.placement.query import UNSUFFIXED, Group, Labels, Query

# Isolation is a resource like any other: each provider has one, and each suffixed group needs it.
SOLITUDE = "solitude"

# Providers by ID.
Options = dict[str, Provider]
# Takes the providers picked for some of a rule's slots, and the options of the rest. It may be
# hopeful while there is a rest, but is exact without one.
Test = Callable[[Sequence[Provider], Sequence[Options]], bool]


@dataclass(frozen=True, slots=True)
class Rule:
    slots: Sequence[int]
    can_hold: Test


@dataclass
class Slot:
    """A suffixed group, or one class of the unsuffixed group."""

    suffix: str
    group: Group
    resources: Resources
    # The root that `in_tree` asks for.
    root_id: str | None
    # What other slots want too. The rest cannot run out during a search.
    contested: dict[str, int]
    rules: list[Rule]

    def __post_init__(self) -> None:
        traits = self.group.traits
        if self.suffix == UNSUFFIXED:  # a rule sees to what its providers need between them
            traits = Labels(forbidden=traits.forbidden)
        # Most hosts have the same traits.
        self._has_traits = cache(traits.match)
        self._first_class = next(iter(self.resources), None)
        self._is_anywhere = not (self.root_id or self.group.aggregates.names)

    def options(self, pool: Tree) -> list[Provider]:
        """`pool` is a tree, with the providers that share with it."""
        found = []
        for provider, amounts in pool.offers.get(self._first_class, ()):
            for name, amount in self.resources.items():
                if amount not in amounts.get(name, ()):
                    break
            else:
                if self._has_traits(provider.traits) and (
                    self._is_anywhere or self._is_in_place(pool.root, provider)
                ):
                    found.append(provider)
        return found

    def _is_in_place(self, root: Provider, provider: Provider) -> bool:
        """Whether it meets `in_tree` and `member_of`."""
        aggregates = self.group.aggregates
        if self.root_id not in (None, provider.root_id):
            return False
        if self.suffix != UNSUFFIXED:
            return aggregates.match(provider.aggregates)
        # For this group alone, a root's aggregates cover its whole tree.
        is_covered = provider.root_id == root.id and aggregates.present_in(root.aggregates)
        return (
            self.root_id in (None, root.id)
            and aggregates.forbidden.isdisjoint(root.aggregates)
            and aggregates.forbidden.isdisjoint(provider.aggregates)
            and (is_covered or aggregates.present_in(provider.aggregates))
        )


def plan(query: Query, known: Mapping[str, Provider]) -> list[Slot]:
    """`known` has every provider, and must have each that `in_tree` names."""
    slots = []
    for suffix, group in query.groups.items():
        whole = suffix != UNSUFFIXED
        parts = [group.resources] if whole else [dict([item]) for item in group.resources.items()]
        root_id = known[group.in_tree].root_id if group.in_tree else None
        extra = {SOLITUDE: 1} if whole and query.isolate else {}
        slots += [Slot(suffix, group, part, root_id, {**part, **extra}, []) for part in parts]
    demand = Counter(name for slot in slots for name in slot.contested)
    for slot in slots:
        slot.contested = {name: n for name, n in slot.contested.items() if demand[name] > 1}
    for rule in _rules(query, slots, known):
        for index in rule.slots:
            slots[index].rules.append(rule)
    return slots


def _rules(query: Query, slots: Sequence[Slot], known: Mapping[str, Provider]) -> list[Rule]:
    def serving(*suffixes: str) -> list[int]:
        return [index for index, slot in enumerate(slots) if slot.suffix in suffixes]

    rules = [
        Rule(serving(*suffixes), partial(_same_subtree, known))
        for suffixes in dict.fromkeys(map(frozenset, query.same_subtree))
        if len(suffixes) > 1
    ]
    if (group := query.groups.get(UNSUFFIXED)) and group.traits.required:
        rules.append(Rule(serving(UNSUFFIXED), partial(_traits_between_them, group.traits)))
    if not query.nested:
        rules.append(Rule(range(len(slots)), _one_provider_a_tree))
    return rules


def _same_subtree(
    known: Mapping[str, Provider], picked: Sequence[Provider], rest: Sequence[Options]
) -> bool:
    above_all = set.intersection(*(_lineage(known, provider) for provider in picked))
    return any(provider.id in above_all for provider in picked) or any(
        top in options for top in above_all for options in rest
    )


def _lineage(known: Mapping[str, Provider], provider: Provider) -> set[str]:
    lineage = {provider.id}
    while (parent := known.get(provider.parent_id or "")) and parent.id not in lineage:
        provider = parent
        lineage.add(provider.id)
    return lineage


def _traits_between_them(
    traits: Labels, picked: Sequence[Provider], rest: Sequence[Options]
) -> bool:
    possible = [*picked, *(provider for options in rest for provider in options.values())]
    return all(
        any(not choices.isdisjoint(provider.traits) for provider in possible)
        for choices in traits.required
    )


def _one_provider_a_tree(picked: Sequence[Provider], _: Sequence[Options]) -> bool:
    return len({each.id for each in picked}) == len({each.root_id for each in picked})
