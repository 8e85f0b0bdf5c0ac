"""TCP between a lab's nodes. The sockets are made in their namespaces and used from here."""

import itertools
import socket
import socketserver
import struct
import threading
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress

from kaon.host.network import inside
from kaon.lab.nodes import GUEST_PREFIX, Lab
from kaon.state import StateDir
from tests.support.waiting import eventually

PORT = 7000
INTERNET = "203.0.113.1"
INTERNET_V6 = "2001:db8:ffff::1"
LOST = "lost"
# After a failover, a BFD session may need several of Kaon's restarts, which are seconds apart.
FAILOVER_SECONDS = 60

# Open vSwitch 3.1.0's userspace datapath drops the packets of a translated connection that has just
# expired. So no port is used twice, and a connection that fails sends nothing afterwards.
_SOURCE_PORTS = itertools.cycle(range(10_000, 32_000))
_RESET_ON_CLOSE = socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0)


def namespace(lab, place):
    name = place if isinstance(place, str) else f"{GUEST_PREFIX}{place['id']}"
    return inside(Lab(StateDir(lab.server.state_dir)).node(name).namespace_path)


class _Echo(socketserver.StreamRequestHandler):
    """Answers with the client's address on one line, then with all that the client sent."""

    timeout = 30

    def handle(self):
        with suppress(OSError):
            seen = self.client_address[0].removeprefix("::ffff:")
            self.wfile.write(f"{seen}\n".encode() + self.rfile.read())


class _Server(socketserver.ThreadingTCPServer):
    address_family = socket.AF_INET6  # which takes IPv4 too
    allow_reuse_address = daemon_threads = True
    request_queue_size = 128


@contextmanager
def serving(lab, place, port=PORT):
    with namespace(lab, place):
        server = _Server(("::", port), _Echo)
    server.socket.setsockopt(socket.IPPROTO_TCP, socket.TCP_SYNCNT, 3)  # give up within 15 s
    with server:
        threading.Thread(target=server.serve_forever, args=[0.02], daemon=True).start()
        try:
            yield
        finally:
            server.shutdown()


def wait_for_sources(lab, place, address, *expected, count=32):
    """Until, of many new connections, none is lost and the server sees just these addresses."""
    seen = []

    def is_right():
        seen.append(sources(lab, place, address, count, seconds=1.5))
        return seen[-1].keys() == set(expected)

    try:
        eventually(is_right, FAILOVER_SECONDS)
    except AssertionError:
        raise AssertionError(f"{address} saw {seen[-3:]}, not {expected}") from None


def sources(lab, place, address, count=1, payload=b"hello", seconds=10):
    """Make connections, and count them by the address that the server saw, or as LOST."""
    with namespace(lab, place):
        family = socket.AF_INET6 if ":" in address else socket.AF_INET
        clients = [socket.socket(family) for _ in range(count)]
    for client in clients:
        client.bind(("", next(_SOURCE_PORTS)))

    def talk(client):
        with client, client.makefile("rb") as reply:
            try:
                client.settimeout(seconds)
                client.connect((address, PORT))
                client.sendall(payload)
                client.shutdown(socket.SHUT_WR)
                seen, _, echoed = reply.read().partition(b"\n")
            except OSError:
                client.setsockopt(*_RESET_ON_CLOSE)
                return LOST
        return seen.decode() if echoed == payload else LOST

    with ThreadPoolExecutor(count) as threads:
        return Counter(threads.map(talk, clients))
