"""/resource_providers, and the traits and aggregates of each."""

import uuid
from collections.abc import Mapping
from typing import Any

from kaon.errors import BadRequest, NotFound
from kaon.placement import providers, trees
from kaon.placement.api import filters, shapes
from kaon.placement.api.call import (
    NO_CONTENT,
    PROVIDER,
    Call,
    Endpoint,
    check_generation,
    with_generation,
)
from kaon.placement.api.protocol import PREFIX
from kaon.placement.api.shapes import GENERATION, TEXT, array, nullable, record, text
from kaon.placement.model import Provider
from kaon.placement.names import TRAITS
from kaon.placement.query import Group
from kaon.rest.http import Reply

_NAME = {"name": text(maximum=200)}
_PARENT = {"parent_provider_uuid": nullable(shapes.uuid)}
_TRAITS = record({"traits": array(text(1, 255)), "resource_provider_generation": GENERATION})
_AGGREGATE_LIST = array(shapes.uuid_as_sent, unique=True)
_AGGREGATES = record({"aggregates": _AGGREGATE_LIST, "resource_provider_generation": GENERATION})
# Each with the microversion that added it.
_LINKS = {"inventories": 0, "usages": 0, "aggregates": 1, "traits": 6, "allocations": 11}
_FILTERS = {
    "name": (0, TEXT),
    "uuid": (0, shapes.uuid),
    "member_of": (3, TEXT),
    "resources": (4, TEXT),
    "in_tree": (14, shapes.uuid),
    "required": (18, TEXT),
}


def _view(call: Call, provider: Provider) -> dict[str, Any]:
    url = PREFIX + PROVIDER.format(uuid=provider.id)
    parts = [part for part, since in _LINKS.items() if call.version >= since]
    links = [{"rel": part, "href": f"{url}/{part}"} for part in parts]
    family = {"parent_provider_uuid": provider.parent_id, "root_provider_uuid": provider.root_id}
    return {
        "uuid": provider.id,
        "name": provider.name,
        "generation": provider.generation,
        "links": [{"rel": "self", "href": url}, *links],
        **call.since(14, family),
    }


def _list(call: Call) -> Reply:
    offered = {name: shape for name, (since, shape) in _FILTERS.items() if call.version >= since}
    given = call.parameters(record({}, offered))
    group = filters.group(call)
    filters.require_names(call, [group])
    found = [
        provider
        for provider in _shortlist(call, given, group)
        if group.fits(provider)
        and given.get("name", provider.name) == provider.name
        and given.get("uuid", provider.id) == provider.id
    ]
    modified = max((provider.updated_at for provider in found), default=None)
    return call.reply({"resource_providers": [_view(call, each) for each in found]}, modified)


def _shortlist(call: Call, given: Mapping[str, str], group: Group) -> list[Provider]:
    """Applies `in_tree`, or else some other filter that has an index."""
    if group.in_tree:
        return trees.around(call.tx, group.in_tree)
    if "uuid" in given:
        return list(providers.by_id(call.tx, [given["uuid"]]).values())
    if "name" in given:
        return list(filter(None, [providers.named(call.tx, given["name"])]))
    if group.traits.required:
        return providers.with_any_trait(call.tx, group.traits.required[0])
    if group.aggregates.required:
        return providers.in_any_aggregate(call.tx, group.aggregates.required[0])
    return providers.everything(call.tx)


def _create(call: Call) -> Reply:
    body = call.body(record(_NAME, {"uuid": shapes.uuid, **call.since(14, _PARENT)}))
    provider_id = body.get("uuid") or str(uuid.uuid4())
    provider = trees.create(call.tx, provider_id, body["name"], body.get("parent_provider_uuid"))
    path = PROVIDER.format(uuid=provider_id)
    if call.version < 20:
        return Reply(b"", 201, call.location(path))
    return call.reply(_view(call, provider), provider.updated_at, at=path)


def _show(call: Call) -> Reply:
    provider = call.provider()
    return call.reply(_view(call, provider), provider.updated_at)


def _update(call: Call) -> Reply:
    body = call.body(record(_NAME, call.since(14, _PARENT)))
    trees.lock(call.tx)
    provider = call.provider()
    parent_id = body.get("parent_provider_uuid", provider.parent_id)
    if call.version < 37 and provider.parent_id not in (None, parent_id):
        raise BadRequest(
            f"Unable to save resource provider {provider.id}: {'re' if parent_id else 'un'}"
            "-parenting a provider is not currently allowed. Use microversion 1.37."
        )
    trees.move(call.tx, provider, body["name"], parent_id)
    return call.reply(_view(call, provider), provider.updated_at)


def _delete(call: Call) -> Reply:
    if not trees.delete(call.tx, call.uuid):
        raise NotFound(f"No resource provider with uuid {call.uuid} found for delete")
    return NO_CONTENT


def _traits(call: Call, provider: Provider) -> Reply:
    body = with_generation(provider, traits=TRAITS.ordered(provider.traits))
    return call.reply(body, provider.updated_at)


def _set_traits(call: Call) -> Reply:
    body = call.body(_TRAITS)
    provider = call.provider(hold=True)
    check_generation(provider, body["resource_provider_generation"])
    providers.set_traits(call.tx, provider, body["traits"])
    return _traits(call, provider)


def _clear_traits(call: Call) -> Reply:
    providers.set_traits(call.tx, call.provider(hold=True), ())
    return NO_CONTENT


def _aggregates(call: Call, provider: Provider) -> Reply:
    generation = call.since(19, with_generation(provider))
    return call.reply({"aggregates": providers.aggregates_as_sent(call.tx, provider), **generation})


def _set_aggregates(call: Call) -> Reply:
    provider = call.provider(hold=True)
    if call.version < 19:
        aggregates = call.body(_AGGREGATE_LIST)
    else:
        body = call.body(_AGGREGATES)
        check_generation(provider, body["resource_provider_generation"])
        providers.advance(call.tx, [provider])
        aggregates = body["aggregates"]
    providers.set_aggregates(call.tx, provider, aggregates)
    return _aggregates(call, provider)


ENDPOINTS = [
    Endpoint("GET", "/resource_providers", _list),
    Endpoint("POST", "/resource_providers", _create),
    Endpoint("GET", PROVIDER, _show),
    Endpoint("PUT", PROVIDER, _update),
    Endpoint("DELETE", PROVIDER, _delete),
    Endpoint("GET", f"{PROVIDER}/traits", lambda call: _traits(call, call.provider()), 6),
    Endpoint("PUT", f"{PROVIDER}/traits", _set_traits, 6),
    Endpoint("DELETE", f"{PROVIDER}/traits", _clear_traits, 6),
    Endpoint("GET", f"{PROVIDER}/aggregates", lambda call: _aggregates(call, call.provider()), 1),
    Endpoint("PUT", f"{PROVIDER}/aggregates", _set_aggregates, 1),
]
