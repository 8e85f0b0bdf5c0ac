"""/allocations, and /reshaper, which replaces allocations and inventories together."""

from collections.abc import Iterable, Mapping
from typing import Any

from sqlalchemy import bindparam, select

from kaon.errors import BadRequest, Conflict, NotFound
from kaon.placement import allocations, providers, tables, uuids
from kaon.placement.allocations import Book, entries
from kaon.placement.api import inventories, shapes
from kaon.placement.api.call import (
    CONCURRENT_UPDATE,
    NO_CONTENT,
    PROVIDER,
    Call,
    Endpoint,
    check_generation,
    with_generation,
)
from kaon.placement.api.shapes import GENERATION, NAME_PATTERN, array, by_uuid, record, text
from kaon.placement.model import Allocations, Owner
from kaon.placement.names import CLASSES
from kaon.rest.http import Reply
from kaon.rest.policy import SERVICE
from kaon.rest.values import Parser

# The checked body for each consumer.
Claims = Mapping[str, Mapping[str, Any]]

# Whom Placement charges before 1.8, when a request names nobody.
_NOBODY = "00000000-0000-0000-0000-000000000000"

_RESOURCES = {"resources": shapes.by_class(shapes.number(int, 1, 2**63 - 1), empty=False)}
_SHARE = record(_RESOURCES, {"generation": GENERATION})
_LISTED_SHARES = array(
    record({"resource_provider": record({"uuid": shapes.uuid}), **_RESOURCES}), empty=False
)
_MAPPINGS = record({}, patterns={"^.*$": array(shapes.uuid, empty=False)}, empty=False)

_ON_PROVIDER = (
    select(tables.allocations, *tables.consumers.c["generation", "id_as_sent"])
    .join_from(tables.allocations, tables.consumers)
    .where(tables.allocations.c.provider_id == bindparam("provider_id"))
)


def _claim(call: Call, *, may_be_empty: bool = True) -> Parser:
    shares = by_uuid(_SHARE, empty=may_be_empty) if call.version >= 12 else _listed_shares
    required = {
        "allocations": shares,
        **call.since(8, {"project_id": text(1, 255), "user_id": text(1, 255)}),
        **call.since(28, {"consumer_generation": shapes.nullable(GENERATION)}),
        **call.since(38, {"consumer_type": text(1, 255, NAME_PATTERN)}),
    }
    # Mappings are accepted so that a candidate can be sent back as it came.
    return record(required, call.since(34, {"mappings": _MAPPINGS}))


def _listed_shares(value: Any) -> dict[str, Any]:
    return {share["resource_provider"]["uuid"]: share for share in _LISTED_SHARES(value)}


def _open(call: Call, claims: Claims, more_providers: Iterable[str] = ()) -> Book:
    named = (provider_id for claim in claims.values() for provider_id in claim["allocations"])
    return Book(call.tx, claims, [*named, *more_providers])


def _replace(call: Call, book: Book, claims: Claims, as_sent: Iterable[str] = ()) -> None:
    """`as_sent` has the consumers that the body names. Placement keeps their capitals."""
    spellings = {key.lower(): key for key in as_sent if key != key.lower()}
    wanted: dict[str, Allocations] = {}
    owners = {}
    for consumer_id, claim in claims.items():
        _check_consumer_generation(book, consumer_id, claim)
        held = {key: share["resources"] for key, share in claim["allocations"].items()}
        classes = (name for _, name, _ in entries(held))
        CLASSES.require(
            call.tx, classes, f"Unable to allocate inventory for consumer {consumer_id}"
        )
        wanted[consumer_id] = held
        names = claim.get("project_id", _NOBODY), claim.get("user_id", _NOBODY)
        owners[consumer_id] = Owner(*names, claim.get("consumer_type"), spellings.get(consumer_id))
    book.check_room(wanted)
    for shares in wanted.values():
        for entry in entries(shares):
            book.check_units(*entry)
    # As in Placement, a provider that a consumer leaves for another keeps its generation.
    touched = {at for key, held in wanted.items() for at in held or book.held_by(key)}
    book.write(wanted, owners, advancing=touched)


