"""Chooses the hosts of one router's gateway ports. No database.

A port's hosts are a list, best first, and the first that lives carries it. A host keeps its place
for as long as it is fit for the port, dead or alive, so a restart moves nothing. A port moves
only when that frees it, or a sibling, from sharing a host. Its backups are in other availability
zones where they can be, and one that adds no zone gives way to a host that does.
"""

import random
from collections import Counter, deque
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field

# The one that is active, and its backups. Each pair of them keeps a BFD session on their tunnel.
LIVE_HOSTS = 3

# How many ports have a host at a place in their lists.
Load = Counter[tuple[str, int]]
# The port, by its index, that each host is to carry.
Holders = dict[str, int]


@dataclass
class Slot:
    """One gateway port."""

    hosts: list[str]
    fit: set[str]
    # Those of each host that is in any.
    zones: Mapping[str, frozenset[str]] = field(default_factory=dict)

    def zones_of(self, hosts: Iterable[str | None]) -> set[str]:
        return {zone for host in hosts if host for zone in self.zones.get(host, ())}


def least_loaded(slots: list[Slot], alive: set[str], load: Load) -> None:
    for slot in slots:
        load.subtract(_places(slot))
        slot.hosts = [host for host in slot.hosts if host in slot.fit]
    carriers = _carriers(slots, alive, load)
    for slot, carrier in zip(slots, carriers, strict=True):
        if carrier and carrier != _first_alive(slot, alive):
            others = [host for host in slot.hosts if host != carrier]
            place = next((n for n, host in enumerate(others) if host in alive), len(others))
            slot.hosts = [*others[:place], carrier, *others[place:]]
        while spare := _make_room(slot, alive):
            # A backup that carries no sibling keeps them apart after a failure too.
            rank = len(slot.hosts)
            slot.hosts.append(min(spare, key=lambda h: (h in carriers, load[h, rank], h)))
        load.update(_places(slot))


def chance(slots: list[Slot], alive: set[str], load: Load) -> None:
    for slot in slots:
        slot.hosts = [host for host in slot.hosts if host in slot.fit]
        while spare := _make_room(slot, alive):
            slot.hosts.append(random.choice(sorted(spare)))


Scheduler = Callable[[list[Slot], set[str], Load], None]
SCHEDULERS: Mapping[str, Scheduler] = {"leastloaded": least_loaded, "chance": chance}


def shortfall(slot: Slot, alive: set[str]) -> int:
    """How many more live hosts the port should have."""
    return max(LIVE_HOSTS - len(alive.intersection(slot.hosts)), 0)


def _places(slot: Slot) -> list[tuple[str, int]]:
    return [(host, rank) for rank, host in enumerate(slot.hosts)]


def _first_alive(slot: Slot, alive: set[str]) -> str | None:
    return next((host for host in slot.hosts if host in alive), None)


def _make_room(slot: Slot, alive: set[str]) -> set[str]:
    """For one more host. Returns those that may take the place, or none if the list is done."""
    live = [host for host in slot.hosts if host in alive]
    spare, covered = (slot.fit & alive).difference(live), slot.zones_of(live)
    elsewhere = {host for host in spare & slot.zones.keys() if slot.zones[host] - covered}
    if shortfall(slot, alive):
        return elsewhere or spare
    for backup in reversed(live[1:]) if elsewhere else ():
        if slot.zones_of(set(live) - {backup}) == covered:
            slot.hosts.remove(backup)
            return elsewhere
    return set()


def _carriers(slots: list[Slot], alive: set[str], load: Load) -> list[str | None]:
    """As many different hosts as can be had, for the fewest moves: a minimum-cost matching."""
    present = [_first_alive(slot, alive) for slot in slots]
    usable = [sorted(slot.fit & alive, key=lambda h: (load[h, 0], h)) for slot in slots]
    holders: Holders = {}
    for index, host in enumerate(present):
        if host:
            holders.setdefault(host, index)
    for _ in slots:
        chains = _chains(usable, present, holders)
        if not (free := chains.keys() - holders.keys()):
            break
        taken = slots[0].zones_of(holders)
        *_, best = min(
            (chains[host][0], len(slots[0].zones_of([host]) & taken), load[host, 0], host)
            for host in free
        )
        holders |= chains[best][1]
    seated = {index: host for host, index in holders.items()}
    carriers = [seated.get(index, host) for index, host in enumerate(present)]
    for index, carrier in enumerate(carriers):
        if carrier is None:  # more ports than hosts
            carriers[index] = min(usable[index], key=carriers.count, default=None)
    return carriers


def _chains(
    usable: list[list[str]], present: list[str | None], holders: Holders
) -> dict[str, tuple[int, Holders]]:
    """For each host, the cheapest way to seat one more port that ends there, and its moves.

    A port with no host of its own takes one, whose holder takes another, and so on. This is
    Bellman-Ford: the matching so far is the cheapest of its size, so no cycle gains and it ends.
    """

    def moves(index: int, host: str) -> int:
        return int(present[index] not in (None, host))

    best: dict[str, tuple[int, Holders]] = {}
    queue: deque[tuple[int, int, Holders]] = deque(
        (index, 0, {}) for index in range(len(usable)) if index not in holders.values()
    )
    while queue:
        index, spent, chain = queue.popleft()
        for host in usable[index]:
            cost = spent + moves(index, host)
            if host not in chain and (host not in best or cost < best[host][0]):
                best[host] = cost, chain | {host: index}
                if (ousted := holders.get(host)) is not None:
                    queue.append((ousted, cost - moves(ousted, host), best[host][1]))
    return best
