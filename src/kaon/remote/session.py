"""What a logged-in client can do, whichever library logged it in."""

from collections.abc import Mapping
from typing import NamedTuple, Protocol

TIMEOUT = 120  # Neutron takes most of a minute over a large bulk request


class Reply(NamedTuple):
    status: int
    reason: str
    content: bytes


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
