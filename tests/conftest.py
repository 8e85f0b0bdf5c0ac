from contextlib import closing

import pytest
from hypothesis import settings

from kaon.store import migrations
from kaon.store.database import Database
from tests.support.postgres import RUNNING, running_postgres
from tests.support.server import Server

settings.register_profile("seeded", derandomize=True, database=None, deadline=None)
settings.load_profile("seeded")


@pytest.hookimpl(tryfirst=True)  # before xdist reads the markers
def pytest_collection_modifyitems(items):
    """One worker takes a file's tests on one database, so that their fixtures are made once."""
    items.sort(key=lambda item: item.path.name != "test_packaging.py")  # the slowest goes first
    for item in items:
        database = getattr(item, "callspec", None) and item.callspec.params.get("new_database")
        group = f"{item.path.parent.name}.{item.path.stem}.{database}"
        item.add_marker(pytest.mark.xdist_group(group))
        if database != "postgresql" and is_quick(item):
            item.add_marker(pytest.mark.quick)


def pytest_configure(config):
    config.addinivalue_line("markers", "quick: `make check` runs it")


def is_quick(item):
    """It needs no daemon but a server that tests share, and its file starts none."""
    daemons = {"postgres", "ovn_tools", "lab_tools", "browser"}
    return daemons.isdisjoint(item.fixturenames) and not hasattr(item.module, "Server")


@pytest.fixture(scope="session")
def postgres():
    with running_postgres(durable=False) as postgres:
        yield postgres


@pytest.fixture(autouse=True)
def no_deadlock():
    """Kaon runs the loser again, so no reply would tell of locks taken in the wrong order."""
    yield
    if deadlocks := [found for postgres in RUNNING for found in postgres.take_deadlocks()]:
        pytest.fail("\n".join(["PostgreSQL broke deadlocks:", *deadlocks]), pytrace=False)


@pytest.fixture(scope="session", params=["sqlite", "postgresql"])
def new_database(request):
    """Makes an empty database and gives its URL, or None for SQLite in the state directory."""
    if request.param == "sqlite":
        return lambda: None
    return request.getfixturevalue("postgres").new_database


@pytest.fixture(scope="module")
def migrated(new_database, tmp_path_factory):
    """A database with Kaon's tables, no rows and no server."""
    url = new_database() or f"sqlite:///{tmp_path_factory.mktemp('store')}/kaon.db"
    with closing(Database(url)) as database:
        migrations.upgrade(database)
        yield database


@pytest.fixture(scope="session")
def server(new_database):
    """One server with two workers and no OVN, which tests share; each works in its own project."""
    # Or the agents that a test leaves behind would die in the middle of another.
    config = "[DEFAULT]\nagent_down_time = 86400\n"
    with Server("--workers", "2", database=new_database(), config=config) as server:
        yield server


@pytest.fixture(scope="session")
def database(server):
    """The shared server's own, as the rest of Kaon reaches it."""
    with closing(Database(server.database)) as database:
        yield database


@pytest.fixture
def admin(server):
    return server.project("admin", "service")


@pytest.fixture
def member(server):
    return server.project("member")


@pytest.fixture
def stranger(server):
    """A member of another project."""
    return server.project("member")
