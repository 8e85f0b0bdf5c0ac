"""What a logged-in client can do, whichever library logged it in."""

import http.client
import ssl
from collections.abc import Callable, Mapping
from contextlib import closing
from typing import Any, NamedTuple, Protocol
from urllib.parse import urlsplit

TIMEOUT = 120  # Neutron takes most of a minute over a large bulk request
UNANSWERED = OSError, http.client.HTTPException


class Reply(NamedTuple):
    status: int
    reason: str
    content: bytes
    headers: Any


# Takes the method, the URL, the body and the headers.
Send = Callable[[str, str, bytes | None, Mapping[str, str]], Reply]


class User(NamedTuple):
    name: str
    roles: list[str]


class Session(Protocol):
    """Threads may share one. A server that does not answer is a `KaonError`."""

    def user(self) -> User | None:
        """None where the cloud asks for no credentials."""

    def endpoint(self, service_type: str) -> str | None: ...

    def send(
        self, method: str, url: str, body: bytes | None, headers: Mapping[str, str]
    ) -> Reply: ...


def sender(trust: ssl.SSLContext | None, timeout: float) -> Send:
    """By the standard library, and with no login. It raises one of `UNANSWERED`.

    It keeps no connection, so that thousands of hosts cost the server nothing between reports.
    """

    def send(method: str, url: str, body: bytes | None, headers: Mapping[str, str]) -> Reply:
        scheme, host, path, query, _ = urlsplit(url)
        connection = (
            http.client.HTTPSConnection(host, timeout=timeout, context=trust)
            if scheme == "https"
            else http.client.HTTPConnection(host, timeout=timeout)
        )
        with closing(connection):
            connection.request(method, f"{path}?{query}" if query else path, body, headers)
            response = connection.getresponse()
            return Reply(response.status, response.reason, response.read(), response.headers)

    return send
