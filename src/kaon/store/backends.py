"""What differs between SQLite and PostgreSQL: connecting, beginning, and what errors mean."""

import sqlite3
import threading
import time
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from enum import Enum, auto
from typing import Any, Protocol

import msgspec
from sqlalchemy import URL, Engine, NullPool, create_engine, event, make_url
from sqlalchemy.exc import ArgumentError

from kaon.errors import KaonError, Unavailable

WAIT_SECONDS = 20


class Trouble(Enum):
    RACE = auto()  # another transaction got there first: running again settles it
    DISCONNECTED = auto()
    OUTAGE = auto()  # the database cannot serve now, though the request is sound


class Backend(Protocol):
    engine: Engine

    def begin(self, cursor: Any, *, write: bool, durable: bool) -> AbstractContextManager[None]:
        """A context manager around one transaction, which the caller commits inside it."""

    def diagnose(self, error: Exception) -> Trouble | None: ...


def open_backend(address: str | URL) -> Backend:
    try:
        url = make_url(address)
    except (ArgumentError, ValueError):
        raise KaonError(f"The database URL is malformed. {_EXAMPLES}") from None
    if url.get_backend_name() in ("postgresql", "postgres"):
        return PostgreSQL(url.set(drivername="postgresql+psycopg"))
    if url.get_backend_name() == "sqlite" and url.database not in (None, "", ":memory:"):
        return SQLite(url)
    raise KaonError(f"Kaon cannot keep its data in {url.render_as_string()}. {_EXAMPLES}")


_EXAMPLES = "Use sqlite:////PATH/kaon.db or postgresql://USER:PASSWORD@HOST/DATABASE."


def _engine(url: URL, **options: Any) -> Engine:
    return create_engine(
        url,
        # Kaon sends BEGIN and COMMIT itself, and passes parameters by position.
        isolation_level="AUTOCOMMIT",
        poolclass=NullPool,
        pool_reset_on_return=None,
        **options,
    )


class SQLite:
    def __init__(self, url: URL) -> None:
        sqlite3.register_converter("BOOLEAN", b"1".__eq__)
        sqlite3.register_converter("JSON", msgspec.json.decode)
        self._path = str(url.database)
        self._writer = threading.Lock()
        self.engine = _engine(url, creator=self._connect)

    def _connect(self) -> sqlite3.Connection:
        connection = sqlite3.connect(
            self._path,
            timeout=WAIT_SECONDS,
            detect_types=sqlite3.PARSE_DECLTYPES,
            check_same_thread=False,
            cached_statements=512,
        )
        for pragma in ("journal_mode = WAL", "synchronous = FULL", "foreign_keys = ON"):
            connection.execute(f"PRAGMA {pragma}")
        return connection

    @contextmanager
    def begin(self, cursor: Any, *, write: bool, durable: bool) -> Iterator[None]:
        if not write:
            cursor.execute("BEGIN")
            yield
            return
        deadline = time.monotonic() + WAIT_SECONDS
        if not self._writer.acquire(timeout=WAIT_SECONDS):
            raise Unavailable(f"The database stayed busy for {WAIT_SECONDS} s. Try again.")
        try:
            cursor.execute(f"PRAGMA synchronous = {'FULL' if durable else 'NORMAL'}")
            self._begin_writing(cursor, deadline)
            yield
        finally:
            self._writer.release()

    @staticmethod
    def _begin_writing(cursor: Any, deadline: float) -> None:
        # SQLite's own wait sleeps up to 100 ms at a time, for a lock that is held about 1 ms.
        cursor.execute("PRAGMA busy_timeout = 0")
        try:
            while True:
                try:
                    cursor.execute("BEGIN IMMEDIATE")
                    return
                except sqlite3.OperationalError as error:
                    busy = error.sqlite_errorname.startswith("SQLITE_BUSY")
                    if not busy or time.monotonic() > deadline:
                        raise
                    time.sleep(0.0002)
        finally:
            cursor.execute(f"PRAGMA busy_timeout = {WAIT_SECONDS * 1000}")

    def diagnose(self, error: Exception) -> Trouble | None:
        name = getattr(error, "sqlite_errorname", "").removeprefix("SQLITE_")
        outages = ("BUSY", "FULL", "IOERR", "CANTOPEN", "READONLY", "NOTADB", "CORRUPT")
        return Trouble.OUTAGE if name.startswith(outages) else None


class PostgreSQL:
    def __init__(self, url: URL) -> None:
        from kaon.store.postgresql import Connector  # psycopg, which SQLite's users can skip

        # Each end notices within seconds that the other's machine has vanished.
        session = (
            f"-c lock_timeout={WAIT_SECONDS}s -c jit=off"
            " -c tcp_keepalives_idle=4 -c tcp_keepalives_interval=2 -c tcp_user_timeout=10s"
        )
        options = {
            "connect_timeout": 4,
            "keepalives_idle": 4,
            "keepalives_interval": 2,
            "tcp_user_timeout": 10_000,
            "options": f"{url.query.get('options', '')} {session}",
        }
        self.engine = _engine(
            url, paramstyle="format", connect_args=options, json_deserializer=msgspec.json.decode
        )
        connect = Connector().connect
        event.listen(self.engine, "do_connect", lambda _, __, ___, named: connect(**named))

    @contextmanager
    def begin(self, cursor: Any, *, write: bool, durable: bool) -> Iterator[None]:
        # A read of several tables needs one snapshot; a write must see what its locks waited for.
        mode = "READ COMMITTED" if write else "REPEATABLE READ READ ONLY"
        cursor.execute(f"BEGIN ISOLATION LEVEL {mode}")
        if write and not durable:
            cursor.execute("SET LOCAL synchronous_commit = off")
        yield

    def diagnose(self, error: Exception) -> Trouble | None:
        state = getattr(error, "sqlstate", None) or ""
        # Foreign key, unique, serialization, deadlock.
        if state in ("23503", "23505", "40001", "40P01"):
            return Trouble.RACE
        if not isinstance(error, self.engine.dialect.loaded_dbapi.OperationalError):
            return None
        # No state at all, a connection failure, or a server that is shutting down.
        gone = not state or state.startswith(("08", "57P"))
        return Trouble.DISCONNECTED if gone else Trouble.OUTAGE
