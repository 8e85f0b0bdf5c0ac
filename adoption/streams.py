"""Traffic that goes on in threads, between a lab's nodes, while the control plane is exchanged."""

import itertools
import select
import socket
import struct
import threading
import time
from contextlib import suppress

from tests.support.probe import _checksum
from tests.support.traffic import namespace
from tests.support.waiting import eventually

INTERVAL = 0.02
# A reply that takes longer counts as lost.
PATIENCE = 2
# Enough for a connection to leave the window of a conntrack entry that has missed a few seconds.
CHUNK = bytes(2048)
ECHO_REPLY, ECHO_REQUEST = 0, 8
_identifiers = itertools.count(0x4B00)


class _Stream:
    """A context manager that calls `step` fifty times a second."""

    def __enter__(self):
        self._ended = threading.Event()
        self._thread = threading.Thread(target=self._run, daemon=True)
        self._thread.start()
        return self

    def __exit__(self, *_):
        self._ended.set()
        self._thread.join()
        for each in self.sockets:
            each.close()

    def _run(self):
        due = time.monotonic()
        while not self._ended.wait(max((due := due + INTERVAL) - time.monotonic(), 0)):
            self.step()


def _icmp_socket(lab, place):
    with namespace(lab, place):
        return socket.socket(socket.AF_INET, socket.SOCK_RAW, socket.IPPROTO_ICMP)


def _arrivals(listener):
    """The sender, type, identifier and number of each ICMP message that waits."""
    while select.select([listener], [], [], 0)[0]:
        packet, (sender, _) = listener.recvfrom(256)
        yield sender, *struct.unpack_from("!B3xHH", packet, 20)


class Pings(_Stream):
    def __init__(self, lab, place, address):
        self.sockets = [_icmp_socket(lab, place)]
        self._address, self._identifier = address, next(_identifiers)
        self.sent, self._answered = 0, set()

    def step(self):
        fields = struct.pack("!HH", self._identifier, self.sent % 2**16) + b"kaon"
        start = bytes([ECHO_REQUEST, 0])
        with suppress(OSError):  # it then counts as lost
            self.sockets[0].sendto(start + _checksum(start + fields) + fields, (self._address, 0))
        self.sent += 1
        for _, kind, identifier, number in _arrivals(self.sockets[0]):
            if (kind, identifier) == (ECHO_REPLY, self._identifier):
                self._answered.add(number)

    def wait_until_answered(self):
        """The first packets of a path wait for ARP."""
        eventually(lambda: len(self._answered) > 25, 30, what=f"replies from {self._address}")

    def unanswered(self, numbers):
        return [number for number in numbers if number not in self._answered]


class Askers(_Stream):
    """Whose pings reach a node, whether or not it may answer them."""

    def __init__(self, lab, place):
        self.sockets, self.heard = [_icmp_socket(lab, place)], set()

    def step(self):
        arrivals = _arrivals(self.sockets[0])
        self.heard.update(sender for sender, kind, *_ in arrivals if kind == ECHO_REQUEST)


class Download(_Stream):
    """A connection in which only the server sends, so nothing mends a NAT that has forgotten it."""

    def __init__(self, lab, client_place, server_place, address, port):
        with namespace(lab, server_place):
            listener = socket.create_server(("", port))
        with namespace(lab, client_place):
            client = socket.socket()
        with listener:
            listener.settimeout(20)
            client.settimeout(20)
            client.connect((address, port))
            server, _ = listener.accept()
        server.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        self.sockets, self._sent, self._received = [server, client], 0, 0
        for each in self.sockets:
            each.setblocking(False)

    def step(self):
        server, client = self.sockets
        with suppress(OSError):
            self._sent += server.send(CHUNK)
        with suppress(OSError):
            self._received += len(client.recv(65536))

    def lives(self):
        """Whether what is sent from now on arrives."""
        sent = self._sent
        with suppress(AssertionError):
            return eventually(lambda: self._received > sent, 10)
        return False
