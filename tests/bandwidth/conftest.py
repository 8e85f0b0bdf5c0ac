from contextlib import closing

import pytest

from tests.bandwidth.helpers import Nova, Site
from tests.support.ovn import managed_ovn


@pytest.fixture
def site(admin, database):
    with closing(Site(admin, database)) as site:
        yield site


@pytest.fixture
def nova(site):
    return Nova(site)


@pytest.fixture(scope="session")
def bandwidth_ovn(ovn_tools):
    with managed_ovn() as ovn:
        yield ovn


@pytest.fixture
def ovn(bandwidth_ovn):
    """A server with managed OVN, which each test must leave matching the database."""
    yield bandwidth_ovn
    bandwidth_ovn.settle()
    assert "Traceback" not in bandwidth_ovn.server.log
