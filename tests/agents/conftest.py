import pytest

from tests.agents.helpers import Reporter, on_vlan
from tests.bandwidth.helpers import unique
from tests.placement.helpers import Placement


@pytest.fixture
def reporter(admin):
    """Makes hosts that go afterwards, since other tests' ports could be scheduled on them."""
    made = []

    def make(kind, mappings, host=None, **offer):
        made.append(Reporter(admin, kind, mappings, host, **offer))
        return made[-1]

    yield make
    for agent in filter(None, (one.agent for one in made)):
        admin.delete("agent", agent)


@pytest.fixture
def physnet():
    return unique("net")


@pytest.fixture
def network(admin, physnet):
    return admin.create("network", on_vlan(physnet))


@pytest.fixture
def placement(admin):
    return Placement(admin)
