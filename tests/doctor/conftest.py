import pytest

from tests.bandwidth.helpers import Nova
from tests.doctor.helpers import Doctor, site_on
from tests.support.server import Server


@pytest.fixture(scope="session")
def patient(new_database):
    """A server of its own, since the doctor sees all that any test has left."""
    with Server(database=new_database()) as server:
        yield server
        assert "Traceback" not in server.log


@pytest.fixture
def site(patient):
    with site_on(patient) as site:
        yield site


@pytest.fixture
def doctor(site):
    doctor = Doctor(site.admin)
    assert doctor.findings() == []
    return doctor


@pytest.fixture
def nova(site):
    return Nova(site)
