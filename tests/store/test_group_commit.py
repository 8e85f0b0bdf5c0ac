"""Writers that wait for SQLite share one commit, and each still stands or falls alone."""

import sqlite3
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from functools import partial

import pytest
from sqlalchemy import func, select

from kaon.errors import Conflict, Unavailable
from kaon.store import facts, marks, migrations
from kaon.store.database import Database
from kaon.store.schema import metadata
from tests.support.waiting import eventually


@pytest.fixture
def database(tmp_path):
    with closing(Database(f"sqlite:///{tmp_path}/kaon.db", on_marks=lambda: None)) as database:
        migrations.upgrade(database, metadata)
        yield database


def together(database, *works):
    """Queue the works behind a writer that is at work, then let it go. Gives their futures."""
    holding, release = threading.Event(), threading.Event()
    with ThreadPoolExecutor(len(works) + 1) as pool:
        pool.submit(database.write, lambda _: (holding.set(), release.wait(30)))
        holding.wait(30)
        futures = []
        for work in works:
            futures.append(pool.submit(database.write, work))
            eventually(lambda: len(database._group_commit._waiting) == len(futures))
        release.set()
    return futures


def note(name, tx):
    facts.write(tx, name, "written")
    tx.mark("fact", [name])
    return name


def stored(database):
    names = database.read(lambda tx: {row["name"] for row in tx.find(facts.facts)})
    assert {mark.object_id for mark in database.read(marks.pending)} == names
    return names


def test_none_is_committed_before_the_last_has_run(database):
    first, seen_inside, seen_outside = together(
        database,
        partial(note, "first"),
        partial(facts.read, name="first"),
        lambda _: database.read(partial(facts.read, name="first")),
    )
    assert [f.result() for f in (first, seen_inside, seen_outside)] == ["first", "written", None]
    assert stored(database) == {"first"}


@pytest.mark.parametrize("error", [Conflict("refused"), LookupError(), sqlite3.IntegrityError()])
def test_one_that_fails_takes_only_its_own_writes_and_marks_with_it(database, error):
    def fail(tx):
        note("failed", tx)
        raise error

    before, failed, after = together(database, partial(note, "a"), fail, partial(note, "b"))
    assert (before.result(), failed.exception(), after.result()) == ("a", error, "b")
    assert stored(database) == {"a", "b"}


def test_a_statement_that_sqlite_cannot_run_fails_only_its_own_work(database):
    def overflow(tx):
        note("failed", tx)
        tx.scalar(select(func.abs(-(2**63))))

    before, failed, after = together(database, partial(note, "a"), overflow, partial(note, "b"))
    assert isinstance(failed.exception(), sqlite3.OperationalError)
    assert (before.result(), after.result(), stored(database)) == ("a", "b", {"a", "b"})


def test_when_the_database_is_full_only_what_fits_is_acknowledged(database):
    def overflow(tx):
        tx._channel.send("PRAGMA max_page_count = 1")  # which means: no more than now
        facts.write(tx, "large", "x" * 1_000_000)

    before, failed, after = together(database, partial(note, "a"), overflow, partial(note, "b"))
    assert isinstance(failed.exception(), Unavailable)
    assert (before.result(), after.result(), stored(database)) == ("a", "b", {"a", "b"})
