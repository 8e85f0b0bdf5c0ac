"""A leader that is paused at the worst moment, and replaced meanwhile, writes nothing to OVN."""

from contextlib import ExitStack, closing

import pytest

from kaon.ovn import northbound, southbound
from kaon.ovn.leadership import Leader
from kaon.ovn.state import Deposed
from kaon.ovsdb.client import Client, Disconnected
from kaon.store import migrations
from kaon.store.database import Database
from tests.support.ovn import OwnOvn

WRITE = [{"op": "insert", "table": "Chassis_Private", "row": {"name": "stale"}}]
READ = [{"op": "select", "table": "Chassis_Private", "where": []}]


class Pausing(Client):
    """`meanwhile` gives what happens just before its next call of a method."""

    meanwhile = (None, None)

    def call(self, method, *params):
        if method == self.meanwhile[0]:
            (_, happen), self.meanwhile = self.meanwhile, (None, None)
            happen()
        return super().call(method, *params)


@pytest.fixture
def elect(ovn_tools, tmp_path):
    """Begins a term, and gives its leader and its two connections."""
    with ExitStack() as stack:
        own = stack.enter_context(OwnOvn(northd=False))
        database = stack.enter_context(closing(Database(f"sqlite:///{tmp_path}/kaon.db")))
        migrations.upgrade(database)

        def begin(term):
            north, south = (
                stack.enter_context(closing(Pausing.connect(own.address(name), side.DATABASE)))
                for name, side in (("nb", northbound), ("sb", southbound))
            )
            leader = Leader(database, north, south, term)
            stack.enter_context(leader.in_office())
            return leader, north, south

        yield begin


def test_a_leader_that_takes_the_lock_from_its_successor_does_not_lead(elect):
    old, north, _ = elect("old")
    north.meanwhile = "steal", lambda: elect("new")[0].fence_ovn()
    with pytest.raises(Deposed):
        old.fence_ovn()


def test_a_write_to_the_southbound_database_is_fenced_there(elect):
    old, _, south = elect("old")
    old.fence_ovn()
    south.meanwhile = "transact", lambda: elect("new")[0].fence_ovn()
    with pytest.raises(Disconnected, match="not owner"):
        old.transact_south(WRITE)
    assert south.transact(READ) == [{"rows": []}]
