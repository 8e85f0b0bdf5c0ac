"""What a handler is given, and how a handler becomes a route that runs in one transaction."""

from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass
from email.utils import formatdate
from typing import Any, TypeVar

from kaon.errors import BadRequest, Conflict, NotFound
from kaon.placement import providers, uuids
from kaon.placement.api import shapes
from kaon.placement.api.protocol import JSON, PREFIX, media_type, microversion
from kaon.placement.model import Provider
from kaon.rest import values
from kaon.rest.http import Reply, Request, Route
from kaon.rest.policy import ADMIN, SERVICE, Rule
from kaon.store.database import Database
from kaon.store.transaction import Transaction

T = TypeVar("T")

OPERATOR = ADMIN | SERVICE
NO_CONTENT = Reply(status=204)
CONCURRENT_UPDATE = "placement.concurrent_update"
BAD_QUERY = "Invalid query string parameters"
PROVIDER = "/resource_providers/{uuid}"


@dataclass(frozen=True, slots=True)
class Call:
    request: Request
    version: int
    tx: Transaction

    def since(self, version: int, fields: Mapping[str, T]) -> Mapping[str, T]:
        """The fields, if the request's microversion has them."""
        return fields if self.version >= version else {}

    def body(self, shape: values.Parser) -> Any:
        if (given := media_type(self.request.raw)) != JSON:
            raise BadRequest(f"The media type {given} is not supported, use {JSON}", status=415)
        if self.request.body is None:
            raise BadRequest("Malformed JSON: the request needs a body.")
        return shapes.check(shape, self.request.body)

    def parameters(self, shape: values.Parser, *, first: bool = False) -> Any:
        """One value of each query parameter: the last, or the first."""
        single = {name: given[0 if first else -1] for name, given in self.request.query.items()}
        return shapes.check(shape, single, BAD_QUERY)

    @property
    def uuid(self) -> str:
        """The ID in the path: canonical if it is a UUID, else as it came."""
        with suppress(ValueError):
            return uuids.canonical(self.request.path["uuid"])
        return self.request.path["uuid"]

    def provider(self, *, hold: bool = False) -> Provider:
        found = (providers.hold if hold else providers.by_id)(self.tx, [self.uuid])
        if not found:
            raise NotFound(f"No resource provider with uuid {self.uuid} found")
        return found[self.uuid]

    def reply(
        self, body: Any, modified: int | None = None, *, status: int = 200, at: str | None = None
    ) -> Reply:
        """`modified` defaults to now. `at` is the path of what was made."""
        return Reply(body, status, {**cache_headers(self.version, modified), **self.location(at)})

    def location(self, path: str | None) -> dict[str, str]:
        return {"Location": self.request.origin + PREFIX + path} if path else {}


def cache_headers(version: int, modified: int | None = None) -> dict[str, str]:
    if version < 15:
        return {}
    seconds = modified / 1e9 if modified else None
    return {"Cache-Control": "no-cache", "Last-Modified": formatdate(seconds, usegmt=True)}


def check_generation(provider: Provider, given: int) -> None:
    if given != provider.generation:
        raise Conflict(
            f"resource provider generation conflict for provider {provider.id}: actual:"
            f" {provider.generation}, given: {given}. Resource provider's generation already"
            " changed. Please update the generation and try again.",
            CONCURRENT_UPDATE,
        )


def with_generation(provider: Provider, **fields: Any) -> dict[str, Any]:
    return {**fields, "resource_provider_generation": provider.generation}


@dataclass(frozen=True)
class Endpoint:
    method: str
    path: str
    handler: Callable[[Call], Reply]
    since: int = 0
    policy: Rule = OPERATOR

    def route(self, database: Database) -> Route:
        transact = database.read if self.method == "GET" else database.write

        def handle(request: Request) -> Reply:
            version = microversion(request.raw)
            if version < self.since:
                raise NotFound(
                    f"The resource could not be found. It needs microversion 1.{self.since}."
                )
            if self.method == "GET" and not request.raw.client_accepts(JSON):
                raise BadRequest(f"Only {JSON} is provided", status=406)
            return transact(lambda tx: self.handler(Call(request, version, tx)))

        return Route(self.method, self.path, handle, self.policy)
