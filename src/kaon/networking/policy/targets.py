"""What a condition asks of an object: whether Kaon can tell, and how, in Python and in SQL."""

import re
from functools import lru_cache
from typing import Any

from sqlalchemy import Boolean, ColumnElement, String, and_, cast, false, func, or_, select, true

from kaon.networking.crud import attributes
from kaon.networking.crud.resource import Resource
from kaon.networking.model.objects import Clause, is_callers
from kaon.networking.policy.conditions import (
    Condition,
    Has,
    HasCallers,
    IsCallers,
    Joined,
    Leaf,
    Not,
    Unusable,
)
from kaon.rest import values
from kaon.rest.policy import Target

# The two databases share no regular expressions, but both can compare a prefix.
_PREFIX = re.compile(r"\^?([\w:/ -]*)(?:\.\*)?")


def bound(leaf: Leaf, resource: Resource, *, in_sql: bool) -> Condition:
    """For a rule that judges that resource's objects. ValueError if it cannot be applied."""
    table = resource.table
    match leaf:
        case Unusable(reason):
            raise ValueError(reason)
        case IsCallers(None) if "project_id" not in table.c:
            return IsCallers(table.parent.noun) if table.parent else False
        case IsCallers(str(parent)):
            if not table.parent or parent not in (table.parent.noun, "ext_parent"):
                raise ValueError(f"it asks for the {parent} of a {resource.name}, which has none")
        case Has(field) | HasCallers(field):
            if not attributes.has(resource, field):  # as in Neutron, and nobody can have set it
                return False
            if in_sql and attributes.in_sql(resource, field) is None:
                raise ValueError(f"lists cannot be narrowed by {field}")
            if in_sql and isinstance(leaf, Has) and leaf.is_pattern and _prefix(leaf) is None:
                raise ValueError("a rule for reading takes only a pattern such as ~^prefix")
    return leaf


def bound_to_route(leaf: Leaf, *, names_an_object: bool) -> Condition:
    """For a route that is judged before any object is known, by the caller's own project."""
    match leaf:
        case Unusable(reason):
            raise ValueError(reason)
        case IsCallers(None) if not names_an_object:
            return True
        case IsCallers() | Has() | HasCallers():
            raise ValueError("it asks about an object, and this rule can ask only about the token")
    return leaf


def holds(condition: Condition, project_id: str | None, target: Target) -> bool:
    """Of a condition that asks nothing more of the caller than its project."""
    match condition:
        case Joined(needs_all, parts):
            return (all if needs_all else any)(holds(part, project_id, target) for part in parts)
        case Not(part):
            return not holds(part, project_id, target)
        case IsCallers(None):
            return target.project_id == project_id
        case IsCallers():
            return target.parent is not None and target.parent.project_id == project_id
        case Has(field):
            return target.attribute is not None and _fits(target.attribute(field), condition)
    assert isinstance(condition, bool)
    return condition


@lru_cache(maxsize=4096)
def as_sql(condition: Condition, resource: Resource) -> Clause:
    """The same test, in a query that takes `caller_project`."""
    table = resource.table
    match condition:
        case Joined(needs_all, parts):
            clauses = (as_sql(part, resource) for part in parts)
            return and_(*clauses) if needs_all else or_(*clauses)
        case Not(part):
            return ~func.coalesce(as_sql(part, resource), false())
        case IsCallers(None):
            return is_callers(table.sql)
        case IsCallers():
            assert table.parent is not None
            own = select(table.parent.c.id).where(is_callers(table.parent.sql)).correlate(None)
            return table.c[table.parent_field].in_(own)
        case Has(field):
            value = attributes.in_sql(resource, field)
            assert value is not None
            return _fits_in_sql(value, condition)
    assert isinstance(condition, bool)
    return true() if condition else false()


def _fits(value: object, wanted: Has) -> bool:
    if value is None:
        return False
    if wanted.is_pattern:
        return bool(re.match(wanted.text, str(value)))
    if isinstance(value, bool):
        return value is _truth(wanted.text)
    return str(value) == wanted.text


def _fits_in_sql(value: ColumnElement[Any], wanted: Has) -> Clause:
    if isinstance(value.type, Boolean):
        return or_(false(), *(value == each for each in (True, False) if _fits(each, wanted)))
    if wanted.is_pattern and (prefix := _prefix(wanted)) is not None:
        return func.substr(cast(value, String), 1, len(prefix), type_=String) == prefix
    return cast(value, String) == wanted.text


def _prefix(wanted: Has) -> str | None:
    found = _PREFIX.fullmatch(wanted.text)
    return found[1] if found else None


def _truth(text: str) -> bool | None:
    try:
        return values.boolean(text)
    except ValueError:
        return None
