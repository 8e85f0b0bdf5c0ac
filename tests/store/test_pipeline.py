"""Statements that travel together on PostgreSQL."""

from contextlib import closing
from functools import partial
from pathlib import Path

import psycopg
import pytest
from sqlalchemy import bindparam, func, literal_column, select, text

from kaon.errors import Conflict
from kaon.store import facts, migrations
from kaon.store.database import Database
from kaon.store.postgresql import pipeline
from tests.api.helpers import unique
from tests.support.waiting import eventually

PID = select(func.pg_backend_pid())


@pytest.fixture(scope="module")
def url(postgres):
    url = postgres.new_database()
    with closing(Database(url)) as database:
        migrations.upgrade(database)
    return url


@pytest.fixture
def database(url):
    with closing(Database(url)) as database:
        yield database


def insert(tx, *names):
    tx.insert(facts.facts, [{"name": name, "value": "set"} for name in names])


def stored(database, *names):
    return len(database.read(lambda tx: tx.find_among(facts.facts, "name", names)))


@pytest.mark.parametrize("count", [1, pipeline.MOST_QUEUED + 1])
def test_a_refusal_leaves_nothing_behind_and_the_connection_serves_on(database, count):
    names = [unique() for _ in range(count)]
    pid = database.read(lambda tx: tx.scalar(PID))

    def work(tx):
        insert(tx, *names)
        raise Conflict("No.")

    with pytest.raises(Conflict):
        database.write(work)
    assert database.write(lambda tx: tx.scalar(PID)) == pid
    assert stored(database, *names) == 0


def test_the_error_of_a_last_statement_that_was_only_sent_stops_the_commit(database):
    name = unique()
    with pytest.raises(psycopg.errors.NotNullViolation):
        database.write(lambda tx: insert(tx, name, None))
    assert stored(database, name) == 0


@pytest.mark.parametrize("way", ["read", "glance"])
def test_what_a_read_only_sent_fails_that_read_and_not_the_next(database, way):
    with pytest.raises(psycopg.errors.DivisionByZero):
        getattr(database, way)(lambda tx: tx.send(text("SELECT 1 / 0")))
    assert stored(database, unique()) == 0


def test_closing_right_after_a_read_leaves_no_alarm_in_postgresqls_log(postgres, database):
    log = Path(postgres.folder, "log")
    pids, start = [], log.stat().st_size
    for _ in range(20):
        pids.append(database.read(lambda tx: tx.scalar(PID)))
        database.close()
    alive = f"SELECT pid FROM pg_stat_activity WHERE pid = ANY(ARRAY{pids})"
    eventually(lambda: not postgres.sql(alive))
    logged = log.read_bytes()[start:].decode(errors="replace")
    assert [pid for pid in pids if f"[{pid}] FATAL:  connection to client lost" in logged] == []


def test_a_part_that_fails_is_undone_alone_and_what_it_skipped_still_runs_later(database):
    before, within = unique(), unique()

    def part(tx):
        insert(tx, within, before)
        facts.read(tx, within)

    def work(tx):
        insert(tx, before)
        with pytest.raises(psycopg.errors.UniqueViolation):
            tx.all_or_nothing(part)
        return facts.read(tx, before), facts.read(tx, within)

    assert database.write(work) == ("set", None)


def test_a_write_that_reads_nothing_runs_again_on_a_new_connection(postgres, database):
    name = unique()
    pid = database.read(lambda tx: tx.scalar(PID))
    assert postgres.sql(f"SELECT pg_terminate_backend({pid}, 10000)") == [True]
    database.write(lambda tx: insert(tx, name))
    assert stored(database, name) == 1


def test_a_connection_keeps_only_so_many_statements_prepared(database):
    queries = [select(literal_column(str(n))) for n in range(pipeline.MOST_PREPARED + 50)]
    kept = text("SELECT count(*) FROM pg_prepared_statements WHERE name LIKE 'kaon%'")

    def work(tx):
        assert [tx.scalar(query) for query in queries] == list(range(len(queries)))
        return tx.scalar(kept)

    assert [database.read(work) for _ in range(2)] == [pipeline.MOST_PREPARED] * 2


def test_more_than_the_sockets_hold_passes_both_ways_at_once(database):
    long = "é%" * 100_000
    echo = select(func.lower(bindparam("text")))

    def work(tx, text):
        for _ in range(10):
            tx.send(echo, text=text)
        return tx.scalar(echo, text=text)

    assert database.read(partial(work, text=long)) == long
