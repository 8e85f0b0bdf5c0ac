"""Turns a request's body into typed values: drafts, a patch, or what an action asks for."""

from collections import Counter
from collections.abc import Mapping, Sequence
from functools import cache
from typing import Any, Generic, NamedTuple, TypeVar

import msgspec

from kaon.errors import BadRequest
from kaon.networking.crud import absent
from kaon.networking.crud.resource import MAX_ENTRIES, Field, Resource
from kaon.networking.model.base import Draft, Patch
from kaon.rest import values
from kaon.store.tables import Value

T = TypeVar("T")

_BLANK: tuple[object, ...] = None, "", [], {}


class Asked(NamedTuple, Generic[T]):
    """A draft or a patch, and the fields that the request named."""

    value: T
    fields: Sequence[Field]


def parse_value(name: str, parse: values.Parser[T], value: object) -> T:
    try:
        return parse(value)
    except ValueError as error:
        raise BadRequest(f"Invalid input for {name}. Reason: {error}.") from None


def parse_as(shape: type[T], name: str, parse: values.Parser[object], value: object) -> T:
    """With objects as the `Value`s and lists as the tuples that `shape` has."""
    return msgspec.convert(parse_value(name, parse, value), shape)


def blank_as_null(parse: values.Parser[T]) -> values.Parser[T]:
    """For where Neutron takes any empty value, whatever its type."""
    return lambda value: parse(None if value in _BLANK else value)


def unwrap(body: object, key: str, expected: type = dict) -> Any:
    if not isinstance(body, dict) or key not in body:
        raise BadRequest(f"Unable to find {key!r} in request body.")
    if not isinstance(body[key], expected):
        shape = "an object" if expected is dict else "a list"
        raise BadRequest(f"{key!r} in the request body must be {shape}.")
    return body[key]


def is_bulk(resource: Resource, body: object) -> bool:
    return isinstance(body, dict) and resource.collection in body


def drafts(resource: Resource, body: object, implied: Mapping[str, str]) -> list[Asked[Draft]]:
    """A single create is a list of one. `implied` has what the token and the path say."""
    if not is_bulk(resource, body):
        return [_draft(resource, unwrap(body, resource.member), implied)]
    items = unwrap(body, resource.collection, list)
    if not 0 < len(items) <= resource.max_bulk:
        raise BadRequest(f"A bulk request takes 1 to {resource.max_bulk} items, not {len(items)}.")
    if not all(isinstance(item, dict) for item in items):
        raise BadRequest(f"Each item of {resource.collection!r} must be an object.")
    # Neutron also takes items that are wrapped one by one.
    items = [unwrap(item, resource.member) if resource.member in item else item for item in items]
    _check_entries(resource, items)
    return [_draft(resource, item, implied) for item in items]


def patch(resource: Resource, body: object) -> Asked[Patch]:
    assert resource.update is not None
    given = unwrap(body, resource.member)
    fields = _fields_of(resource, given)
    for field in fields:
        if not resource.can("update", field):
            raise BadRequest(f"Cannot update read-only attribute {field.name}.")
    parsed = {f.attribute: parse_value(f.name, f.parse, given[f.name]) for f in fields}
    return Asked(msgspec.convert(parsed, resource.update.patch), fields)


@cache
def defaults(draft: type[Value]) -> Mapping[str, object]:
    """By attribute. One that is required has none."""
    return {
        each.name: each.default_factory() if callable(each.default_factory) else each.default
        for each in msgspec.structs.fields(draft)
        if not each.required
    }


@cache
def _required(draft: type[Draft]) -> list[str]:
    return [name for name in draft.__struct_fields__ if name not in defaults(draft)]


def _check_entries(resource: Resource, items: Sequence[Mapping[str, object]]) -> None:
    entries: Counter[str] = Counter()
    for item in items:
        for name, value in item.items():
            if isinstance(value, list):
                entries[name] += len(value)
    for what, count, limit in (
        *((field.name, entries[field.name], field.max_entries) for field in resource.fields),
        ("lists", entries.total(), MAX_ENTRIES),
    ):
        if count > limit:
            raise BadRequest(
                f"A bulk request takes at most {limit} entries of {what}, not {count}."
            )


def _draft(
    resource: Resource, given: Mapping[str, object], implied: Mapping[str, str]
) -> Asked[Draft]:
    assert resource.create is not None
    fields, parsed = _fields_of(resource, given), {}
    for field in fields:
        if not resource.can("create", field):
            raise BadRequest(f"Attribute {field.name!r} not allowed in POST.")
        parsed[field.attribute] = parse_value(field.name, field.parse, given[field.name])
    if "tenant_id" in parsed:
        tenant_id = parsed.pop("tenant_id")
        if parsed.setdefault("project_id", tenant_id) != tenant_id:
            raise BadRequest("'project_id' and 'tenant_id' do not match.")
    draft: type[Draft] = resource.create.draft
    for name in _required(draft):
        if name not in parsed and name not in implied:
            raise BadRequest(f"Required attribute {name!r} not specified.")
        parsed.setdefault(name, implied.get(name))
    return Asked(msgspec.convert(parsed, draft), fields)


def _fields_of(resource: Resource, given: Mapping[str, object]) -> list[Field]:
    if unknown := given.keys() - resource.by_name.keys():
        absent.check(resource.name, {name: given[name] for name in unknown})
    fields = [resource.by_name[name] for name in given if name not in unknown]
    return [field for field in fields if not (field.drops_blank and given[field.name] in _BLANK)]
