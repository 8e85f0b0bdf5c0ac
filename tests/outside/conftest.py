"""KAON_TEST_OPENRC may name an admin's openrc, to run these tests against that cloud."""

import os

import pytest

from tests.outside.cloud import cloud_of
from tests.support.server import Server


@pytest.fixture(scope="session")
def stand_in():
    with Server() as server:
        yield server


@pytest.fixture(scope="session")
def cloud(request):
    openrc = os.environ.get("KAON_TEST_OPENRC")
    with cloud_of(openrc or request.getfixturevalue("stand_in").state_dir / "openrc") as cloud:
        yield cloud
