"""Which ID a project's network gets, against a list of every ID in every range."""

from contextlib import closing
from itertools import pairwise

import pytest
from hypothesis import given
from hypothesis import strategies as st

from kaon.errors import Unavailable
from kaon.networking.model.base import drafted
from kaon.networking.model.networks import Network, NetworkDraft, WantedSegment
from kaon.networking.model.segments import SEGMENT_RANGES, SegmentRange
from kaon.networking.model.taken_runs import TAKEN_RUNS
from kaon.networking.subjects.segments import ids
from kaon.settings import Settings
from kaon.store import migrations
from kaon.store.database import Database

SPACES = [("geneve", ""), ("vxlan", ""), ("vlan", "a"), ("vlan", "b")]
TYPES = ["geneve", "vxlan", "vlan"]
PROJECTS = ["red", "blue"]
NUMBER = st.integers(1, 9)


@st.composite
def some_ranges(draw):
    """In each space: ranges side by side, and perhaps a default one that overlaps them."""
    rows = []
    for kind, physnet in SPACES:
        edges = sorted(draw(st.sets(NUMBER, max_size=4)))
        owners = st.sampled_from([None, *PROJECTS])
        laid = [(first, after - 1, draw(owners), False) for first, after in pairwise(edges)]
        if draw(st.booleans()):
            laid.append((*sorted(draw(st.tuples(NUMBER, NUMBER))), None, True))
        for first, last, owner, default in laid:
            space = {"network_type": kind, "physical_network": physnet}
            holder = {"project_id": owner, "shared": owner is None, "default": default}
            rows.append(SegmentRange(minimum=first, maximum=last, **space, **holder))
    return rows


def held_by(ranges, owner):
    return {
        (row.network_type, row.physical_network, number)
        for row in ranges
        if row.project_id == owner
        for number in range(row.minimum, row.maximum + 1)
    }


def naive_choice(ranges, settings, taken, project, kind):
    ranges = [row for row in ranges if row.default or settings.segment_range_api]
    reserved = set().union(*(held_by(ranges, other) for other in PROJECTS))
    own = {held for held in held_by(ranges, project) if kind in (None, held[0])}
    kinds = [kind] if kind else settings.project_network_types
    shared = {held for held in held_by(ranges, None) - reserved if held[0] in kinds}
    free = own - taken
    if not free and (settings.shared_range_fallback or not own):
        free = shared - taken
    order = [*settings.project_network_types, *settings.network_types]
    return min(free, key=lambda held: (order.index(held[0]), *held[1:]), default=None)


@pytest.fixture(scope="module")
def database(tmp_path_factory):
    with closing(Database(f"sqlite:///{tmp_path_factory.mktemp('choice')}/kaon.db")) as database:
        migrations.upgrade(database)
        yield database


@given(
    ranges=some_ranges(),
    settings=st.builds(
        Settings,
        project_network_types=st.lists(st.sampled_from(TYPES), min_size=1, unique=True).map(tuple),
        shared_range_fallback=st.booleans(),
        segment_range_api=st.sampled_from([True, True, False]),
    ),
    steps=st.lists(
        st.tuples(st.sampled_from(PROJECTS), st.sampled_from([None, None, *TYPES]), st.booleans()),
        min_size=10,
        max_size=30,
    ),
)
def test_a_project_gets_the_first_free_id_that_it_may_have(database, ranges, settings, steps):
    def work(tx):
        SEGMENT_RANGES.delete(tx)
        TAKEN_RUNS.delete(tx)
        SEGMENT_RANGES.add(tx, ranges)
        free, taken = ids.FreeIds(tx, settings), {}
        for project, kind, free_the_oldest in steps:
            expected = naive_choice(ranges, settings, taken.keys(), project, kind)
            wanted = WantedSegment(network_type=kind)
            network = drafted(Network, NetworkDraft(project_id=project))
            if expected is None:
                with pytest.raises(Unavailable, match=project):
                    free.take(wanted, network)
                continue
            segment = free.take(wanted, network)
            physnet = segment.physical_network or ""
            assert (segment.network_type, physnet, segment.segmentation_id) == expected
            taken[expected] = segment
            if free_the_oldest and len(taken) > 2:
                ids.release(tx, [taken.pop(next(iter(taken)))])
                free = ids.FreeIds(tx, settings)  # one lasts for a request that only takes

    database.write(work, durable=False)
