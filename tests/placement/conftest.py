import pytest

from kaon.store.database import Database
from tests.placement.helpers import Placement


@pytest.fixture
def placement(server):
    return Placement(server.admin)


@pytest.fixture(scope="session")
def database(server):
    """The shared server's own database, as the rest of Kaon reaches it."""
    database = Database(server.database)
    yield database
    database.close()
