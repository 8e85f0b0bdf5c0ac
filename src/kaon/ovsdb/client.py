"""A connection to one OVSDB database, or to the leader of its cluster.

It has no thread. Notifications are handled whenever the owner calls it, and the server sends the
updates that a transaction causes before its reply: after `transact`, every replica is current.
Any trouble raises `Disconnected`, after which the owner connects anew.

A server does one thing at a time, so a busy one is as silent as a frozen one. It gets a long time
to answer, unless another member of its cluster has become the leader.
"""

import itertools
import socket
import ssl
import threading
import time
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor, as_completed
from contextlib import contextmanager, suppress
from typing import Any

import msgspec
from msgspec import Raw

from kaon.errors import KaonError
from kaon.ovsdb.framing import Framer
from kaon.ovsdb.transport import CONNECT_SECONDS, Tls, members, open_stream

REPLY_SECONDS = 30
PROBE_SECONDS = 2
SUSPICION_SECONDS = 1
GLANCE_SECONDS = 0.05
MAX_CHUNKS_A_POLL = 1000
# Parsed JSON takes ten times the memory of its text, so a large update is parsed in slices.
ROWS_A_SLICE = 500

Operation = dict[str, Any]

# The errors of RFC 7047 that a transaction's content causes. Others concern the connection.
_REFUSALS = {
    "constraint violation",
    "referential integrity violation",
    "domain error",
    "range error",
    "syntax error",
    "duplicate uuid",
    "ovsdb error",
}
# From a read-only connection, and from a role that may not write the row.
_PROHIBITIONS = {"not allowed", "permission error"}
_PROBE = {"id": "probe", "method": "echo", "params": []}


class Disconnected(KaonError):
    pass


class Forbidden(Disconnected):
    """This connection may not make the change. Most callers have no use for such a connection."""


class Refused(KaonError):
    """The database rejected a transaction, and changed nothing."""


class _Message(msgspec.Struct):
    id: Any = None
    method: str | None = None
    params: tuple[Raw, ...] = ()
    result: Raw = Raw(b"null")
    error: Any = None


_MESSAGE = msgspec.json.Decoder(_Message)
_BY_KEY = msgspec.json.Decoder(dict[str, Raw])


