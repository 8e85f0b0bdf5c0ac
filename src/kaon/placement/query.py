"""What a search for allocation candidates asks, and what it answers."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field

from msgspec import Struct

from kaon.placement.model import Provider, Resources

# The suffix of the one group whose classes may come from different providers.
UNSUFFIXED = ""


@dataclass(frozen=True, slots=True)
class Labels:
    """A test of traits or aggregates: one of each set in `required`, and none of `forbidden`."""

    required: Sequence[frozenset[str]] = ()
    forbidden: frozenset[str] = frozenset()

    @property
    def names(self) -> frozenset[str]:
        return self.forbidden.union(*self.required)

    def present_in(self, labels: frozenset[str]) -> bool:
        return not any(map(labels.isdisjoint, self.required))

    def match(self, labels: frozenset[str]) -> bool:
        return self.present_in(labels) and self.forbidden.isdisjoint(labels)


@dataclass(frozen=True, slots=True)
class Group:
    """`in_tree` is the ID of any provider in that tree."""

    resources: Resources = field(default_factory=dict)
    traits: Labels = field(default_factory=Labels)
    aggregates: Labels = field(default_factory=Labels)
    in_tree: str | None = None

    def fits(self, provider: Provider) -> bool:
        """Whether this one provider can serve the whole group, leaving `in_tree` aside."""
        return (
            provider.can_give(self.resources)
            and self.traits.match(provider.traits)
            and self.aggregates.match(provider.aggregates)
        )


@dataclass(frozen=True)
class Query:
    # By suffix. One provider serves the whole of each group but the `UNSUFFIXED` one.
    groups: Mapping[str, Group]
    # Sets of suffixes: one of their providers must be, or be above, each of the others.
    same_subtree: Sequence[Collection[str]] = ()
    # Whether each suffixed group needs a provider of its own.
    isolate: bool = False
    root_traits: Labels = field(default_factory=Labels)
    limit: int | None = None
    # Whether a candidate may use several providers of one tree.
    nested: bool = True


class Candidate(Struct, gc=False):
    # Amounts by provider and class.
    allocations: dict[str, dict[str, int]]
    # The providers that serve each group.
    mappings: dict[str, list[str]]
