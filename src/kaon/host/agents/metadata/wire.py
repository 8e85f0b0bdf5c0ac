"""HTTP messages on a stream, towards guests and towards Nova."""

import asyncio
from collections.abc import Sequence
from dataclasses import dataclass
from http import HTTPStatus
from typing import TypeVar

import h11

Head = TypeVar("Head", h11.Request, h11.Response)

MAX_HEAD_BYTES = 16 * 1024
_CHUNK_BYTES = 16 * 1024


@dataclass(frozen=True)
class Question:
    method: bytes
    # The path, with any query.
    target: bytes
    body: bytes


@dataclass(frozen=True)
class Answer:
    status: int
    body: bytes
    content_type: bytes = b"text/plain; charset=UTF-8"

    @classmethod
    def refusal(cls, status: HTTPStatus, cause: str = "") -> "Answer":
        return cls(status, f"{status.value} {status.phrase}. {cause}".strip().encode() + b"\n")


class Stream:
    """Raises h11's `RemoteProtocolError` for what is not HTTP or too large."""

    def __init__(
        self,
        role: type[h11.CLIENT] | type[h11.SERVER],
        reader: asyncio.StreamReader,
        writer: asyncio.StreamWriter,
    ) -> None:
        self.http = h11.Connection(role, MAX_HEAD_BYTES)
        self._reader, self._writer = reader, writer

    async def receive(self, kind: type[Head], max_bytes: int) -> tuple[Head, bytes]:
        head, body = None, bytearray()
        while True:
            event = self.http.next_event()
            if event is h11.NEED_DATA:
                if self.http.they_are_waiting_for_100_continue:
                    await self.send([h11.InformationalResponse(status_code=100, headers=[])])
                self.http.receive_data(await self._reader.read(_CHUNK_BYTES))
            elif isinstance(event, kind):
                head = event
            elif isinstance(event, h11.Data):
                body += event.data
                if len(body) > max_bytes:
                    raise h11.RemoteProtocolError(f"the body is over {max_bytes} bytes", 413)
                await asyncio.sleep(0)  # a body in a thousand pieces must not hold up others
            elif isinstance(event, h11.EndOfMessage) and head:
                return head, bytes(body)
            elif not isinstance(event, h11.InformationalResponse):
                raise ConnectionResetError("the connection was closed")

    async def send(self, events: Sequence[h11.Event]) -> None:
        self._writer.write(b"".join(self.http.send(event) or b"" for event in events))
        await self._writer.drain()
