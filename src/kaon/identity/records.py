"""The steps that the handlers of projects, users, roles and the catalog share."""

from collections.abc import Mapping
from typing import Any, NamedTuple, TypeVar

import msgspec
from msgspec import structs

from kaon.errors import BadRequest, Conflict, NotFound
from kaon.identity import wire
from kaon.identity.tables import Entity, Named
from kaon.rest.http import Request
from kaon.store.tables import Table
from kaon.store.transaction import Transaction

E = TypeVar("E", bound=Entity)
N = TypeVar("N", bound=Named)

MAX_EXTRA_BYTES = 16 * 1024


class Changes(NamedTuple):
    columns: dict[str, Any]
    extra: dict[str, Any]


def require(tx: Transaction, table: Table[E], object_id: str) -> E:
    if found := table.get(tx, id=object_id):
        return found
    raise NotFound(f"Could not find {wire.noun(table.record)}: {object_id}.")


def in_path(tx: Transaction, table: Table[E], request: Request, *, lock: bool = False) -> E:
    object_id = request.path[f"{wire.noun(table.record)}_id"]
    if lock:
        table.lock(tx, [object_id])
    return require(tx, table, object_id)


def named(tx: Transaction, table: Table[N], name: str) -> N | None:
    return table.get(tx, folded_name=name.casefold())


def listed(tx: Transaction, table: Table[N], request: Request) -> list[N]:
    """Clients look every name up by a list, so this one filter uses the index."""
    name = wire.parameter(request, "name")
    return table.find(tx, folded_name=name.casefold()) if name else table.find(tx)


def parse(
    request: Request, table: Table[E], writable: type[Any], fixed: Mapping[str, object]
) -> Changes:
    """A POST's or a PATCH's body. `fixed` has the attributes that a client may only repeat."""
    noun = wire.noun(table.record)
    given = dict(wire.unwrap(request, noun))
    given.pop("links", None)
    is_new = request.raw.method == "POST"
    for key, value in (fixed if is_new else {**fixed, "id": request.path[f"{noun}_id"]}).items():
        if given.pop(key, None) not in (None, value):
            only = msgspec.json.encode(value).decode()
            raise BadRequest(f"Invalid {noun}: `{key}` can only be {only}.")
    if given.get("id") is None:
        given.pop("id", None)
    elif "id" not in writable.__annotations__:
        raise BadRequest(f"Invalid {noun}: Kaon chooses the `id`.")
    checked = wire.convert(given, writable, noun)
    for field in structs.fields(table.record) if is_new else ():
        if field.required and field.name not in checked:
            raise BadRequest(f"Invalid {noun}: Object missing required field `{field.name}`.")
    columns = {key: given.pop(key) for key in checked if key in table.c}
    return Changes(columns, extra=given)


def apply(
    tx: Transaction, table: Table[E], request: Request, changes: Changes
) -> tuple[E | None, E]:
    """The record as it is stored, if the request names one, and as it is to be."""
    if request.raw.method == "POST":
        return None, table.record(**changes.columns, extra=changes.extra)
    old = in_path(tx, table, request, lock=True)
    return old, structs.replace(old, **changes.columns, extra=old.extra | changes.extra)


def save(tx: Transaction, table: Table[E], record: E, old: E | None = None) -> E:
    noun = wire.noun(table.record)
    if len(msgspec.json.encode(record.extra)) > MAX_EXTRA_BYTES:
        raise BadRequest(
            f"The {noun}'s extra attributes exceed the limit of {MAX_EXTRA_BYTES} bytes."
        )
    if old:
        table.set_fields(tx, old.id, **structs.asdict(record))
    else:
        table.insert(tx, [record])
    return record


def save_named(tx: Transaction, table: Table[N], record: N, old: N | None = None) -> N:
    name = record.name.strip()
    if (namesake := named(tx, table, name)) and namesake.id != record.id:
        raise Conflict(f"A {wire.noun(table.record)} named {namesake.name} already exists.")
    return save(tx, table, structs.replace(record, name=name, folded_name=name.casefold()), old)
