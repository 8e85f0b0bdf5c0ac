"""The little languages of `resources`, `required` and `member_of` in a query string."""

import re
from collections.abc import Collection, Sequence

from kaon.errors import BadRequest
from kaon.placement import uuids
from kaon.placement.api.call import BAD_QUERY, Call
from kaon.placement.names import CLASSES, TRAITS
from kaon.placement.query import Group, Labels


def group(call: Call, suffix: str = "") -> Group:
    query = call.request.query
    amounts, tree = query.get(f"resources{suffix}"), query.get(f"in_tree{suffix}")
    in_tree = "'in_tree' parameter to be a format of uuid"
    return Group(
        _resources(amounts[-1]) if amounts else {},
        traits(query.get(f"required{suffix}", []), call.version),
        _aggregates(query.get(f"member_of{suffix}", []), call.version, f"member_of{suffix}"),
        _uuid(tree[-1].strip(), in_tree) if tree else None,
    )


def require_names(call: Call, groups: Collection[Group], *more_traits: str) -> None:
    classes = (name for each in groups for name in each.resources)
    CLASSES.require(call.tx, classes, "Invalid resource class in resources parameter")
    names = {*more_traits}.union(*(each.traits.names for each in groups))
    TRAITS.require(call.tx, names, 'Invalid trait(s) in "required" parameter')


def _resources(text: str) -> dict[str, int]:
    resources = {}
    for item in text.split(","):
        if item.count(":") != 1:
            raise BadRequest(
                "Badly formed resources parameter. Expected resources query string parameter in"
                " form: ?resources=VCPU:2,MEMORY_MB:1024."
                f" Got: {item if text.strip() else 'empty string'}."
            )
        name, amount = item.split(":")
        if not re.fullmatch(r"\s*[-+]?[0-9]{1,30}\s*", amount, re.ASCII):
            raise BadRequest(
                f"Requested resource {name} expected positive integer amount. Got: {amount}."
            )
        if int(amount) < 1:
            raise BadRequest(f"Requested resource {name} requires amount >= 1. Got: {amount}.")
        resources[name] = int(amount)
    return resources


def traits(given: Sequence[str], version: int) -> Labels:
    required: list[frozenset[str]] = []
    forbidden: set[str] = set()
    for text in given if version >= 39 else given[-1:]:
        if text.startswith("in:"):
            required.append(_any_trait(text, version))
            continue
        for name in map(str.strip, text.split(",")):
            if not name.lstrip("!") or (name.startswith("!") and version < 22):
                form = f"HW_CPU_X86_VMX,{'!' if version >= 22 else ''}CUSTOM_MAGIC"
                raise BadRequest(
                    f"{BAD_QUERY}: Expected 'required' parameter value of the form: {form}."
                    f" Got: {text}"
                )
            if name.startswith("!"):
                forbidden.add(name.lstrip("!"))
            else:
                required.append(frozenset([name]))
    return Labels(list(dict.fromkeys(required)), frozenset(forbidden))


def _any_trait(text: str, version: int) -> frozenset[str]:
    names = frozenset(map(str.strip, text.removeprefix("in:").split(",")))
    if version < 39:
        problem = "only supported since microversion 1.39"
    elif "" in names:
        problem = "does not support an empty trait"
    elif any(name.startswith("!") for name in names):
        problem = "does not support forbidden traits"
    else:
        return names
    raise BadRequest(
        f"{BAD_QUERY}: The format 'in:HW_CPU_X86_VMX,CUSTOM_MAGIC' {problem}. Got: {text}"
    )


def _aggregates(given: Sequence[str], version: int, key: str) -> Labels:
    if len(given) > 1 and version < 24:
        raise BadRequest(f"Multiple {key} parameters are not supported before microversion 1.24.")
    required: list[frozenset[str]] = []
    forbidden: set[str] = set()
    for text in given:
        listed = text.removeprefix("!")
        if "," in listed and not listed.startswith("in:"):
            raise BadRequest(
                "Multiple values for 'member_of' must be prefixed with the 'in:' or '!in:' keyword"
                f" using the valid microversion. Got: {text}"
            )
        expected = "'member_of' parameter to contain valid UUID(s)"
        ids = frozenset(_uuid(item, expected) for item in listed.removeprefix("in:").split(","))
        if listed == text:
            required.append(ids)
        elif version >= 32:
            forbidden |= ids
        else:
            raise BadRequest(
                f"Forbidden {key} parameters are not supported in the specified microversion."
            )
    return Labels(list(dict.fromkeys(required)), frozenset(forbidden))


def _uuid(text: str, expected: str) -> str:
    try:
        return uuids.canonical(text)
    except ValueError:
        raise BadRequest(f"{BAD_QUERY}: Expected {expected}. Got: {text}") from None
