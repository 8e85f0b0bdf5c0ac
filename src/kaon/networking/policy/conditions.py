"""A rule as a tree, whose leaves each ask one thing of the caller or of the object."""

import ast
import dataclasses
import logging
import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import lru_cache
from itertools import chain
from typing import TypeAlias, cast

from oslo_policy import policy as oslo

from kaon.rest import values
from kaon.rest.caller import Account

# It would log a traceback for a malformed rule, of which `parse` tells by itself.
logging.getLogger("oslo_policy").setLevel(logging.CRITICAL)

# The older names of what a token holds.
OLDER_NAMES = {
    "tenant_id": "project_id",
    "tenant_name": "project_name",
    "user": "user_id",
    "user_domain": "user_domain_id",
    "project_domain": "project_domain_id",
    "domain": "domain_id",
    "system": "system_scope",
}
CREDENTIALS = {
    *("user_id", "project_id", "roles", "service_roles", "domain_id", "system_scope"),
    *("is_admin", "has_global_access", "can_set_project_id"),
    *Account._fields,
}

_NOBODY = re.compile(r"(?<![^\s(])!(?![^\s)])")
_OF_TARGET = re.compile(r"%\(([^()]+)\)s")
_OWNER = re.compile(r"(?:(.+)[:_])?(?:project|tenant)_id")


@dataclass(frozen=True)
class Joined:
    needs_all: bool
    parts: tuple["Condition", ...]


@dataclass(frozen=True)
class Not:
    part: "Condition"


@dataclass(frozen=True)
class Reference:
    """`rule:admin_only`"""

    name: str


@dataclass(frozen=True)
class OfCaller:
    """`role:admin` or `user_id:1234`, which oslo.policy evaluates."""

    kind: str
    match: str
    check: oslo.Check = dataclasses.field(compare=False)

    def holds_for(self, credentials: dict[str, object]) -> bool:
        return self.check({}, credentials, cast(oslo.Enforcer, None))  # only `rule:` needs one


@dataclass(frozen=True)
class IsCallers:
    """`project_id:%(project_id)s`, or with a parent `project_id:%(network:project_id)s`"""

    parent: str | None = None


@dataclass(frozen=True)
class Has:
    """`field:networks:shared=True`, or as a pattern `field:port:device_owner=~^network:`"""

    field: str
    text: str
    is_pattern: bool = False


@dataclass(frozen=True)
class HasCallers:
    """`user_id:%(device_id)s`"""

    field: str
    credential: str


@dataclass(frozen=True)
class Unusable:
    """It is an error only in a rule that Kaon has the action for."""

    reason: str


Leaf: TypeAlias = Reference | OfCaller | IsCallers | Has | HasCallers | Unusable
Condition: TypeAlias = bool | Joined | Not | Leaf


@lru_cache(maxsize=1024)  # many rules have the same text
def parse(text: str) -> Condition:
    """ValueError if it is malformed."""
    # oslo.policy turns whatever it cannot read into `!`. With none written, one means just that.
    return _converted(oslo.RuleDefault("", _NOBODY.sub("not @", text)).check)


def joined(*parts: Condition, needs_all: bool) -> Condition:
    if any(part is (not needs_all) for part in parts):
        return not needs_all
    flat = (
        part.parts if isinstance(part, Joined) and part.needs_all is needs_all else [part]
        for part in parts
    )
    left = tuple(dict.fromkeys(part for part in chain(*flat) if part is not needs_all))
    return Joined(needs_all, left) if len(left) > 1 else left[0] if left else needs_all


def substituted(condition: Condition, change: Callable[[Leaf], Condition]) -> Condition:
    """With each leaf changed, and less what then decides nothing."""
    match condition:
        case bool():
            return condition
        case Joined(needs_all, parts):
            return joined(*(substituted(part, change) for part in parts), needs_all=needs_all)
        case Not(part):
            changed = substituted(part, change)
            return not changed if isinstance(changed, bool) else Not(changed)
    return change(condition)


def leaves(condition: Condition) -> Iterator[Leaf]:
    match condition:
        case bool():
            pass
        case Joined(_, parts):
            for part in parts:
                yield from leaves(part)
        case Not(part):
            yield from leaves(part)
        case _:
            yield condition


def _converted(check: object) -> Condition:
    if isinstance(check, oslo.AndCheck | oslo.OrCheck):
        return joined(*map(_converted, check.rules), needs_all=isinstance(check, oslo.AndCheck))
    if isinstance(check, oslo.NotCheck):
        part = _converted(check.rule)
        return not part if isinstance(part, bool) else Not(part)
    if isinstance(check, oslo.Check):
        return _leaf(check)
    if str(check) == "@":
        return True
    raise ValueError("it is not checks such as role:admin, joined by `and`, `or` and `not`")


def _leaf(check: oslo.Check) -> Leaf:
    kind, match, quoted = check.kind, check.match, values.quote(str(check))
    if not match:
        raise ValueError(f"nothing follows the colon of {quoted}")
    if kind == "rule":
        return Reference(match)
    if kind == "field":
        return _field(match)
    if kind in ("http", "https"):
        return Unusable(f"{kind}: would call another server from inside a transaction")
    credential, literal = OLDER_NAMES.get(kind, kind), _literal(kind)
    if kind != "role" and credential not in CREDENTIALS and literal is None:
        return Unusable(f"{quoted} asks for something that Kaon does not know of a token")
    if kind == "service_roles" and match != "service":
        return Unusable(f"{quoted}: of a service token, Kaon knows only service_roles:service")
    if "%" not in match:
        return OfCaller(kind, match, check)
    named = _OF_TARGET.fullmatch(match)
    if not named or kind in ("role", "roles", "None"):
        return Unusable(f"Kaon cannot compare {quoted}")
    if credential == "project_id" and (owner := _OWNER.fullmatch(named[1])):
        return IsCallers(owner[1])
    if re.match(r"(network|security_group|ext_parent):", named[1]):
        return Unusable(f"{quoted}: of an object's parent, a rule can ask only for project_id")
    return HasCallers(named[1], credential) if literal is None else Has(named[1], literal)


def _field(match: str) -> Has:
    """As in Neutron, the resource that it names plays no part."""
    if not (found := re.fullmatch(r"[^:]+:([^=]+)=(~?)(.*)", match)):
        raise ValueError(f"{values.quote('field:' + match)} is not field:RESOURCE:FIELD=VALUE")
    field, is_pattern, text = found[1], bool(found[2]), found[3]
    if is_pattern:
        try:
            re.compile(text)
        except (re.error, OverflowError) as error:
            raise ValueError(f"{values.quote(text)} is no regular expression: {error}") from None
    return Has(field, text, is_pattern)


def _literal(kind: str) -> str | None:
    try:
        return str(ast.literal_eval(kind))
    except (ValueError, SyntaxError, TypeError):
        return None
