"""Checks a request body against a resource's fields."""

from collections.abc import Mapping
from functools import cache
from typing import Any

from kaon.errors import BadRequest
from kaon.rest import values
from kaon.rest.resource import NO_DEFAULT, REQUIRED, Field, Resource
from kaon.store.transaction import Row


def parse_value(name: str, parse: values.Parser, value: Any) -> Any:
    try:
        return parse(value)
    except ValueError as error:
        raise BadRequest(f"Invalid input for {name}. Reason: {error}.") from None


def unwrap(body: Any, key: str, expected: type = dict) -> Any:
    if not isinstance(body, dict) or key not in body:
        raise BadRequest(f"Unable to find {key!r} in request body.")
    if not isinstance(body[key], expected):
        shape = "an object" if expected is dict else "a list"
        raise BadRequest(f"{key!r} in the request body must be {shape}.")
    return body[key]


def is_bulk(resource: Resource, body: Any) -> bool:
    return isinstance(body, dict) and resource.collection in body


def for_create(resource: Resource, body: Any) -> list[Row]:
    """The parsed values that each item gives. A single create is a list of one."""
    if not is_bulk(resource, body):
        return [_new_item(resource, unwrap(body, resource.member))]
    items = unwrap(body, resource.collection, list)
    if not 0 < len(items) <= resource.max_bulk:
        raise BadRequest(f"A bulk request takes 1 to {resource.max_bulk} items, not {len(items)}.")
    if not all(isinstance(item, dict) for item in items):
        raise BadRequest(f"Each item of {resource.collection!r} must be an object.")
    # Neutron also takes items that are wrapped one by one.
    wrapped = (unwrap(item, resource.member) if resource.member in item else item for item in items)
    return [_new_item(resource, item) for item in wrapped]


def for_update(resource: Resource, body: Any) -> Row:
    given = unwrap(body, resource.member)
    fields = _fields_of(resource, given)
    for field in fields:
        if field.update is None:
            raise BadRequest(f"Cannot update read-only attribute {field.name}.")
    return {field.name: parse_value(field.name, field.parse, given[field.name]) for field in fields}


def defaults(resource: Resource) -> Row:
    return {
        name: value.copy() if isinstance(value, (list, dict)) else value
        for name, value in _defaults(resource).items()
    }


@cache
def _defaults(resource: Resource) -> Row:
    return {f.name: f.default for f in resource.fields if f.default not in (NO_DEFAULT, REQUIRED)}


@cache
def _required(resource: Resource) -> list[str]:
    return [field.name for field in resource.fields if field.default is REQUIRED]


def _new_item(resource: Resource, given: Mapping[str, Any]) -> Row:
    item = {}
    for field in _fields_of(resource, given):
        if field.create is None:
            raise BadRequest(f"Attribute {field.name!r} not allowed in POST.")
        item[field.name] = parse_value(field.name, field.parse, given[field.name])
    for name in _required(resource):
        if name not in item:
            raise BadRequest(f"Required attribute {name!r} not specified.")
    if "tenant_id" in item:
        tenant_id = item.pop("tenant_id")
        if item.setdefault("project_id", tenant_id) != tenant_id:
            raise BadRequest("'project_id' and 'tenant_id' do not match.")
    return item


def _fields_of(resource: Resource, given: Mapping[str, Any]) -> list[Field]:
    if unknown := given.keys() - resource.by_name.keys():
        raise BadRequest(f"Unrecognized attribute(s) {values.quote(', '.join(sorted(unknown)))}.")
    return [resource.by_name[name] for name in given]
