"""A process's copy of all provider trees, so that a search need not read a thousand hosts.

The copy is never trusted. Each use lists every provider's `updated_at` in the caller's own
snapshot, and reads again the trees in which anything differs. So it does not matter which worker
or server made a change, provided that each change to a provider, or to its usage, sets
`updated_at`. Times are only compared for equality, so clocks need not agree.
"""

from collections import defaultdict
from collections.abc import Mapping, Sequence

from sqlalchemy import select

from kaon.placement import providers, tables
from kaon.placement.model import Provider
from kaon.store.schema import among
from kaon.store.transaction import Transaction

SHARING_TRAIT = "MISC_SHARES_VIA_AGGREGATE"

# A provider, and for each of its classes the amounts that it can give.
Offer = tuple[Provider, Mapping[str, range]]

_STAMPS = select(tables.providers.c.id, tables.providers.c.updated_at)
_ROOTS = select(tables.providers.c.root_id).where(among(tables.providers.c.id, "ids"))


class Tree:
    """A root's providers, oldest first. Threads share it, so nothing in it may be changed."""

    def __init__(self, root_id: str, members: Sequence[Provider]) -> None:
        self.providers = {provider.id: provider for provider in members}
        self.root = self.providers[root_id]
        self.aggregates = sorted({each for provider in members for each in provider.aggregates})
        self.sharing = [provider for provider in members if SHARING_TRAIT in provider.traits]
        # Those that have an inventory of each class, and under None all.
        self.offers: dict[str | None, list[Offer]] = {}
        for provider in self.providers.values():
            amounts = {name: provider.amounts(name) for name in provider.inventories}
            for name in None, *amounts:
                self.offers.setdefault(name, []).append((provider, amounts))


class Forest:
    """All trees as one snapshot has them, in the order of their roots' IDs."""

    def __init__(self, trees: Mapping[str, Tree], stamps: Mapping[str, int]) -> None:
        self.trees = {root_id: trees[root_id] for root_id in sorted(trees)}
        # Each provider's `updated_at`.
        self.stamps = stamps
        self.providers: dict[str, Provider] = {}
        # By aggregate.
        self.sharers: dict[str, list[Provider]] = {}
        for tree in self.trees.values():
            self.providers |= tree.providers
            for provider in tree.sharing:
                for aggregate in provider.aggregates:
                    self.sharers.setdefault(aggregate, []).append(provider)

    def with_sharers(self, tree: Tree) -> Tree:
        """The tree, and after its own providers those that share with it."""
        sharers = [each for key in tree.aggregates for each in self.sharers.get(key, ())]
        return Tree(tree.root.id, [*tree.providers.values(), *sharers]) if sharers else tree


class ForestCache:
    def __init__(self) -> None:
        self._last = Forest({}, {})

    def read(self, tx: Transaction) -> Forest:
        """`tx` must be one snapshot, as that of `Database.read` is."""
        last = self._last  # once, since another thread may replace it
        stamps = dict(tx.tuples(_STAMPS))
        changed = {key for key, _ in stamps.items() ^ last.stamps.items()}
        if not changed:
            return last
        # A provider that has moved has changed two trees.
        root_ids = {last.providers[key].root_id for key in changed if key in last.providers}
        root_ids.update(tx.scalars(_ROOTS, ids=changed))
        members = defaultdict(list)
        for provider in providers.under(tx, root_ids):
            members[provider.root_id].append(provider)
        kept = {key: tree for key, tree in last.trees.items() if key not in root_ids}
        forest = Forest(kept | {key: Tree(key, each) for key, each in members.items()}, stamps)
        self._last = forest
        return forest
