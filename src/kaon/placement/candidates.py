"""Allocation candidates: reads the trees that could serve a query, and lets them answer in turn.

Each tree gives one candidate a round, so a limit cuts off variants on a host before it cuts off
hosts, and trees past the limit are never read. A tree that is hard to decide pauses, and so cannot
starve the easy ones.
"""

from collections import defaultdict, deque
from collections.abc import Iterator, Sequence
from itertools import islice

from sqlalchemy import Double, bindparam, select

from kaon.errors import BadRequest
from kaon.placement import providers, tables
from kaon.placement.model import MAX_INT, Provider
from kaon.placement.query import UNSUFFIXED, Candidate, Query
from kaon.placement.search import Filling, Search, Turn
from kaon.placement.slots import Slot, plan
from kaon.placement.tables import inventories
from kaon.store.transaction import Transaction

MAX_CANDIDATES = 10_000
MAX_SLOTS = 128
# A search may take this many steps, and one turn more for each tree.
MAX_STEPS = 300_000
TURN_STEPS = 500
TREES_PER_READ = 250
SHARING_TRAIT = "MISC_SHARES_VIA_AGGREGATE"

_ROOTS = select(tables.providers.c.id).where(tables.providers.c.parent_id.is_(None))
_capacity = (inventories.c.total - inventories.c.reserved) * inventories.c.allocation_ratio
_ROOTS_WITH_ROOM = (
    select(tables.providers.c.root_id)
    .join_from(inventories, tables.providers)
    .where(inventories.c.resource_class == bindparam("name"))
    .where(_capacity - inventories.c.used >= bindparam("amount", type_=Double))
)


class TooComplex(BadRequest):
    kind = "placement.query.too_complex"


class Finder:
    """Answers one query. Afterwards, `trees` holds every tree that a candidate draws on."""

    def __init__(self, tx: Transaction, query: Query) -> None:
        self.trees: dict[str, list[Provider]] = defaultdict(list)
        self.known: dict[str, Provider] = {}
        self._tx = tx
        self._query = query
        self._sharers: list[Provider] = []

    def candidates(self) -> list[Candidate]:
        named = {group.in_tree for group in self._query.groups.values() if group.in_tree}
        rows = self._tx.find_among(tables.providers, "id", named)
        if len(rows) < len(named):
            return []
        slots = plan(self._query, {row["id"]: row["root_id"] for row in rows}, self.known)
        if len(slots) > MAX_SLOTS:
            raise TooComplex(f"The query has {len(slots)} parts, and the limit is {MAX_SLOTS}.")
        self._sharers = providers.with_any_trait(self._tx, [SHARING_TRAIT])
        self._read([sharer.root_id for sharer in self._sharers])
        limit = min(self._query.limit or MAX_CANDIDATES, MAX_CANDIDATES)
        fillings = islice(_in_turn(self._searches(slots)), limit)
        return [_candidate(slots, root, filling) for root, filling in fillings]

    def _searches(self, slots: Sequence[Slot]) -> Iterator[Search]:
        root_ids = sorted(self._promising_roots(slots))
        sharers = defaultdict(list)
        for sharer in self._sharers:
            for aggregate in sharer.aggregates:
                sharers[aggregate].append(self.known.get(sharer.id, sharer))
        for start in range(0, len(root_ids), TREES_PER_READ):
            page = root_ids[start : start + TREES_PER_READ]
            self._read(page)
            # In a write transaction, a root may have gone since it was listed.
            for root in filter(None, map(self.known.get, page)):
                if self._query.root_traits.match(root.traits):
                    pool = {provider.id: provider for provider in self.trees[root.id]}
                    for aggregate in sorted({a for each in pool.values() for a in each.aggregates}):
                        pool.update((sharer.id, sharer) for sharer in sharers.get(aggregate, ()))
                    yield Search(slots, root, list(pool.values()))

    def _promising_roots(self, slots: Sequence[Slot]) -> set[str]:
        """Leaves out, without reading them, trees that lack what nobody could share with them."""
        sharing_roots = {sharer.root_id for sharer in self._sharers}
        for slot in slots:
            if slot.root_id and (slot.suffix == UNSUFFIXED or slot.root_id not in sharing_roots):
                return {slot.root_id}
        shared = {name for sharer in self._sharers for name in sharer.inventories}
        largest: dict[str, int] = {}
        for slot in slots:
            for name in slot.resources.keys() - shared:
                largest[name] = max(largest.get(name, 0), min(slot.resources[name], MAX_INT))
        if not largest:
            return set(self._tx.scalars(_ROOTS))
        return set.intersection(
            *(
                set(self._tx.scalars(_ROOTS_WITH_ROOM, name=name, amount=amount))
                for name, amount in largest.items()
            )
        )

    def _read(self, root_ids: Sequence[str]) -> None:
        for provider in providers.under(self._tx, {*root_ids} - self.trees.keys()):
            self.trees[provider.root_id].append(provider)
            self.known[provider.id] = provider


def _in_turn(unstarted: Iterator[Search]) -> Iterator[tuple[Provider, Filling]]:
    """Ends early if the steps run out, and refuses if by then it knows nothing."""
    waiting: deque[Iterator[Turn]] = deque()
    seen = set()
    steps_left = MAX_STEPS
    while steps_left > 0:
        if search := next(unstarted, None):
            waiting.appendleft(search.turns(TURN_STEPS))
            steps_left += TURN_STEPS
        if not waiting:
            return
        turn = next(waiting[0], None)
        if turn is None:
            waiting.popleft()
            continue
        waiting.rotate(-1)
        root, filling, steps = turn
        steps_left -= 1 + steps
        # Sharing providers can make up the same candidate for several trees.
        if filling and (key := tuple(filling[index].id for index in sorted(filling))) not in seen:
            seen.add(key)
            yield root, filling
    if not seen:
        raise TooComplex(
            f"The search gave up after more than {MAX_STEPS} steps without finding a candidate or"
            " ruling one out. Ask for fewer groups, or narrow them with traits or in_tree."
        )


def _candidate(slots: Sequence[Slot], root: Provider, filling: Filling) -> Candidate:
    candidate = Candidate(root, {}, {})
    for index, slot in enumerate(slots):
        provider_id = filling[index].id
        serving = candidate.mappings.setdefault(slot.suffix, [])
        if provider_id not in serving:
            serving.append(provider_id)
        for name, amount in slot.resources.items():
            resources = candidate.allocations.setdefault(provider_id, {})
            resources[name] = resources.get(name, 0) + amount
    return candidate
