import threading
from contextlib import closing
from functools import partial

import psycopg
import pytest
from sqlalchemy import bindparam, func, select
from sqlalchemy.exc import OperationalError

from kaon.store import facts, migrations
from kaon.store.database import Database
from kaon.store.postgresql import connector, watchdog
from tests.api.helpers import race, unique
from tests.support.waiting import eventually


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


def test_a_statement_gives_what_sqlalchemy_itself_would(migrated):
    names = sorted(unique() for _ in range(3))
    for name in names:
        migrated.write(partial(facts.write, name=name, value="100%"))
    name, value = facts.facts.c
    statement = (
        select(name, (name == bindparam("one")).label("is_it"), value.like("1%").label("is_like"))
        .where(name.in_(names), name.not_in([]), name != bindparam("other"))
        .order_by(name == bindparam("one"))
        .limit(5)
    )
    given = {"one": names[0], "other": names[1]}
    with migrated.engine.connect() as connection:
        expected = [row._asdict() for row in connection.execute(statement, given)]
    assert [row["name"] for row in expected] == [names[2], names[0]]
    assert repr(migrated.read(lambda tx: tx.all(statement, **given))) == repr(expected)


def test_in_with_a_parameter_is_refused_with_the_remedy(migrated):
    statement = select(facts.facts).where(facts.facts.c.name.in_(bindparam("names")))
    with pytest.raises(TypeError, match="use `among`"):
        migrated.read(lambda tx: tx.all(statement, names=["a"]))


def test_warming_up_gives_sqlites_log_its_size_and_stores_nothing(tmp_path):
    with closing(Database(f"sqlite:///{tmp_path}/kaon.db")) as database:
        database.warm_up()
        migrations.upgrade(database)  # which refuses a database with any other table
        database.write(facts.cloud_id)
        assert (tmp_path / "kaon.db-wal").stat().st_size > 4_000_000


def test_the_loser_of_a_deadlock_runs_again_and_is_counted(postgres, on_postgres):
    database, _ = on_postgres
    holding = {"a": threading.Event(), "b": threading.Event()}
    runs = []

    def work(first, second, tx):
        runs.append(first)
        tx.lock_name(first)
        tx.settle()
        holding[first].set()
        assert holding[second].wait(30)
        tx.lock_name(second)
        facts.write(tx, first, "written")

    race([partial(database.write, partial(work, *names)) for names in ("ab", "ba")])
    assert len(runs) >= 3
    assert [value_of(database, name) for name in "ab"] == ["written"] * 2
    assert len(postgres.take_deadlocks()) == len(runs) - 2
    eventually(lambda: database.standing().deadlocks == len(runs) - 2)


@pytest.mark.parametrize("streamed", [False, True])
def test_a_statement_is_given_up_after_its_time(on_postgres, monkeypatch, streamed):
    monkeypatch.setattr(watchdog, "SUSPICION_SECONDS", 0.1)
    monkeypatch.setattr(connector, "STATEMENT_SECONDS", 1)
    statement = select(func.pg_sleep(30)).execution_options(stream_results=streamed)
    with on_postgres[0].engine.connect() as connection:
        connection.exec_driver_sql("BEGIN")
        with pytest.raises(OperationalError, match="PostgreSQL does not answer"):
            connection.execute(statement).all()


def test_connections_that_postgresql_dropped_are_replaced_unnoticed(on_postgres):
    database, url = on_postgres
    cloud_id = database.write(facts.cloud_id)
    with psycopg.connect(url) as connection:
        ended = connection.execute(
            "SELECT pg_terminate_backend(pid, 10000) FROM pg_stat_activity"
            " WHERE datname = current_database() AND pid != pg_backend_pid()"
            " AND usename = current_user"  # it may not end a vacuum
        )
        assert (True,) in ended.fetchall()
    assert database.write(facts.cloud_id) == cloud_id
