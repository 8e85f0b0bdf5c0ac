"""Takes in requests' bodies and hands out large replies, at the pace of clients that may stall.

Neither happens during a turn, so a slow client holds only threads and bytes. Both are bounded in
sum and for each party.

WSGI has no way to cancel a read or to close a connection. So a body is read on a second thread,
which the request's own can stop waiting for, and a connection is ended by a reply that is shorter
than its Content-Length, as PEP 3333 provides. That in turn ends the read.
"""

import threading
import time
from collections.abc import Iterator
from contextlib import suppress
from http import HTTPStatus
from queue import Empty, SimpleQueue

import falcon
from falcon.typing import ReadableIO

from kaon import interpreter, turns
from kaon.errors import BadRequest
from kaon.turns import Lane

KIB, MIB = 2**10, 2**20

MAX_BYTES = 4 * MIB
# All that a caller without a token may send. A body this small never waits for room.
SMALL_BYTES = 64 * KIB
# Of larger ones, at once. Decoded, JSON can take thirty times its size.
BODY_BYTES, PARTY_BODY_BYTES = 4 * MAX_BYTES, MAX_BYTES
# A body that has not come by then needs one of the places for slow clients.
PROMPT_SECONDS = 0.25
SLOW_BODIES, PARTY_SLOW_BODIES = 64, 32

# The kernel takes a smaller reply whether the client reads or not.
LARGE_REPLY_BYTES = 256 * KIB
UNREAD_BYTES, PARTY_UNREAD_BYTES = 128 * MIB, 32 * MIB
# Each also keeps a thread, so none counts as less than this.
LEAST_UNREAD_BYTES = 2 * MIB
# A client gets one more second for each piece of its reply that it takes.
PIECE_BYTES = 64 * KIB

# A pause of the worker's own, however long, costs a body only one of these, so it is not late.
_LOOKS = 5
_IDLE_READER_SECONDS = 10
_IS_READ = "kaon.is_read"  # in the WSGI environment, of a body that is not small


class Stalled(BadRequest):
    status = HTTPStatus.REQUEST_TIMEOUT.value
    kind = "HTTPRequestTimeout"


