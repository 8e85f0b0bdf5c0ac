"""What differs between the databases, and SQLite's side of it. PostgreSQL's has a package."""

import sqlite3
import time
from dataclasses import dataclass
from enum import Enum, auto
from typing import Any, Protocol

import msgspec
from sqlalchemy import URL, Engine, NullPool, PoolProxiedConnection, create_engine

from kaon.errors import Unavailable
from kaon.store.channels import Channel, Direct
from kaon.store.transaction import Transaction

WAIT_SECONDS = 20
# The 4 MiB that the log reaches by its first checkpoint, and the 2 MiB that stay in the cache.
_FILLER_BYTES = 6 * 1024 * 1024


class Trouble(Enum):
    RACE = auto()  # another transaction got there first: running again settles it
    DISCONNECTED = auto()
    READ_ONLY = auto()  # as after a switchover: a new connection may reach the new primary
    NO_STANDBY = auto()
    OUTAGE = auto()  # the database cannot serve now, though the request is sound


class Mode(Enum):
    GLANCE = auto()  # one statement, outside any transaction
    READ = auto()
    WRITE = auto()
    WRITE_LOOSELY = auto()  # the commit does not wait for the disk

    @property
    def writes(self) -> bool:
        return self in (Mode.WRITE, Mode.WRITE_LOOSELY)


@dataclass(frozen=True)
class Standing:
    """What the database says of itself."""

    is_read_only: bool = False
    lacks_standby: bool = False
    deadlocks: int = 0

    @property
    def takes_writes(self) -> bool:
        return not (self.is_read_only or self.lacks_standby)


class Session:
    """An open connection, with what has been set on it."""

    def __init__(self, connection: PoolProxiedConnection, channel: Channel) -> None:
        self.connection = connection
        self.channel = channel
        self.pragmas: dict[str, str] = {}


class Backend(Protocol):
    engine: Engine

    def open(self) -> Session: ...

    def begin(self, session: Session, mode: Mode) -> None: ...

    def commit(self, session: Session) -> None:
        """The driver's error means that nothing was committed, and `Unavailable` a doubt."""

    def roll_back(self, session: Session) -> None: ...

    def standing(self, tx: Transaction) -> Standing: ...

    def diagnose(self, error: Exception) -> Trouble | None: ...


def too_busy() -> Unavailable:
    return Unavailable(f"The database stayed busy for {WAIT_SECONDS} s. Try again.")


def plain_engine(url: URL, **options: Any) -> Engine:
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
        self.engine = plain_engine(url, creator=self._connect)

    def _connect(self) -> sqlite3.Connection:
        connection = sqlite3.connect(
            self._path,
            timeout=WAIT_SECONDS,
            detect_types=sqlite3.PARSE_DECLTYPES,
            check_same_thread=False,
            cached_statements=512,
            uri=True,  # for a database in memory; an ordinary path stays one
        )
        for pragma in ("journal_mode = WAL", "synchronous = FULL", "foreign_keys = ON"):
            connection.execute(f"PRAGMA {pragma}")
        return connection

    def open(self) -> Session:
        connection = self.engine.raw_connection()
        session = Session(connection, Direct(connection.cursor()))
        # SQLite's own wait sleeps up to 100 ms at a time, for a lock that is held about 1 ms.
        self._set(session, "busy_timeout", "0")
        return session

    def begin(self, session: Session, mode: Mode) -> None:
        if mode is Mode.READ:
            session.channel.send("BEGIN")
        elif mode.writes:
            self._set(session, "synchronous", "FULL" if mode is Mode.WRITE else "NORMAL")
            self._begin_writing(session)

    def commit(self, session: Session) -> None:
        session.channel.send("COMMIT")

    def roll_back(self, session: Session) -> None:
        session.connection.rollback()

    def standing(self, tx: Transaction) -> Standing:
        return Standing()

    def grow_log(self, session: Session) -> None:
        """Begin a write that is to be rolled back, and is as large as the log will ever be.

        SQLite overwrites its log and does not truncate it (sqlite.org/wal.html). A commit that
        lengthens it must flush the file system's journal too, and takes half as long again.
        """
        self.begin(session, Mode.WRITE)
        session.channel.send("CREATE TABLE filler (zeros)")
        # Unlike CREATE TABLE AS, an INSERT does not build the blob in memory first.
        session.channel.send(f"INSERT INTO filler VALUES (zeroblob({_FILLER_BYTES}))")

    def _begin_writing(self, session: Session) -> None:
        deadline = time.monotonic() + WAIT_SECONDS
        while True:
            try:
                session.channel.send("BEGIN IMMEDIATE")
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
            session.channel.send(f"PRAGMA {pragma} = {value}")
            session.pragmas[pragma] = value

    def diagnose(self, error: Exception) -> Trouble | None:
        name = getattr(error, "sqlite_errorname", "").removeprefix("SQLITE_")
        if name.startswith("BUSY"):  # for a reader, only while the log is being recovered
            return Trouble.RACE
        outages = ("FULL", "IOERR", "CANTOPEN", "READONLY", "NOTADB", "CORRUPT")
        return Trouble.OUTAGE if name.startswith(outages) else None
