"""Opens connections to PostgreSQL, and finds out why one of them waits.

A statement that takes long is checked with a new connection to the same host: a server that is
busy, or waits for a lock, serves one, and a frozen one does not.

That probe looks for a Kaon process that holds others up and has stalled, and ends all its
transactions. PostgreSQL's idle timeout would miss one that stalled in a batch of statements, and
would end them one by one, each after its own wait. It also looks for a standby that is away.
"""

import os
import socket
import time
from contextlib import ExitStack, closing
from functools import partial
from typing import Any

import psycopg
from psycopg.errors import ConnectionTimeout

from kaon.store.backends import WAIT_SECONDS
from kaon.store.postgresql.standby import Standby, StandbyAway
from kaon.store.postgresql.watchdog import Connection, no_answer

# libpq's, by name.
Parameters = dict[str, Any]

CONNECT_SECONDS = 4
STATEMENT_SECONDS = 60
# After a timeout, what has queued up is refused at once, instead of waiting in its turn.
REFUSING_SECONDS = 1
STALLED_SECONDS = 7

# With these, each end notices within seconds that the other's machine has vanished.
_DEFAULTS: Parameters = {
    "connect_timeout": CONNECT_SECONDS,
    "keepalives_idle": 4,
    "keepalives_interval": 2,
    "tcp_user_timeout": 10_000,
}
_SETTINGS = {
    "tcp_keepalives_idle": "4",
    "tcp_keepalives_interval": "2",
    "tcp_user_timeout": "10s",
    "lock_timeout": f"{WAIT_SECONDS}s",
    "jit": "off",
    "client_min_messages": "warning",  # only a warning tells of a commit that no standby has
}
_PID = "SELECT pg_backend_pid()"
# A statement, since PgBouncer refuses libpq's `options`.
_SET_UP = _PID + "".join(f", set_config('{k}', '{v}', false)" for k, v in _SETTINGS.items())

_END_STALLED = f"""
SELECT pg_terminate_backend(pid) FROM pg_stat_activity
WHERE xact_start IS NOT NULL AND usename = current_user AND application_name IN (
    SELECT application_name FROM pg_stat_activity
    WHERE application_name LIKE 'kaon %' AND datname = current_database()
      AND wait_event_type = 'Client' AND state_change < now() - interval '{STALLED_SECONDS} s'
      AND pid IN (
        SELECT unnest(pg_blocking_pids(pid)) FROM pg_stat_activity WHERE wait_event_type = 'Lock'
      )
)"""


class Connector:
    def __init__(self, standby: Standby) -> None:
        self._standby = standby
        self._refusing_until = 0.0
        self._last_place = ("", "")
        self._knows_the_pooler = False

    def connect(self, given: Parameters) -> Connection:
        name = f"kaon {os.getpid()} {socket.gethostname()}"
        parameters = _DEFAULTS | given | {"application_name": name, "autocommit": True}
        if "," in given.get("host", ""):
            parameters.setdefault("target_session_attrs", "read-write")
        connection, pid = self._open(_starting_at(self._last_place, parameters))
        info = connection.info
        self._last_place = info.host, str(info.port)
        same_host = parameters | {"host": info.host, "hostaddr": info.hostaddr, "port": info.port}
        same_host["target_session_attrs"] = "any"
        # A pooler makes up the process ID that it gives at the login.
        if pid != info.backend_pid and not self._knows_the_pooler:
            self._check_pooler(connection, same_host)
        connection.patience = STATEMENT_SECONDS
        connection.examine = partial(self._examine, connection, same_host)
        return connection

    def _open(self, parameters: Parameters) -> tuple[Connection, int]:
        """A connection with little patience, and the ID of PostgreSQL's process for it."""
        if (started := time.monotonic()) < self._refusing_until:
            raise ConnectionTimeout("PostgreSQL did not answer a moment ago")
        try:
            with ExitStack() as failure:
                connection = failure.enter_context(closing(Connection.connect(**parameters)))
                connection.start_watching(patience=CONNECT_SECONDS)
                [(pid, *_)] = connection.execute(_SET_UP)
                failure.pop_all()
                return connection, pid
        except psycopg.OperationalError as error:
            # Of several hosts, only the last gives the error its type.
            if isinstance(error, ConnectionTimeout) or time.monotonic() > started + CONNECT_SECONDS:
                self._refusing_until = time.monotonic() + REFUSING_SECONDS
            raise

    def _check_pooler(self, connection: Connection, same_host: Parameters) -> None:
        """Settings, prepared statements and LISTEN need a session for each connection."""
        with ExitStack() as failure, closing(self._open(same_host)[0]) as other:
            failure.callback(connection.close)
            turns = connection, connection, other, other, connection
            pids = [each.execute(_PID).fetchone() for each in turns]
            if not pids[0] == pids[1] == pids[4] != pids[2] == pids[3]:
                raise psycopg.OperationalError(
                    "its pooler shares sessions among clients. Kaon needs pool_mode = session."
                )
            failure.pop_all()
        self._knows_the_pooler = True

    def _examine(
        self, waiting: Connection, same_host: Parameters
    ) -> psycopg.OperationalError | None:
        try:
            with closing(self._open(same_host)[0]) as probe:
                probe.execute(_END_STALLED)
                if waiting.is_writing and self._standby.holds_commits_up(probe):
                    return StandbyAway()
        except ConnectionTimeout:
            return no_answer()
        except psycopg.OperationalError:
            pass  # a refusal is an answer
        return None


def _starting_at(place: tuple[str, str], parameters: Parameters) -> Parameters:
    """With this host and port first, or each new connection would wait for a host that is gone."""
    lists = {k: str(parameters.get(k, "")).split(",") for k in ("host", "port", "hostaddr")}
    for n, host in enumerate(lists["host"]):
        if (host, lists["port"][n % len(lists["port"])] or "5432") == place:
            return parameters | {k: ",".join(v[n:] + v[:n]) for k, v in lists.items() if len(v) > 1}
    return parameters
