"""Allocation candidates: lets the trees that could serve a query answer in turn.

Each tree gives one candidate a round, so a limit cuts off variants on a host before it cuts off
hosts, and trees past the limit are never searched. A tree that is hard to decide pauses, and so
cannot starve the easy ones.
"""

from collections import deque
from collections.abc import Iterable, Iterator, Sequence
from functools import cache
from itertools import islice, product

from kaon.errors import BadRequest
from kaon.placement.forest import Forest, Tree
from kaon.placement.query import UNSUFFIXED, Candidate, Query
from kaon.placement.search import Filling, Search, Turn
from kaon.placement.slots import Slot, plan

MAX_CANDIDATES = 10_000
MAX_SLOTS = 128
# A search may take this many steps, and one turn more for each tree.
MAX_STEPS = 300_000
TURN_STEPS = 500


class TooComplex(BadRequest):
    kind = "placement.query.too_complex"


def find(forest: Forest, query: Query) -> list[Candidate]:
    named = {group.in_tree for group in query.groups.values() if group.in_tree}
    if not named <= forest.providers.keys():
        return []
    slots = plan(query, forest.providers)
    if len(slots) > MAX_SLOTS:
        raise TooComplex(f"The query has {len(slots)} parts, and the limit is {MAX_SLOTS}.")
    limit = min(query.limit or MAX_CANDIDATES, MAX_CANDIDATES)
    fillings = islice(_in_turn(_searches(forest, query, slots)), limit)
    return [_candidate(slots, filling) for filling in fillings]


def _searches(forest: Forest, query: Query, slots: Sequence[Slot]) -> Iterator[Iterator[Turn]]:
    is_puzzle = any(slot.contested or slot.rules for slot in slots)
    has_traits = cache(query.root_traits.match)
    for tree in _hosts(forest, slots):
        if has_traits(tree.root.traits):
            yield _turns(slots, forest.with_sharers(tree) if forest.sharers else tree, is_puzzle)


def _turns(slots: Sequence[Slot], pool: Tree, is_puzzle: bool) -> Iterator[Turn]:
    """Unless `is_puzzle`, no slot limits another, and so every combination of options will do."""
    options = []
    steps = 0
    for slot in slots:
        steps += len(pool.providers)
        if not (found := slot.options(pool)):
            yield None, steps
            return
        options.append(found)
    if is_puzzle:
        yield from Search(slots, pool, options, steps).turns(TURN_STEPS)
        return
    for filling in product(*options):
        yield filling, steps
        steps = len(slots)


def _hosts(forest: Forest, slots: Sequence[Slot]) -> Iterable[Tree]:
    """`in_tree` leaves only one, unless a suffixed group names a tree that shares with others."""
    sharing_roots = {sharer.root_id for each in forest.sharers.values() for sharer in each}
    for slot in slots:
        if slot.root_id and (slot.suffix == UNSUFFIXED or slot.root_id not in sharing_roots):
            return [forest.trees[slot.root_id]]
    return forest.trees.values()


def _in_turn(unstarted: Iterator[Iterator[Turn]]) -> Iterator[Filling]:
    """Ends early if the steps run out, and refuses if by then it knows nothing."""
    waiting: deque[Iterator[Turn]] = deque()
    seen = set()
    steps_left = MAX_STEPS
    while steps_left > 0:
        if search := next(unstarted, None):
            waiting.appendleft(search)
            steps_left += TURN_STEPS
        if not waiting:
            return
        turn = next(waiting[0], None)
        if turn is None:
            waiting.popleft()
            continue
        waiting.rotate(-1)
        filling, steps = turn
        steps_left -= 1 + steps
        # Sharing providers can make up the same candidate for several trees.
        if filling and (key := tuple([provider.id for provider in filling])) not in seen:
            seen.add(key)
            yield filling
    if not seen:
        raise TooComplex(
            f"The search gave up after more than {MAX_STEPS} steps without finding a candidate or"
            " ruling one out. Ask for fewer groups, or narrow them with traits or in_tree."
        )


def _candidate(slots: Sequence[Slot], filling: Filling) -> Candidate:
    allocations: dict[str, dict[str, int]] = {}
    mappings: dict[str, list[str]] = {}
    for index, slot in enumerate(slots):
        key = filling[index].id
        if slot.suffix not in mappings:
            mappings[slot.suffix] = [key]
        elif key not in mappings[slot.suffix]:
            mappings[slot.suffix].append(key)
        for name, amount in slot.resources.items():
            if key in allocations:
                allocations[key][name] = allocations[key].get(name, 0) + amount
            else:
                allocations[key] = {name: amount}
    return Candidate(allocations, mappings)
