"""What Identity's requests and replies share: field types, body checks, queries and links."""

from collections.abc import Callable, Sequence
from typing import Annotated, Any, TypeVar
from urllib.parse import quote

import msgspec
from msgspec import Meta

from kaon.errors import BadRequest
from kaon.identity.tables import Entity
from kaon.rest.http import IDENTITY_PATH, Reply, Request

T = TypeVar("T")
View = dict[str, Any]

NO_CONTENT = Reply(status=204)

# Not blank, and free of control characters.
PRINTABLE = r"\A(?=.*\S)[^\x00-\x1f\x7f-\x9f]+\Z"

Name = Annotated[str, Meta(max_length=255, pattern=PRINTABLE)]
Id = Annotated[str, Meta(min_length=1, max_length=64)]
Description = Annotated[str, Meta(max_length=4096)]
Password = Annotated[str, Meta(max_length=4096)]


def unwrap(request: Request, noun: str) -> dict[str, Any]:
    given = request.body.get(noun) if isinstance(request.body, dict) else None
    if not isinstance(given, dict):
        raise BadRequest(f'The request body must be an object like {{"{noun}": {{...}}}}.')
    return given


def convert(given: dict[str, Any], shape: type[T], noun: str) -> T:
    try:
        return msgspec.convert(given, shape)
    except msgspec.ValidationError as error:
        raise BadRequest(f"Invalid {noun}: {error}.".replace("`$.", "`")) from None


def parameter(request: Request, name: str) -> str | None:
    return request.query[name][0] if name in request.query else None


def flag(request: Request, name: str) -> bool:
    """As in Keystone, a bare `?name` is true."""
    value = parameter(request, name)
    return value is not None and value.lower() not in ("0", "f", "false", "n", "no", "off")


def url(origin: str, *segments: str) -> str:
    return "/".join([origin + IDENTITY_PATH, *(quote(segment, safe="") for segment in segments)])


def noun(kind: type) -> str:
    return kind.__name__.lower()


def view(record: Entity, origin: str, *shown: str) -> View:
    fields = {name: getattr(record, name) for name in ("id", *shown)}
    links = {"self": url(origin, f"{noun(type(record))}s", record.id)}
    return {**record.extra, **fields, "links": links}


def one(request: Request, record: T, render: Callable[[T, str], View]) -> Reply:
    status = 201 if request.raw.method == "POST" else 200
    return Reply({noun(type(record)): render(record, request.origin)}, status)


def listing(
    request: Request, plural: str, views: Sequence[View], next_page: str | None = None
) -> Reply:
    here = request.origin + request.raw.relative_uri
    return Reply({plural: views, "links": {"self": here, "previous": None, "next": next_page}})
