"""Many connections to a test's own server, each of which sends some bytes and then nothing."""

import json
import resource
import select
import socket
import sqlite3
from collections import Counter
from contextlib import ExitStack, closing, contextmanager, suppress

from kaon.store.database import Database

LOGIN = "/identity/v3/auth/tokens"


def request_bytes(method, path, token=None, body=b"", length=None):
    """With a `length` above the body's, the request is unfinished."""
    body = body if isinstance(body, bytes) else json.dumps(body).encode()
    lines = [f"{method} {path} HTTP/1.1", "Host: kaon", "Content-Type: application/json"]
    lines += [f"Content-Length: {length or len(body)}", *[f"X-Auth-Token: {token}"] * bool(token)]
    return "\r\n".join([*lines, "", ""]).encode() + body


class Crowd(ExitStack):
    """A context manager. No connection reads more than the status of its reply."""

    def __init__(self, server):
        super().__init__()
        self._address = "127.0.0.1", int(server.listen.rpartition(":")[2])
        self._statuses = {}
        self.sockets = []
        _, most = resource.getrlimit(resource.RLIMIT_NOFILE)
        resource.setrlimit(resource.RLIMIT_NOFILE, (most, most))

    def add(self, count, data):
        for _ in range(count):
            line = self.enter_context(socket.socket())
            line.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 4096)
            line.settimeout(60)
            line.connect(self._address)
            with suppress(ConnectionError):  # it was refused before it had sent all
                line.sendall(data)
            self.sockets.append(line)
        return self

    def trickle(self):
        """One more byte on each."""
        for line in self.sockets:
            with suppress(ConnectionError):
                line.send(b"a")

    def statuses(self):
        """How many have had each status so far."""
        for line in self._with(select.POLLIN):
            if line not in self._statuses:
                with suppress(ConnectionError, ValueError):  # it was closed without a reply
                    self._statuses[line] = int(line.recv(12)[9:])
        return Counter(self._statuses.values())

    def closed(self):
        """How many the server has closed."""
        return len(self._with(select.POLLRDHUP))

    def _with(self, event):
        poll = select.poll()
        for line in self.sockets:
            poll.register(line, event)
        ready = dict(poll.poll(0))
        return [line for line in self.sockets if line.fileno() in ready]


@contextmanager
def networks_locked(server):
    """Another program holds a lock that creating a network needs, and reading one does not."""
    with closing(Database(server.database)) as database:
        if database.engine.name == "sqlite":
            connection = sqlite3.connect(database.engine.url.database, timeout=60)
            statements = ["BEGIN IMMEDIATE"]
        else:
            connection = database.engine.raw_connection()
            statements = ["BEGIN", "LOCK TABLE networks IN SHARE MODE"]
        with closing(connection):
            for statement in statements:
                connection.cursor().execute(statement)
            yield
