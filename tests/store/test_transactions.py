import threading
from contextlib import closing
from functools import partial

import psycopg
import pytest

from kaon.store import facts, migrations
from kaon.store.database import Database
from tests.api.helpers import race, unique


def value_of(database, name):
    return database.read(partial(facts.read, name=name))


@pytest.fixture(scope="module")
def on_postgres(postgres):
    url = postgres.new_database()
    with closing(Database(url)) as database:
        migrations.upgrade(database)
        yield database, url


def test_work_that_raises_leaves_nothing(migrated):
    name = unique()

    def work(tx):
        facts.write(tx, name, "half done")
        raise LookupError

    with pytest.raises(LookupError):
        migrated.write(work)
    assert value_of(migrated, name) is None


def test_a_read_sees_one_snapshot_and_holds_up_no_writer(migrated):
    name = unique()
    migrated.write(partial(facts.write, name=name, value="old"))

    def work(tx):
        before = facts.read(tx, name)
        migrated.write(partial(facts.write, name=name, value="new"))
        return before, facts.read(tx, name)

    assert migrated.read(work) == ("old", "old")
    assert value_of(migrated, name) == "new"


def test_writers_that_insert_one_key_together_agree_on_its_value(migrated):
    establish = partial(facts.establish, name=unique(), invent=unique)
    assert len(set(race([partial(migrated.write, establish)] * 8))) == 1


def test_the_loser_of_a_deadlock_runs_again(on_postgres):
    database, _ = on_postgres
    holding = {"a": threading.Event(), "b": threading.Event()}
    runs = []

    def work(first, second, tx):
        runs.append(first)
        tx.lock_name(first)
        holding[first].set()
        assert holding[second].wait(30)
        tx.lock_name(second)
        facts.write(tx, first, "written")

    race([partial(database.write, partial(work, *names)) for names in ("ab", "ba")])
    assert len(runs) >= 3
    assert [value_of(database, name) for name in "ab"] == ["written"] * 2


def test_connections_that_postgresql_dropped_are_replaced_unnoticed(on_postgres):
    database, url = on_postgres
    cloud_id = database.write(facts.cloud_id)
    with psycopg.connect(url) as connection:
        ended = connection.execute(
            "SELECT pg_terminate_backend(pid, 10000) FROM pg_stat_activity"
            " WHERE datname = current_database() AND pid != pg_backend_pid()"
        )
        assert (True,) in ended.fetchall()
    assert database.write(facts.cloud_id) == cloud_id
