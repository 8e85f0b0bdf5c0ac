"""Sends statements to PostgreSQL together, in libpq's pipeline mode.

What needs no answer, such as BEGIN, a lock or an insert, travels with the next statement that
does. PostgreSQL still runs them one by one, each with its own snapshot under READ COMMITTED, and
skips all that follow an error. Each is prepared at its first use, in the same round trip.

It calls libpq through `psycopg.pq`, since psycopg's cursors take four times the processor time,
also in a pipeline. psycopg still converts the values. Nothing else may use the connection.
"""

import select
from collections import OrderedDict
from collections.abc import Sequence
from contextlib import suppress
from itertools import count
from typing import Any

import psycopg
from psycopg.adapt import PyFormat, Transformer
from psycopg.pq import ConnStatus, DiagnosticField, ExecStatus, TransactionStatus
from psycopg.pq.abc import PGresult

from kaon.store.channels import Arguments
from kaon.store.postgresql.watchdog import Connection, watched

# For each connection. PostgreSQL keeps a plan for each, of some tens of kilobytes.
MOST_PREPARED = 200
# A longer queue leaves without waiting for a statement that needs an answer.
MOST_QUEUED = 1000

# TLS may hold the end of an answer that the socket no longer shows.
_LOOK_MS = 100
_SYNC, _FAILED = ExecStatus.PIPELINE_SYNC, ExecStatus.FATAL_ERROR

# A statement's text, and the types of its arguments.
_Signature = tuple[str, tuple[int, ...] | None]


class Pipeline:
    def __init__(self, connection: Connection) -> None:
        self.connection = connection
        self._libpq = connection.pgconn
        self._libpq.enter_pipeline_mode()
        self._values = Transformer(connection)
        self._queue: list[tuple[str, Arguments]] = []
        self._names: OrderedDict[_Signature, bytes] = OrderedDict()
        self._numbers = count()
        # The batches whose answers have not been read.
        self._under_way = 0
        self._arrival = select.poll()
        self._arrival.register(self._libpq.socket, select.POLLIN)

    def rows(self, sql: str, arguments: Arguments) -> list[tuple[Any, ...]]:
        self._queue.append((sql, arguments))
        result = self._exchange()
        self._values.set_pgresult(result)
        rows = self._values.load_rows(0, result.ntuples, tuple)
        self._values.set_pgresult(None)  # or an idle connection would keep it
        return rows

    def count(self, sql: str, arguments: Arguments) -> int:
        self._queue.append((sql, arguments))
        return self._exchange().command_tuples or 0

    def send(self, sql: str, arguments: Arguments = ()) -> None:
        self._queue.append((sql, arguments))
        if len(self._queue) >= MOST_QUEUED:
            self._exchange()

    def send_each(self, sql: str, each: Sequence[Arguments]) -> None:
        for arguments in each:
            self.send(sql, arguments)

    def settle(self) -> None:
        if self._queue:
            self._exchange()

    def dispatch(self) -> None:
        """Send the queue off and do not wait. The next exchange reads the answers."""
        self._write()

    def roll_back(self) -> None:
        self._queue.clear()
        self._read()
        if self._libpq.transaction_status != TransactionStatus.IDLE:
            self.count("ROLLBACK", ())

    def _exchange(self) -> PGresult:
        """The result of the last statement, or the first error."""
        prepared = self._write()
        results: list[PGresult] = self._read()
        for result in results:
            if result.status == _FAILED:
                for signature in prepared:  # they may have been skipped
                    self._names.pop(signature, None)
                raise _error(result)
        return results[-1]

    @watched
    def _write(self) -> list[_Signature]:
        """Returns the statements that it had to prepare."""
        libpq, values, names = self._libpq, self._values, self._names
        queue, self._queue = self._queue, []
        prepared = []
        for sql, arguments in queue:
            dumped = values.dump_sequence(arguments, [PyFormat.AUTO] * len(arguments))
            if (signature := (sql, values.types)) in names:
                names.move_to_end(signature)
            else:
                self._prepare(signature, len(arguments))
                prepared.append(signature)
            libpq.send_query_prepared(names[signature], dumped, values.formats)
        libpq.pipeline_sync()
        self._under_way += 1
        while libpq.flush():
            either = select.poll()
            either.register(libpq.socket, select.POLLIN | select.POLLOUT)
            either.poll()
            libpq.consume_input()  # or PostgreSQL could wait for Kaon, and Kaon for it
        return prepared

    def _prepare(self, signature: _Signature, parameters: int) -> None:
        if len(self._names) >= MOST_PREPARED:
            _, least_used = self._names.popitem(last=False)
            self._libpq.send_close_prepared(least_used)
        sql, types = signature
        numbered = sql % tuple(f"${n + 1}" for n in range(parameters))
        name = self._names[signature] = b"kaon_%d" % next(self._numbers)
        self._libpq.send_prepare(name, numbered.encode(self._values.encoding), types)

    @watched
    def _read(self) -> list[PGresult]:
        libpq, results = self._libpq, []
        while self._under_way:
            while libpq.is_busy():
                self._arrival.poll(_LOOK_MS)
                libpq.consume_input()
            if (result := libpq.get_result()) is None:  # as between any two statements
                if libpq.status != ConnStatus.OK:
                    raise psycopg.OperationalError(libpq.get_error_message())
            elif result.status == _SYNC:
                self._under_way -= 1
            else:
                results.append(result)
        return results


def _error(result: PGresult) -> psycopg.Error:
    kind: type[psycopg.Error] = psycopg.OperationalError  # libpq's own errors have no state
    with suppress(KeyError):
        kind = psycopg.errors.lookup((result.error_field(DiagnosticField.SQLSTATE) or b"").decode())
    return kind(result.get_error_message())