class Transfers:
    """`timeout` is the seconds that a client has to send a body, or to begin to read a reply."""

    def __init__(self, timeout: float) -> None:
        self._timeout = timeout
        self._bodies = Lane("other large bodies", BODY_BYTES, PARTY_BODY_BYTES)
        self._slow = Lane("slow clients", SLOW_BODIES, PARTY_SLOW_BODIES)
        self._unread = Lane("replies that are not being read", UNREAD_BYTES, PARTY_UNREAD_BYTES)
        self._readers = _Readers()

    def receive(self, raw: falcon.Request, party: str, *, has_token: bool) -> bytes:
        """The body. Call `release` when it is no longer needed, nor what was decoded from it."""
        length, limit = raw.content_length, MAX_BYTES if has_token else SMALL_BYTES
        if not length and "HTTP_TRANSFER_ENCODING" not in raw.env:
            return b""
        if length and length > limit:
            raise _too_large(has_token)
        deadline = time.monotonic() + self._timeout
        start = b""
        if not length or length <= SMALL_BYTES:
            start = self._read(raw, party, length or SMALL_BYTES + 1, deadline)
            if len(start) <= SMALL_BYTES:
                return _whole(start, length)
            if not has_token:
                raise _too_large(has_token)
        remaining, room = deadline - time.monotonic(), length or MAX_BYTES
        self._bodies.take(party, room)
        try:
            wanted = length or MAX_BYTES + 1 - len(start)
            body = start + self._read(raw, party, wanted, time.monotonic() + remaining)
            if len(body) > MAX_BYTES:
                raise _too_large(has_token)
            room -= len(_whole(body, length))
            raw.env[_IS_READ] = True
            return body
        finally:
            if room:
                self._bodies.give_back(party, room)

    def release(self, party: str, body: bytes) -> None:
        if len(body) > SMALL_BYTES:
            self._bodies.give_back(party, len(body))

    def close_if_unread(self, raw: falcon.Request, response: falcon.Response) -> None:
        """The HTTP server will, and a client that is not told would send its next request there."""
        length = raw.env.get("CONTENT_LENGTH", "")
        if length.isdigit() and int(length) > SMALL_BYTES and _IS_READ not in raw.env:
            response.set_header("Connection", "close")

    def await_reading(self, party: str) -> None:
        """Before a reply is made: a party that leaves too much unread gets no more until then."""
        while self._unread.is_overdrawn_by(party):
            with turns.switch(None):
                self._unread.take(party)
                self._unread.give_back(party)

    def send(self, response: falcon.Response, party: str, data: bytes, *, hang_up: bool) -> None:
        if hang_up:
            response.set_header("Connection", "close")
            response.set_stream(_only(data), len(data) + 1)
        elif len(data) > LARGE_REPLY_BYTES:
            response.set_stream(self._pieces(party, data), len(data))
        else:
            response.data = data

    def _read(self, raw: falcon.Request, party: str, size: int, deadline: float) -> bytes:
        # Not `bounded_stream`: a chunked body has no length, and the HTTP server ends it.
        outcome = self._readers.start(raw.stream, size)
        for _ in range(_LOOKS):
            with suppress(Empty):
                return outcome.get(timeout=PROMPT_SECONDS / _LOOKS)
        if not self._slow.take_if_free(party):
            raise Stalled("The request body is late, and too many others are too.")
        try:
            with interpreter.asleep():
                return outcome.get(timeout=max(deadline - time.monotonic(), 0))
        except Empty:
            raise Stalled(f"The request body did not arrive within {self._timeout} s.") from None
        finally:
            self._slow.give_back(party)

    def _pieces(self, party: str, data: bytes) -> Iterator[bytes]:
        """The HTTP server asks for more only as the client reads."""
        deadline = time.monotonic() + self._timeout
        weight = max(len(data), LEAST_UNREAD_BYTES)
        self._unread.overdraw(party, weight)
        try:
            for number, start in enumerate(range(0, len(data), PIECE_BYTES)):
                if time.monotonic() > deadline + number:
                    return
                yield data[start : start + PIECE_BYTES]
        finally:
            self._unread.give_back(party, weight)


class _Readers:
    """Threads, as many as there are reads.

    Those of `concurrent.futures` never end, and the process would wait for them at its exit.
    """

    def __init__(self) -> None:
        self._idle: list[SimpleQueue[tuple[ReadableIO, int, SimpleQueue[bytes]]]] = []

    def start(self, stream: ReadableIO, size: int) -> SimpleQueue[bytes]:
        try:
            inbox = self._idle.pop()  # the last one used, so that the spare ones end
        except IndexError:
            inbox = SimpleQueue()
            threading.Thread(target=self._serve, args=[inbox], daemon=True).start()
        outcome: SimpleQueue[bytes] = SimpleQueue()
        inbox.put((stream, size, outcome))
        return outcome

    def _serve(self, inbox: SimpleQueue[tuple[ReadableIO, int, SimpleQueue[bytes]]]) -> None:
        while True:
            try:
                stream, size, outcome = inbox.get(timeout=_IDLE_READER_SECONDS)
            except Empty:
                with suppress(ValueError):  # it has just been chosen for a read
                    self._idle.remove(inbox)
                    return
                continue
            data = stream.read(size)
            del stream  # the HTTP server keeps the connection for as long as this lives
            self._idle.append(inbox)
            outcome.put(data)
            del data, outcome


def _only(data: bytes) -> Iterator[bytes]:
    yield data


def _whole(body: bytes, length: int | None) -> bytes:
    if length and len(body) < length:
        raise BadRequest("The request body is shorter than its Content-Length.")
    return body


def _too_large(has_token: bool) -> BadRequest:
    limit = f"{MAX_BYTES // MIB} MiB" if has_token else f"{SMALL_BYTES // KIB} KiB without a token"
    message = f"The request body is larger than the limit of {limit}."
    return BadRequest(message, "RequestEntityTooLarge", 413)
