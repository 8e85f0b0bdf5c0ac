import pytest

from tests.placement.helpers import Placement


@pytest.fixture
def placement(server):
    return Placement(server.admin)
