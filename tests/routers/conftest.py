import pytest


@pytest.fixture
def admin(server):
    return server.project("admin")


@pytest.fixture
def member(server):
    return server.project("member")
