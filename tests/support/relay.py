"""A TCP relay to a port on loopback, which a test can make fail."""

import select
import socket
import threading
import time
from contextlib import suppress


class Relay:
    """A context manager. It listens on `door`, if given one, and else on a port of its own.

    While it `is_cut`, it ends every connection. While it `is_silent`, all that is sent waits.
    While it `swallows`, what clients send goes to `swallowed`.
    """

    def __init__(self, target_port, door=None, *, is_cut=False):
        self._target = "127.0.0.1", target_port
        self._door = door or socket.create_server(("127.0.0.1", 0))
        self.port = self._door.getsockname()[1]
        self.is_cut, self.is_silent = is_cut, False
        self.swallows, self.swallowed = False, b""
        self._other_end, self._clients = {}, set()
        self._is_closed, self._used_at = False, time.monotonic()
        self._thread = threading.Thread(target=self._carry)

    def __enter__(self):
        self._thread.start()
        return self

    def __exit__(self, *_):
        self._is_closed = True
        self._thread.join()
        for end in self._door, *self._other_end:
            end.close()

    @property
    def is_idle(self):
        """Whether its clients have, as far as can be told, no request under way."""
        return time.monotonic() > self._used_at + 0.3

    def _carry(self):
        while not self._is_closed:
            for client in list(self._clients) if self.is_cut else ():
                self._hang_up(client)
            ends = [] if self.is_silent else [self._door, *self._other_end]
            for end in select.select(ends, [], [], 0.02)[0]:
                if end is self._door:
                    self._accept()
                elif end in self._other_end and not self.is_silent:
                    self._pass_on(end)

    def _accept(self):
        client, _ = self._door.accept()
        try:
            server = socket.create_connection(self._target)
        except OSError:
            client.close()
        else:
            self._clients.add(client)
            self._other_end |= {client: server, server: client}

    def _pass_on(self, end):
        self._used_at = time.monotonic()
        with suppress(OSError):
            if data := end.recv(65536):
                if self.swallows and end in self._clients:
                    self.swallowed += data
                elif not self.is_cut:
                    self._other_end[end].sendall(data)
                return
        self._hang_up(end)

    def _hang_up(self, end):
        for each in end, self._other_end[end]:
            del self._other_end[each]
            self._clients.discard(each)
            each.close()
