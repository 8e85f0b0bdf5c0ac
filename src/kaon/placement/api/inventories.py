"""A provider's inventories, all together or by class."""

from collections.abc import Mapping
from typing import Any

from msgspec.structs import asdict

from kaon.errors import BadRequest, Conflict, NotFound
from kaon.placement import providers
from kaon.placement.api.call import (
    CONCURRENT_UPDATE,
    NO_CONTENT,
    PROVIDER,
    Call,
    Endpoint,
    check_generation,
    with_generation,
)
from kaon.placement.api.shapes import GENERATION, NAME_PATTERN, by_class, number, record, text
from kaon.placement.model import MAX_INT, Inventory, Provider
from kaon.rest.http import Reply

_POSITIVE = number(int, 1, MAX_INT)
_TOTAL = {"total": _POSITIVE}
_LIMITS = {
    "reserved": number(int, 0, MAX_INT),
    "min_unit": _POSITIVE,
    "max_unit": _POSITIVE,
    "step_size": _POSITIVE,
    "allocation_ratio": number(float, 0, 3.40282e38),
}
_GENERATION = {"resource_provider_generation": GENERATION}
_NEW = record({**_TOTAL, "resource_class": text(pattern=NAME_PATTERN)}, {**_LIMITS, **_GENERATION})
_ONE = record({**_TOTAL, **_GENERATION}, _LIMITS)
ALL = record({"inventories": by_class(record(_TOTAL, {**_LIMITS, **_GENERATION})), **_GENERATION})


def parse(
    call: Call, provider: Provider, given: Mapping[str, Mapping[str, Any]], verb: str = "update"
) -> dict[str, Inventory]:
    inventories = {}
    for name, fields in given.items():
        inventory = Inventory(**{key: fields[key] for key in fields.keys() - _GENERATION.keys()})
        may_be_empty = call.version >= 26
        if inventory.reserved > inventory.total or not (may_be_empty or inventory.capacity):
            raise BadRequest(
                f"Unable to {verb} inventory for resource provider {provider.id}: Invalid"
                f" inventory for '{name}'. The reserved value is greater than"
                f" {'' if may_be_empty else 'or equal to '}total."
            )
        inventories[name] = inventory
    return inventories


def _all(call: Call, provider: Provider) -> Reply:
    body = with_generation(provider, inventories=provider.inventories)
    return call.reply(body, provider.updated_at)


def _one(call: Call, provider: Provider, name: str, **how: Any) -> Reply:
    body = with_generation(provider, **asdict(provider.inventories[name]))
    return call.reply(body, provider.updated_at, **how)


def _replace_all(call: Call) -> Reply:
    provider = call.provider(hold=True)
    body = call.body(ALL)
    check_generation(provider, body["resource_provider_generation"])
    providers.set_inventories(call.tx, provider, parse(call, provider, body["inventories"]))
    return _all(call, provider)


def _delete_all(call: Call) -> Reply:
    if call.version < 5:
        raise BadRequest("The method DELETE needs microversion 1.5 here.", status=405)
    providers.set_inventories(call.tx, call.provider(hold=True), {})
    return NO_CONTENT


def _create(call: Call) -> Reply:
    provider = call.provider(hold=True)
    body = call.body(_NEW)
    name = body.pop("resource_class")
    added = parse(call, provider, {name: body}, "create")
    if name in provider.inventories:
        message = f"Update conflict: resource provider {provider.id} already has {name}."
        raise Conflict(message, CONCURRENT_UPDATE)
    providers.set_inventories(call.tx, provider, provider.inventories | added)
    path = f"{PROVIDER.format(uuid=provider.id)}/inventories/{name}"
    return _one(call, provider, name, status=201, at=path)


def _show(call: Call) -> Reply:
    provider, name = call.provider(), call.request.path["name"]
    if name not in provider.inventories:
        raise NotFound(f"No inventory of class {name} for {provider.id}")
    return _one(call, provider, name)


def _update(call: Call) -> Reply:
    provider, name = call.provider(hold=True), call.request.path["name"]
    body = call.body(_ONE)
    check_generation(provider, body["resource_provider_generation"])
    changed = parse(call, provider, {name: body})
    if name not in provider.inventories:
        raise BadRequest(
            f"No inventory record with resource class {name} for resource provider {provider.id}."
        )
    providers.set_inventories(call.tx, provider, provider.inventories | changed)
    return _one(call, provider, name)


def _delete(call: Call) -> Reply:
    provider, name = call.provider(hold=True), call.request.path["name"]
    kept = dict(provider.inventories)
    if not kept.pop(name, None):
        raise NotFound(f"No inventory of class {name} found for delete on {provider.id}")
    providers.set_inventories(call.tx, provider, kept)
    return NO_CONTENT


_PATH = f"{PROVIDER}/inventories"
ENDPOINTS = [
    Endpoint("GET", _PATH, lambda call: _all(call, call.provider())),
    Endpoint("POST", _PATH, _create),
    Endpoint("PUT", _PATH, _replace_all),
    Endpoint("DELETE", _PATH, _delete_all),
    Endpoint("GET", _PATH + "/{name}", _show),
    Endpoint("PUT", _PATH + "/{name}", _update),
    Endpoint("DELETE", _PATH + "/{name}", _delete),
]
