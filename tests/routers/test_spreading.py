"""The schedulers against brute force, through any history of hosts and gateways."""

from collections import Counter
from itertools import product

from hypothesis import given, settings
from hypothesis import strategies as st

from kaon.networking.subjects.routers.spreading import LIVE_HOSTS, Slot, chance, least_loaded

HOSTS = "abcde"
some_hosts = st.sets(st.sampled_from(HOSTS))


@st.composite
def routers(draw):
    """Lists as any history may have left them, and the hosts that live now."""
    lists = st.lists(st.sampled_from(HOSTS), unique=True, max_size=3)
    slots = draw(st.lists(st.builds(Slot, lists, some_hosts), min_size=1, max_size=4))
    return slots, set(HOSTS) - draw(st.sets(st.sampled_from(HOSTS), max_size=2))


def load_of(slots):
    return Counter((host, rank) for slot in slots for rank, host in enumerate(slot.hosts))


def actives(slots, alive):
    return [next((h for h in slot.hosts if h in alive & slot.fit), None) for slot in slots]


def score(before, after):
    """Lower is better: first the number of different hosts, then how few ports moved."""
    moves = sum(old not in (None, new) for old, new in zip(before, after, strict=True))
    return -len(set(after) - {None}), moves


def schedule(scheduler, slots, alive):
    scheduler(slots, alive, load_of(slots))
    return [list(slot.hosts) for slot in slots]


@settings(max_examples=300)
@given(routers())
def test_gateways_are_as_far_apart_as_can_be_for_the_fewest_moves(router):
    slots, alive = router
    before = actives(slots, alive)
    schedule(least_loaded, slots, alive)
    possible = product(*(slot.fit & alive or [None] for slot in slots))
    assert score(before, actives(slots, alive)) == min(score(before, one) for one in possible)


@given(routers(), st.sampled_from([least_loaded, chance]))
def test_lists_are_full_keep_their_hosts_and_survive_a_restart(router, scheduler):
    slots, alive = router
    kept = [slot.fit.intersection(slot.hosts) for slot in slots]
    lists = schedule(scheduler, slots, alive)
    for slot, earlier in zip(slots, kept, strict=True):
        assert len(set(slot.hosts)) == len(slot.hosts)
        assert earlier <= set(slot.hosts) <= earlier | (slot.fit & alive)
        assert len(alive.intersection(slot.hosts)) >= min(LIVE_HOSTS, len(slot.fit & alive))
    assert schedule(scheduler, slots, alive) == lists


@given(routers())
def test_the_load_follows_the_lists(router):
    slots, alive = router
    least_loaded(slots, alive, load := load_of(slots))
    assert +load == load_of(slots)


@given(
    routers(),
    st.dictionaries(st.sampled_from(HOSTS), st.sampled_from("wxyz").map(frozenset)),
    st.sampled_from([least_loaded, chance]),
)
def test_a_gateways_hosts_are_in_as_many_zones_as_can_be_and_it_stays(router, zones, scheduler):
    [slot, *_], alive = router
    slot.zones, [before] = zones, actives([slot], alive)
    lists = schedule(scheduler, [slot], alive)
    [after] = actives([slot], alive)
    assert before in (None, after)
    room = LIVE_HOSTS - (after not in zones)
    assert len(slot.zones_of(alive.intersection(slot.hosts))) >= min(
        room, len(slot.zones_of(slot.fit & alive))
    )
    assert schedule(scheduler, [slot], alive) == lists


def test_a_routers_gateways_start_in_different_zones():
    zones = dict(zip("abc", map(frozenset, "xxy"), strict=True))
    slots = [Slot([], set("abc"), zones) for _ in range(2)]
    assert [hosts[0] for hosts in schedule(least_loaded, slots, set("abc"))] == ["a", "c"]


def test_a_host_that_returns_gets_its_gateway_back():
    slots = [Slot([], set("abc")), Slot([], set("abc"))]
    first = schedule(least_loaded, slots, set("abc"))
    schedule(least_loaded, slots, set("bc"))
    assert actives(slots, set("bc")) == ["c", "b"]
    assert schedule(least_loaded, slots, set("abc")) == first


def test_many_routers_load_hosts_evenly():
    load = Counter()
    for _ in range(50):
        least_loaded([Slot([], set(HOSTS)), Slot([], set(HOSTS))], set(HOSTS), load)
    assert [load[host, 0] for host in HOSTS] == [20] * 5


def test_chance_uses_every_host():
    slots = [Slot([], set(HOSTS)) for _ in range(200)]
    assert {hosts[0] for hosts in schedule(chance, slots, set(HOSTS))} == set(HOSTS)
