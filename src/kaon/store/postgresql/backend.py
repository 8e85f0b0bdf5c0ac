"""Beginning and committing on PostgreSQL, and what its errors mean."""

from typing import cast

import msgspec
import psycopg
import structlog
from sqlalchemy import URL, event, text

from kaon.errors import Unavailable
from kaon.store.backends import Mode, Session, Standing, Trouble, plain_engine
from kaon.store.postgresql.connector import STATEMENT_SECONDS, Connector
from kaon.store.postgresql.pipeline import Pipeline
from kaon.store.postgresql.standby import Standby, StandbyAway
from kaon.store.postgresql.watchdog import Connection
from kaon.store.transaction import Transaction

log = structlog.get_logger()

# A commit gets this much longer than the standby does, in case no probe can tell why it waits.
GRACE_SECONDS = 5

_TROUBLES = {
    "23503": Trouble.RACE,  # foreign key
    "23505": Trouble.RACE,  # unique
    "40001": Trouble.RACE,  # serialization
    "40P01": Trouble.RACE,  # deadlock
    "25006": Trouble.READ_ONLY,
    "25P03": Trouble.DISCONNECTED,  # idle_in_transaction_session_timeout
    "25P04": Trouble.DISCONNECTED,  # transaction_timeout
}
_WENT_AWAY = "The database went away during the commit. Check whether the change was made."
_UNCONFIRMED = (
    "The database's standby has not confirmed the commit, which may yet take effect."
    " Check whether the change was made once /healthz says that the standby is back."
)


class PostgreSQL:
    def __init__(self, url: URL, standby_seconds: float) -> None:
        self._standby = Standby(standby_seconds)
        self._commit_seconds = standby_seconds + GRACE_SECONDS
        self._standing = text(
            "SELECT pg_is_in_recovery() OR current_setting('default_transaction_read_only') = 'on',"
            f" {self._standby.is_away_sql}, deadlocks"
            " FROM pg_stat_database WHERE datname = current_database()"
        )
        self.engine = plain_engine(url, paramstyle="format", json_deserializer=msgspec.json.decode)
        connect = Connector(self._standby).connect
        event.listen(self.engine, "do_connect", lambda _, __, ___, named: connect(named))

    def open(self) -> Session:
        connection = self.engine.raw_connection()
        return Session(connection, Pipeline(cast(Connection, connection.driver_connection)))

    def begin(self, session: Session, mode: Mode) -> None:
        pipeline = _pipeline_of(session)
        pipeline.connection.is_writing = mode.writes
        if mode is Mode.WRITE:
            self._standby.demand(pipeline)
        # A read of several tables needs one snapshot; a write must see what its locks waited for.
        if mode is Mode.READ:
            pipeline.send("BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY")
        elif mode.writes:
            pipeline.send("BEGIN ISOLATION LEVEL READ COMMITTED")
        if mode is Mode.WRITE_LOOSELY:
            pipeline.send("SET LOCAL synchronous_commit = off")

    def commit(self, session: Session) -> None:
        pipeline = _pipeline_of(session)
        connection = pipeline.connection
        pipeline.send("COMMIT")
        if not connection.is_writing:  # a read has all its answers
            pipeline.dispatch()
            return
        connection.patience, connection.last_warning = self._commit_seconds, None
        try:
            pipeline.settle()
        except psycopg.Error as error:
            trouble = self.diagnose(error)
            if trouble in (Trouble.DISCONNECTED, Trouble.NO_STANDBY):
                self._standby.is_doubted = True
                went_away = trouble is Trouble.DISCONNECTED
                raise Unavailable(_WENT_AWAY if went_away else _UNCONFIRMED) from error
            raise
        connection.patience = STATEMENT_SECONDS
        # When somebody cancels the wait for the standby, the commit succeeds with a warning.
        if connection.last_warning:
            self._standby.is_doubted = True
            raise Unavailable(_UNCONFIRMED) from psycopg.Warning(connection.last_warning)

    def roll_back(self, session: Session) -> None:
        _pipeline_of(session).roll_back()

    def standing(self, tx: Transaction) -> Standing:
        [(is_read_only, lacks_standby, deadlocks)] = tx.tuples(self._standing)
        return Standing(is_read_only, lacks_standby, deadlocks)

    def diagnose(self, error: Exception) -> Trouble | None:
        if isinstance(error, StandbyAway):
            return Trouble.NO_STANDBY
        if isinstance(error, psycopg.errors.DeadlockDetected):
            log.warning("deadlock", cause=str(error))
        state = getattr(error, "sqlstate", None) or ""
        if state in _TROUBLES or not isinstance(error, psycopg.OperationalError):
            return _TROUBLES.get(state)
        # No state at all, a connection failure, or a server that is shutting down.
        gone = not state or state.startswith(("08", "57P"))
        return Trouble.DISCONNECTED if gone else Trouble.OUTAGE


def _pipeline_of(session: Session) -> Pipeline:
    return cast(Pipeline, session.channel)