def _check_consumer_generation(book: Book, consumer_id: str, claim: Mapping[str, Any]) -> None:
    consumer = book.consumers.get(consumer_id)
    actual = consumer.generation if consumer else None
    given = claim.get("consumer_generation", actual)
    if given != actual:
        # Nova matches on this text.
        raise Conflict(
            f"consumer generation conflict - expected {actual or 'null'} but got"
            f" {'null' if given is None else given} for consumer {consumer_id}",
            CONCURRENT_UPDATE,
        )


def _put(call: Call) -> Reply:
    try:
        consumer_id = uuids.canonical(call.uuid)
    except ValueError:
        raise BadRequest(f"Malformed consumer_uuid: {call.uuid}") from None
    claims = {consumer_id: call.body(_claim(call, may_be_empty=call.version >= 28))}
    _replace(call, _open(call, claims), claims)
    return NO_CONTENT


def _post(call: Call) -> Reply:
    claims = call.body(by_uuid(_claim(call), empty=False))
    _replace(call, _open(call, claims), claims, call.request.body)
    return NO_CONTENT


def _reshape(call: Call) -> Reply:
    offers = by_uuid(inventories.ALL, empty=False)
    body = call.body(record({"inventories": offers, "allocations": by_uuid(_claim(call))}))
    book = _open(call, body["allocations"], body["inventories"])
    reshaped = []
    for provider_id, offer in body["inventories"].items():
        if not (provider := book.providers.get(provider_id)):
            message = f"Resource provider {provider_id} in inventories not found."
            raise BadRequest(message, "placement.resource_provider.not_found")
        check_generation(provider, offer["resource_provider_generation"])
        reshaped.append((provider, inventories.parse(call, provider, offer["inventories"])))
    # The old inventories stay beside the new until the allocations have left them.
    for provider, final in reshaped:
        if final:
            providers.set_inventories(call.tx, provider, provider.inventories | final)
    _replace(call, book, body["allocations"], call.request.body["allocations"])
    for provider, final in reshaped:
        providers.set_inventories(call.tx, provider, final)
    return NO_CONTENT


def _delete(call: Call) -> Reply:
    book = Book(call.tx, [call.uuid])
    if not book.consumers:
        raise NotFound(f"No allocations for consumer '{call.uuid}'")
    book.write({call.uuid: {}}, {})
    return NO_CONTENT


def _of_consumer(call: Call) -> Reply:
    consumer = allocations.read(call.tx, [call.uuid]).get(call.uuid)
    if consumer is None:
        return call.reply({"allocations": {}})
    shares = {
        row["id"]: {"resources": consumer.allocations[row["id"]], "generation": row["generation"]}
        for row in call.tx.find_among(tables.providers, "id", consumer.allocations)
    }
    body = {
        "allocations": shares,
        **call.since(12, {"project_id": consumer.project_id, "user_id": consumer.user_id}),
        **call.since(28, {"consumer_generation": consumer.generation}),
        **call.since(38, {"consumer_type": consumer.consumer_type}),
    }
    return call.reply(body, consumer.updated_at)


def _on_provider(call: Call) -> Reply:
    provider = call.provider()
    shares: dict[str, dict[str, Any]] = {}
    for row in call.tx.all(_ON_PROVIDER, provider_id=provider.id):
        generation = call.since(28, {"consumer_generation": row["generation"]})
        consumer_id = row["id_as_sent"] or row["consumer_id"]
        share = shares.setdefault(consumer_id, {"resources": {}, **generation})
        share["resources"][row["resource_class"]] = row["amount"]
    return call.reply(with_generation(provider, allocations=shares))


ENDPOINTS = [
    Endpoint("POST", "/allocations", _post, 13),
    Endpoint("GET", "/allocations/{uuid}", _of_consumer),
    Endpoint("PUT", "/allocations/{uuid}", _put),
    Endpoint("DELETE", "/allocations/{uuid}", _delete),
    Endpoint("GET", f"{PROVIDER}/allocations", _on_provider),
    Endpoint("POST", "/reshaper", _reshape, 30, SERVICE),
]
