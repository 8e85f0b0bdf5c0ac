"""Restates a query as slots, each to be filled by one provider, and rules between slots."""

from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial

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


@dataclass(slots=True)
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

    def options(self, root: Provider, pool: Sequence[Provider]) -> Options:
        """`pool` is the root's tree, and the providers that share with it."""
        if self.root_id:
            pool = [provider for provider in pool if provider.root_id == self.root_id]
        if self.suffix != UNSUFFIXED:
            return {provider.id: provider for provider in pool if self.group.fits(provider)}
        traits, aggregates = self.group.traits, self.group.aggregates
        if self.root_id not in (None, root.id) or aggregates.forbidden & root.aggregates:
            return {}
        # For this group alone, a root's aggregates cover its whole tree.
        covered = root.id if aggregates.present_in(root.aggregates) else None
        return {
            provider.id: provider
            for provider in pool
            if provider.can_give(self.resources)
            and traits.forbidden.isdisjoint(provider.traits)
            and aggregates.forbidden.isdisjoint(provider.aggregates)
            and (provider.root_id == covered or aggregates.present_in(provider.aggregates))
        }


def plan(query: Query, root_ids: Mapping[str, str], known: Mapping[str, Provider]) -> list[Slot]:
    """`root_ids` resolves each `in_tree`. `known` must hold a tree by the time it is searched."""
    slots = []
    for suffix, group in query.groups.items():
        whole = suffix != UNSUFFIXED
        parts = [group.resources] if whole else [dict([item]) for item in group.resources.items()]
        root_id = root_ids[group.in_tree] if group.in_tree else None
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
