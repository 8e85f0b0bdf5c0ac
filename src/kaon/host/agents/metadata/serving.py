"""Answers guests, on every door from one event loop.

A connection belongs to the caller whose address it came from, at that door. Nothing in a request
says who asks. No guest can keep the loop waiting, and none has more than its share of it.
"""

import asyncio
import socket
import struct
from collections import defaultdict
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from http import HTTPStatus
from http.client import responses
from urllib.parse import urlsplit

import h11

from kaon.host.agents.metadata import documents
from kaon.host.agents.metadata.config import Rate
from kaon.host.agents.metadata.doors import Door
from kaon.host.agents.metadata.guests import Caller, Guest
from kaon.host.agents.metadata.nova import Nova
from kaon.host.agents.metadata.shares import MAX_CONNECTIONS, Share
from kaon.host.agents.metadata.wire import Answer, Question, Stream

# For a whole request to arrive, and for a whole answer to be taken.
PATIENCE_SECONDS = 10
# Nova takes only a password, of at most 1 KiB.
MAX_BODY_BYTES = 16 * 1024
# A guest past its rate waits this long for its 429, so that it costs little however fast it asks.
PENALTY_SECONDS = 0.25
ACCEPTS_A_TURN = 64
TIDY_SECONDS = 60
_RESET_ON_CLOSE = struct.pack("ii", 1, 0)


@dataclass(frozen=True)
class _Visit:
    connection: socket.socket
    door: Door
    address: str
    share: Share


class Server:
    """`run` is for a thread of its own. Another calls the other public methods."""

    def __init__(self, nova: Nova | None, rates: Sequence[Rate]) -> None:
        self._nova = nova
        self._loop = asyncio.new_event_loop()
        self._shares: dict[Guest, Share] = defaultdict(lambda: Share(rates))
        self._visits: dict[asyncio.Task[None], _Visit] = {}

    def run(self) -> None:
        self._tidy()
        self._loop.run_forever()

    def open(self, door: Door) -> None:
        for listener in door.listeners:
            self._loop.call_soon_threadsafe(self._listen, door, listener)

    def close(self, door: Door) -> None:
        self.dismiss_others(door, {})
        for listener in door.listeners:
            self._loop.call_soon_threadsafe(self._loop.remove_reader, listener)
            self._loop.call_soon_threadsafe(listener.close)

    def dismiss_others(self, door: Door, callers: Mapping[str, Caller]) -> None:
        """Reset the connections from each address that is leaving its port.

        An answer that is still on its way would otherwise go to the next port with that address.
        """
        leaving = {
            address
            for address, caller in door.callers.items()
            if address not in callers or callers[address].nic.port_id != caller.nic.port_id
        }
        if leaving:
            asyncio.run_coroutine_threadsafe(self._dismiss(door, leaving), self._loop).result()

    def _listen(self, door: Door, listener: socket.socket) -> None:
        self._loop.add_reader(listener, self._accept, door, listener)

    def _tidy(self) -> None:
        for guest in [guest for guest, share in self._shares.items() if share.is_unused]:
            del self._shares[guest]
        self._loop.call_later(TIDY_SECONDS, self._tidy)

    def _accept(self, door: Door, listener: socket.socket) -> None:
        for _ in range(ACCEPTS_A_TURN):
            try:
                connection, (address, *_) = listener.accept()
            except OSError:
                return
            caller = door.callers.get(address := address.partition("%")[0])
            if caller is None or self._shares[caller.guest].connections >= MAX_CONNECTIONS:
                _discard_unsent(connection)
                connection.close()
                continue
            visit = _Visit(connection, door, address, self._shares[caller.guest])
            visit.share.connections += 1
            task = self._loop.create_task(self._converse(visit))
            self._visits[task] = visit
            task.add_done_callback(self._end)

    def _end(self, task: asyncio.Task[None]) -> None:
        visit = self._visits.pop(task)
        visit.connection.close()
        visit.share.connections -= 1

    async def _dismiss(self, door: Door, addresses: set[str]) -> None:
        door.callers = {a: caller for a, caller in door.callers.items() if a not in addresses}
        tasks = [t for t, v in self._visits.items() if v.door is door and v.address in addresses]
        for task in tasks:
            _discard_unsent(self._visits[task].connection)
            task.cancel()
        await asyncio.gather(*tasks, return_exceptions=True)

    async def _converse(self, visit: _Visit) -> None:
        with suppress(OSError, h11.ProtocolError):
            # Or the kernel would keep, for minutes, what a guest that stalls does not take.
            limit = PATIENCE_SECONDS * 1000
            visit.connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_USER_TIMEOUT, limit)
            reader, writer = await asyncio.open_connection(sock=visit.connection)
            writer.transport.set_write_buffer_limits(0)
            try:
                await self._exchange_all(Stream(h11.SERVER, reader, writer), visit)
                # The guest closes first: what a closed socket still resends cannot be dismissed.
                writer.write_eof()
                async with asyncio.timeout(PATIENCE_SECONDS):
                    await reader.read(1)
            finally:
                writer.transport.abort()
                await writer.wait_closed()

    async def _exchange_all(self, stream: Stream, visit: _Visit) -> None:
        # The first request is paid for in advance, so that a connection without one counts too.
        is_in_rate = await _pay(visit.share)
        question = await _next_question(stream)
        while question and (caller := visit.door.callers.get(visit.address)):
            if is_bare := question.method == b"HEAD":
                question = replace(question, method=b"GET")
            if is_in_rate:
                answer = await self._answer(caller, visit.address, question)
            else:
                answer = Answer.refusal(HTTPStatus.TOO_MANY_REQUESTS)
            await _reply(stream, answer, is_last=not is_in_rate, is_bare=is_bare)
            if stream.http.our_state is not h11.DONE or stream.http.their_state is not h11.DONE:
                return
            stream.http.start_next_cycle()
            if question := await _next_question(stream):
                is_in_rate = await _pay(visit.share)

    async def _answer(self, caller: Caller, address: str, question: Question) -> Answer:
        if self._nova and caller.guest.has_device:
            answer = await self._nova.ask(caller.guest, address, question)
            is_novas = any(nic.description.is_novas for nic in caller.guest.nics)
            if is_novas or answer.status not in (HTTPStatus.NOT_FOUND, HTTPStatus.BAD_REQUEST):
                return answer
        return documents.answer(caller, question)


