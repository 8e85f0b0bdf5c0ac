"""A connection to one OVSDB database, or to the leader of its cluster.

It has no thread. Notifications are handled whenever the owner calls it, and the server sends the
updates that a transaction causes before its reply: after `transact`, every replica is current.
Any trouble raises `Disconnected`, after which the owner connects anew.
"""

import itertools
import socket
import ssl
import time
from collections.abc import Callable
from typing import Any

import msgspec

from kaon.errors import KaonError
from kaon.ovsdb.framing import Framer
from kaon.ovsdb.transport import Tls, members, open_stream

REPLY_SECONDS = 60
PROBE_SECONDS = 5
MAX_CHUNKS_A_POLL = 1000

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


class Disconnected(KaonError):
    pass


class Refused(KaonError):
    """The database rejected a transaction, and changed nothing."""


class Client:
    def __init__(self, stream: socket.socket, address: str, database: str) -> None:
        self.address = address
        self.database = database
        self.locks: set[str] = set()
        self._stream = stream
        self._framer = Framer()
        self._ids = itertools.count()
        self._replies: dict[int, Any] = {}
        self._monitors: dict[int, Callable[[Any], None]] = {}
        self._heard_at = time.monotonic()

    @classmethod
    def connect(cls, addresses: str, database: str, tls: Tls | None = None) -> "Client":
        causes = []
        for address in members(addresses):
            try:
                client = cls(open_stream(address, tls), address, database)
            except OSError as error:
                causes.append(f"{address}: {error.strerror or error}")
                continue
            try:
                client._follow_leader()
                return client
            except Disconnected as error:
                client.close()
                causes.append(str(error))
        raise Disconnected(f"Cannot reach {database}: {'; '.join(causes)}")

    def close(self) -> None:
        self._stream.close()

    def fileno(self) -> int:
        return self._stream.fileno()

    def call(self, method: str, *params: Any) -> Any:
        request_id = next(self._ids)
        self._send({"id": request_id, "method": method, "params": params})
        while request_id not in self._replies:
            if not self._receive(REPLY_SECONDS):
                raise Disconnected(f"{self.address}: no answer in {REPLY_SECONDS} s")
        reply = self._replies.pop(request_id)
        if reply["error"]:
            raise Disconnected(f"{self.address}: {reply['error']}")
        return reply["result"]

    def transact(self, operations: list[Operation]) -> list[Any]:
        results: list[Any] = self.call("transact", self.database, *operations)
        for result in results:
            if result and "error" in result:
                kind = Refused if result["error"] in _REFUSALS else Disconnected
                raise kind(f"{self.address}: {result['error']}: {result.get('details', '')}")
        return results

    def monitor(self, requests: Any, on_update: Callable[[Any], None], database: str = "") -> None:
        """`on_update` gets the rows as they are, and then each change, as in `update2`."""
        monitor_id = len(self._monitors)
        early: list[Any] = []  # changes that arrive together with the reply
        self._monitors[monitor_id] = early.append
        initial = self.call("monitor_cond", database or self.database, monitor_id, requests)
        self._monitors[monitor_id] = on_update
        for update in initial, *early:
            on_update(update)

    def request_lock(self, name: str) -> None:
        """`locks` holds the name for as long as the lock is this client's."""
        if self.call("lock", name)["locked"]:
            self.locks.add(name)

    def poll(self) -> None:
        """Handle what has arrived, and make sure that a silent server is still there."""
        for _ in range(MAX_CHUNKS_A_POLL):
            if not self._receive(0):
                break
        if time.monotonic() - self._heard_at > PROBE_SECONDS:
            self.call("echo")

    def _follow_leader(self) -> None:
        # Locks are local to one member of a cluster, so all clients must use the same one.
        def check(update: Any) -> None:
            for change in update.get("Database", {}).values():
                row = change.get("initial") or change.get("modify") or {}
                if not row.get("leader", "initial" not in change):
                    raise Disconnected(f"{self.address}: not the cluster's leader")

        watch = {"columns": ["leader"], "where": [["name", "==", self.database]]}
        self.monitor({"Database": [watch]}, check, "_Server")

    def _send(self, message: Any) -> None:
        try:
            self._stream.settimeout(REPLY_SECONDS)
            self._stream.sendall(msgspec.json.encode(message))
        except OSError as error:
            raise Disconnected(f"{self.address}: {error.strerror or error}") from None

    def _receive(self, seconds: float) -> bool:
        """False if nothing came."""
        try:
            self._stream.settimeout(seconds)
            chunk = self._stream.recv(1 << 18)
            messages = self._framer.feed(chunk)
        except (BlockingIOError, TimeoutError, ssl.SSLWantReadError):
            return False
        except (OSError, ValueError) as error:
            raise Disconnected(f"{self.address}: {error}") from None
        if not chunk:
            raise Disconnected(f"{self.address}: the server closed the connection")
        self._heard_at = time.monotonic()
        for message in messages:
            self._dispatch(message)
        return True

    def _dispatch(self, message: Any) -> None:
        match message.get("method"), message.get("params"):
            case None, _:
                self._replies[message["id"]] = message
            case "echo", params:
                self._send({"id": message["id"], "result": params, "error": None})
            case "update2", [monitor_id, update]:
                self._monitors[monitor_id](update)
            case "locked", [name]:
                self.locks.add(name)
            case "stolen", [name]:
                self.locks.discard(name)
