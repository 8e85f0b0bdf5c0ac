"""/traits and /resource_classes."""

from functools import partial
from typing import Any

from sqlalchemy import select

from kaon.errors import BadRequest, Conflict
from kaon.placement.api import shapes
from kaon.placement.api.call import NO_CONTENT, Call, Endpoint
from kaon.placement.api.protocol import PREFIX
from kaon.placement.api.shapes import TEXT, record, text
from kaon.placement.names import CLASSES, CUSTOM_NAME, MAX_LENGTH, TRAITS, Vocabulary, rename_class
from kaon.rest.http import Reply

_TRAIT = "/traits/{name}"
_CLASS = "/resource_classes/{name}"
_TRAIT_FILTERS = record({}, {"name": TEXT, "associated": TEXT})
_CUSTOM_CLASS = record({"name": text(maximum=MAX_LENGTH, pattern=CUSTOM_NAME)})
_TRAITS_IN_USE = select(TRAITS.uses).distinct()


def _list_traits(call: Call) -> Reply:
    given = call.parameters(_TRAIT_FILTERS)
    names = TRAITS.all(call.tx)
    if "name" in given:
        names = _by_name(names, given["name"])
    if "associated" in given:
        wanted = {"true": True, "false": False}.get(given["associated"].lower())
        if wanted is None:
            raise BadRequest('The query parameter "associated" only accepts "true" or "false"')
        in_use = set(call.tx.scalars(_TRAITS_IN_USE))
        names = [name for name in names if (name in in_use) == wanted]
    return call.reply({"traits": names})


def _by_name(names: list[str], condition: str) -> list[str]:
    operator, colon, operand = condition.partition(":")
    if not colon:
        raise BadRequest(
            "Badly formatted name parameter. Expected name query string parameter in form:"
            f' ?name=[in|startswith]:[name1,name2|prefix]. Got: "{condition}"'
        )
    if operator == "in":
        listed = set(operand.split(","))
        return [name for name in names if name in listed]
    if operator == "startswith":
        return [name for name in names if name.startswith(operand)]
    return names  # Placement ignores an operator that it does not know


def _show_trait(call: Call) -> Reply:
    return call.reply(None, TRAITS.find(call.tx, call.request.path["name"]), status=204)


def _put_trait(call: Call) -> Reply:
    name = call.request.path["name"]
    TRAITS.check_custom(name)
    status = 201 if TRAITS.ensure(call.tx, [name]) else 204
    return call.reply(b"", TRAITS.find(call.tx, name), status=status, at=_TRAIT.format(name=name))


def _class_view(name: str) -> dict[str, Any]:
    return {"name": name, "links": [{"rel": "self", "href": PREFIX + _CLASS.format(name=name)}]}


def _list_classes(call: Call) -> Reply:
    return call.reply({"resource_classes": [_class_view(name) for name in CLASSES.all(call.tx)]})


def _show_class(call: Call) -> Reply:
    name = call.request.path["name"]
    return call.reply(_class_view(name), CLASSES.find(call.tx, name))


def _create_class(call: Call) -> Reply:
    name = call.body(_CUSTOM_CLASS)["name"]
    if not CLASSES.ensure(call.tx, [name]):
        raise Conflict(f"Conflicting resource class already exists: {name}")
    return Reply(b"", 201, call.location(_CLASS.format(name=name)))


def _put_class(call: Call) -> Reply:
    name = call.request.path["name"]
    if call.version < 7:
        new_name = call.body(_CUSTOM_CLASS)["name"]
        rename_class(call.tx, name, new_name)
        return call.reply(_class_view(new_name))
    shapes.check(_CUSTOM_CLASS, {"name": name})
    status = 201 if CLASSES.ensure(call.tx, [name]) else 204
    return Reply(b"", status, call.location(_CLASS.format(name=name)))


def _delete(vocabulary: Vocabulary, call: Call) -> Reply:
    vocabulary.delete(call.tx, call.request.path["name"])
    return NO_CONTENT


ENDPOINTS = [
    Endpoint("GET", "/traits", _list_traits, 6),
    Endpoint("GET", _TRAIT, _show_trait, 6),
    Endpoint("PUT", _TRAIT, _put_trait, 6),
    Endpoint("DELETE", _TRAIT, partial(_delete, TRAITS), 6),
    Endpoint("GET", "/resource_classes", _list_classes, 2),
    Endpoint("POST", "/resource_classes", _create_class, 2),
    Endpoint("GET", _CLASS, _show_class, 2),
    Endpoint("PUT", _CLASS, _put_class, 2),
    Endpoint("DELETE", _CLASS, partial(_delete, CLASSES), 2),
]
