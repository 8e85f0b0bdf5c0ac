"""What differs between SQLite and PostgreSQL: connecting, beginning, and what errors mean."""

import sqlite3
import time
from enum import Enum, auto
from typing import Any, Protocol

import msgspec
from sqlalchemy import URL, Engine, NullPool, PoolProxiedConnection, create_engine, event, make_url
from sqlalchemy.exc import ArgumentError

from kaon.errors import KaonError, Unavailable

WAIT_SECONDS = 20
# The 4 MiB that the log reaches by its first checkpoint, and the 2 MiB that stay in the cache.
_FILLER_BYTES = 6 * 1024 * 1024


class Trouble(Enum):
    RACE = auto()  # another transaction got there first: running again settles it
    DISCONNECTED = auto()
    OUTAGE = auto()  # the database cannot serve now, though the request is sound


class Mode(Enum):
    GLANCE = auto()  # one statement, outside any transaction
    READ = auto()
    WRITE = auto()
    WRITE_LOOSELY = auto()  # the commit does not wait for the disk


class Session:
    """An open connection, with what has been set on it."""

    def __init__(self, connection: PoolProxiedConnection) -> None:
        self.connection = connection
        self.cursor = connection.cursor()
        self.pragmas: dict[str, str] = {}


class Backend(Protocol):
    engine: Engine

    def begin(self, session: Session, mode: Mode) -> None: ...

    def diagnose(self, error: Exception) -> Trouble | None: ...


def too_busy() -> Unavailable:
    return Unavailable(f"The database stayed busy for {WAIT_SECONDS} s. Try again.")


def open_backend(address: str | URL) -> Backend:
    try:
        url = make_url(address)
    except (ArgumentError, ValueError):
        raise KaonError(f"The database URL is malformed. {_EXAMPLES}") from None
    if url.get_backend_name() in ("postgresql", "postgres"):
        return PostgreSQL(url.set(drivername="postgresql+psycopg"))
    if url.get_backend_name() == "sqlite" and url.database not in (None, "", ":memory:"):
        return SQLite(url)
    name = url.set(query={}).render_as_string()  # an option can hold a password too
    raise KaonError(f"Kaon cannot keep its data in {name}. {_EXAMPLES}")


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

    def begin(self, session: Session, mode: Mode) -> None:
        if not session.pragmas:
            # SQLite's own wait sleeps up to 100 ms at a time, for a lock that is held about 1 ms.
            self._set(session, "busy_timeout", "0")
        if mode is Mode.READ:
            session.cursor.execute("BEGIN")
        elif mode is not Mode.GLANCE:
            self._set(session, "synchronous", "FULL" if mode is Mode.WRITE else "NORMAL")
            self._begin_writing(session)

    def grow_log(self, session: Session) -> None:
        """Begin a write that is to be rolled back, and is as large as the log will ever be.

        SQLite overwrites its log and does not truncate it (sqlite.org/wal.html). A commit that
        lengthens it must flush the file system's journal too, and takes half as long again.
        """
        self.begin(session, Mode.WRITE)
        session.cursor.execute(f"CREATE TABLE filler AS SELECT zeroblob({_FILLER_BYTES})")

    def _begin_writing(self, session: Session) -> None:
        deadline = time.monotonic() + WAIT_SECONDS
        while True:
            try:
                session.cursor.execute("BEGIN IMMEDIATE")
                return
            except sqlite3.OperationalError as error:
                if self.diagnose(error) is not Trouble.RACE:
                    raise
                if time.monotonic() > deadline:
                    raise too_busy() from error
                time.sleep(0.0002)

    @staticmethod
    def _set(session: Session, pragma: str, value: str) -> None:
        if session.pragmas.get(pragma) != value:
            session.cursor.execute(f"PRAGMA {pragma} = {value}")
            session.pragmas[pragma] = value

    def diagnose(self, error: Exception) -> Trouble | None:
        name = getattr(error, "sqlite_errorname", "").removeprefix("SQLITE_")
        if name.startswith("BUSY"):  # for a reader, only while the log is being recovered
            return Trouble.RACE
        outages = ("FULL", "IOERR", "CANTOPEN", "READONLY", "NOTADB", "CORRUPT")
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

    def begin(self, session: Session, mode: Mode) -> None:
        # A read of several tables needs one snapshot; a write must see what its locks waited for.
        if mode is Mode.READ:
            session.cursor.execute("BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY")
        elif mode is not Mode.GLANCE:
            session.cursor.execute("BEGIN ISOLATION LEVEL READ COMMITTED")
        if mode is Mode.WRITE_LOOSELY:
            session.cursor.execute("SET LOCAL synchronous_commit = off")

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