def _discard_unsent(connection: socket.socket) -> None:
    """Closing it will then reset it."""
    with suppress(OSError):  # it is closed already
        connection.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, _RESET_ON_CLOSE)


async def _pay(share: Share) -> bool:
    """For one request. Others come first, even if this guest's next one has arrived already."""
    is_in_rate = share.take_request()
    await asyncio.sleep(0 if is_in_rate else PENALTY_SECONDS)
    return is_in_rate


async def _next_question(stream: Stream) -> Question | None:
    """None if it had to be refused."""
    try:
        async with asyncio.timeout(PATIENCE_SECONDS):
            head, body = await stream.receive(h11.Request, MAX_BODY_BYTES)
        return Question(head.method, _path(head.target), body)
    except h11.RemoteProtocolError as error:
        await _reply(stream, Answer.refusal(HTTPStatus(error.error_status_hint)), is_last=True)
        return None


def _path(target: bytes) -> bytes:
    """A client that takes the service for a proxy sends a whole URL."""
    if target.startswith(b"/"):
        return target
    with suppress(ValueError):
        if (parts := urlsplit(target)).scheme == b"http" and parts.netloc:
            return (parts.path or b"/") + (b"?" + parts.query if parts.query else b"")
    raise h11.RemoteProtocolError("the target is not a path")


async def _reply(stream: Stream, answer: Answer, *, is_last: bool, is_bare: bool = False) -> None:
    headers = [
        (b"Content-Type", answer.content_type),
        (b"Content-Length", b"%d" % len(answer.body)),
    ]
    if answer.status == HTTPStatus.TOO_MANY_REQUESTS:
        headers.append((b"Retry-After", b"1"))
    if is_last:
        headers.append((b"Connection", b"close"))
    reason = responses.get(answer.status, "")
    head = h11.Response(status_code=answer.status, headers=headers, reason=reason)
    async with asyncio.timeout(PATIENCE_SECONDS):
        await stream.send([head, h11.Data(b"" if is_bare else answer.body), h11.EndOfMessage()])