class Client:
    def __init__(self, stream: socket.socket, address: str, database: str) -> None:
        self.address = address
        self.database = database
        self.locks: set[str] = set()
        self._stream = stream
        self._using_stream = threading.RLock()
        self._framer = Framer(_MESSAGE.decode)
        self._ids = itertools.count()
        self._awaiting: dict[int, Callable[[Raw], None]] = {}
        self._between: Callable[[], None] = lambda: None
        self._monitors: dict[int, Callable[[Any], None]] = {}
        self._heard_at = self._sent_at = self._checked_at = time.monotonic()
        self._asked_at: float | None = None
        self._patience: float = CONNECT_SECONDS
        self._other_members = ""
        self._tls: Tls | None = None

    @classmethod
    def connect(cls, addresses: str, database: str, tls: Tls | None = None) -> "Client":
        listed = members(addresses)
        if len(listed) == 1:
            try:
                return cls._greet(listed[0], listed, database, tls)
            except Disconnected as error:
                raise Disconnected(f"Cannot reach {database}: {error}") from None
        # All at once, so that a frozen member delays nothing.
        pool = ThreadPoolExecutor(len(listed))
        tries = [pool.submit(cls._greet, address, listed, database, tls) for address in listed]
        pool.shutdown(wait=False)
        winner = next((done for done in as_completed(tries) if not done.exception()), None)
        if winner is None:
            causes = "; ".join(str(attempt.exception()) for attempt in tries)
            raise Disconnected(f"Cannot reach {database}: {causes}")
        for loser in set(tries) - {winner}:
            loser.add_done_callback(_hang_up)
        return winner.result()

    @classmethod
    def _greet(cls, address: str, cluster: list[str], database: str, tls: Tls | None) -> "Client":
        try:
            client = cls(open_stream(address, tls), address, database)
        except OSError as error:
            raise Disconnected(f"{address}: {error.strerror or error}") from None
        try:
            client._follow_leader()
        except Disconnected:
            client.close()
            raise
        client._patience, client._tls = REPLY_SECONDS, tls
        client._other_members = ",".join(other for other in cluster if other != address)
        return client

    def close(self) -> None:
        with self._using_stream:
            self._stream.close()
        self._monitors.clear()

    def fileno(self) -> int:
        return self._stream.fileno()

    @property
    def silent_seconds(self) -> float:
        """For how long an answer had been owed when the owner last listened."""
        asked_at = self._asked_at
        return max(self._checked_at - asked_at, 0) if asked_at else 0

    def call(self, method: str, *params: Any) -> Any:
        return msgspec.json.decode(self._call(method, params))

    def transact(self, operations: list[Operation]) -> list[Any]:
        return self._checked(self.call("transact", self.database, *operations))

    def transact_each(
        self, transactions: Iterable[list[Operation]], on_results: Callable[[list[Any]], None]
    ) -> None:
        """`on_results` is called in order with the updates, while the server works on the next."""
        rest = iter(transactions)

        def ask_next() -> None:
            if operations := next(rest, None):
                self._request("transact", (self.database, *operations), on_reply)

        def on_reply(result: Raw) -> None:
            ask_next()
            on_results(self._checked(msgspec.json.decode(result)))

        ask_next()
        self._wait_until(lambda: on_reply not in self._awaiting.values())

    @contextmanager
    def sharing_time(self, work: Callable[[], None]) -> Iterator[None]:
        """In the block, `work` is called often while rows are awaited or taken in."""
        before, self._between = self._between, work
        try:
            yield
        finally:
            self._between = before

    def monitor(self, requests: Any, on_update: Callable[[Any], None], database: str = "") -> None:
        """`on_update` gets the rows as they are, and then each change, as in `update2`."""
        monitor_id = len(self._monitors)
        early: list[Any] = []  # changes that arrive before all rows are taken in
        self._monitors[monitor_id] = early.append
        initial = self._call("monitor_cond", (database or self.database, monitor_id, requests))
        for update in itertools.chain(_slices(initial), early):
            on_update(update)
            self._between()
        self._monitors[monitor_id] = on_update

    def request_lock(self, name: str) -> None:
        """`locks` holds the name for as long as the lock is this client's."""
        if self.call("lock", name)["locked"]:
            self.locks.add(name)

    def steal_lock(self, name: str) -> None:
        """Unlike one that was waited for, such a lock never comes back once it is lost."""
        self.call("steal", name)
        self.locks.add(name)

    def poll(self) -> None:
        """Handle what has arrived, and make sure that a silent server is still there."""
        for _ in range(MAX_CHUNKS_A_POLL):
            if not self._receive(0):
                break
        if self._asked_at:
            self._check_patience()
        elif time.monotonic() - self._heard_at > PROBE_SECONDS:
            self._ask(_PROBE)

    def keep_alive(self) -> None:
        """For another thread to call while the owner is busy: a server drops a silent client."""
        if time.monotonic() - self._sent_at > PROBE_SECONDS and self._using_stream.acquire(False):
            try:
                with suppress(Disconnected):  # the owner will find out
                    self._send(_PROBE)
            finally:
                self._using_stream.release()

    def _follow_leader(self) -> None:
        # Locks are local to one member of a cluster, so all clients must use the same one.
        def check(update: Any) -> None:
            for change in update.get("Database", {}).values():
                row = change.get("initial") or change.get("modify") or {}
                if not row.get("leader", "initial" not in change):
                    raise Disconnected(f"{self.address}: not the cluster's leader")

        watch = {"columns": ["leader"], "where": [["name", "==", self.database]]}
        self.monitor({"Database": [watch]}, check, "_Server")

    def _call(self, method: str, params: tuple[Any, ...]) -> Raw:
        results: list[Raw] = []
        self._request(method, params, results.append)
        self._wait_until(lambda: results)
        return results[0]

    def _request(
        self, method: str, params: tuple[Any, ...], on_reply: Callable[[Raw], None]
    ) -> None:
        self._awaiting[request_id := next(self._ids)] = on_reply
        self._ask({"id": request_id, "method": method, "params": params})

    def _wait_until(self, is_answered: Callable[[], object]) -> None:
        while not is_answered():
            self._asked_at = self._asked_at or time.monotonic()
            if not self._receive(GLANCE_SECONDS):
                self._check_patience()
            self._between()

    def _checked(self, results: list[Any]) -> list[Any]:
        for result in results:
            if result and "error" in result:
                message = f"{self.address}: {result['error']}: {result.get('details', '')}"
                if result["error"] in _PROHIBITIONS:
                    raise Forbidden(message)
                raise Refused(message) if result["error"] in _REFUSALS else Disconnected(message)
        return results

    def _check_patience(self) -> None:
        if time.monotonic() - self._checked_at < SUSPICION_SECONDS:
            return
        self._checked_at = time.monotonic()
        if self.silent_seconds > self._patience:
            raise Disconnected(f"{self.address}: no answer in {self._patience} s")
        if self._other_members and self.silent_seconds > SUSPICION_SECONDS:
            try:
                Client.connect(self._other_members, self.database, self._tls).close()
            except Disconnected:
                return
            raise Disconnected(f"{self.address}: no answer, and the cluster has a new leader")

    def _ask(self, request: Any) -> None:
        self._send(request)
        self._asked_at = self._asked_at or time.monotonic()

    def _send(self, message: Any) -> None:
        try:
            with self._using_stream:
                self._stream.settimeout(self._patience)
                self._stream.sendall(msgspec.json.encode(message))
        except OSError as error:
            raise Disconnected(f"{self.address}: {error.strerror or error}") from None
        self._sent_at = time.monotonic()

    def _receive(self, seconds: float) -> bool:
        """False if nothing came."""
        try:
            with self._using_stream:
                self._stream.settimeout(seconds)
                chunk = self._stream.recv(1 << 16)
            messages = self._framer.feed(chunk)
        except (BlockingIOError, TimeoutError, ssl.SSLWantReadError):
            return False
        except (OSError, msgspec.DecodeError) as error:
            raise Disconnected(f"{self.address}: {error}") from None
        if not chunk:
            raise Disconnected(f"{self.address}: the server closed the connection")
        self._heard_at, self._asked_at = time.monotonic(), None
        for message in messages:
            self._dispatch(message)
        return True

    def _dispatch(self, message: _Message) -> None:
        match message.method, message.params:
            case None, _ if message.id in self._awaiting:
                on_reply = self._awaiting.pop(message.id)
                if message.error:
                    raise Disconnected(f"{self.address}: {message.error}")
                on_reply(message.result)
            case "echo", params:
                self._send({"id": message.id, "result": params, "error": None})
            case "update2", [monitor_id, update]:
                for part in _slices(update):
                    self._monitors[msgspec.json.decode(monitor_id)](part)
            case "locked", [name]:
                self.locks.add(msgspec.json.decode(name))
            case "stolen", [name]:
                self.locks.discard(msgspec.json.decode(name))


def _slices(update: Raw) -> Iterator[Any]:
    for table, text in _BY_KEY.decode(update).items():
        rest = iter(_BY_KEY.decode(text).items())
        while part := list(itertools.islice(rest, ROWS_A_SLICE)):
            yield {table: {uuid: msgspec.json.decode(change) for uuid, change in part}}


def _hang_up(attempt: Future[Client]) -> None:
    if not attempt.exception():
        attempt.result().close()
