"""Roles. Kaon's policy knows the built-in ones; others are there for other services to read."""

from collections.abc import Iterable
from typing import TypedDict

from kaon.errors import Forbidden
from kaon.identity import records, wire
from kaon.identity.filters import filtered_page
from kaon.identity.tables import ASSIGNMENTS, ROLES, Assignment, Role, new_stamp
from kaon.rest.http import Reply, Request
from kaon.store.transaction import Transaction

# Each built-in role, and all the roles that it implies.
BUILT_IN = {
    "admin": ("manager", "member", "reader"),
    "manager": ("member", "reader"),
    "member": ("reader",),
    "reader": (),
    "service": (),
}


class _Writable(TypedDict, total=False):
    name: wire.Name
    description: wire.Description | None


def with_implied(names: Iterable[str]) -> frozenset[str]:
    return frozenset(role for name in names for role in (name, *BUILT_IN.get(name, ())))


def withdraw(tx: Transaction, held: Assignment) -> None:
    """Remove an assignment, and end the user's tokens for that project."""
    holder = {"user_id": held.user_id, "project_id": held.project_id}
    ASSIGNMENTS.delete(tx, **holder, role_id=held.role_id)
    tx.update(ASSIGNMENTS.sql, {"stamp": new_stamp()}, **holder)


def index(tx: Transaction, request: Request) -> Reply:
    return page(request, records.listed(tx, ROLES, request))


def show(tx: Transaction, request: Request) -> Reply:
    return wire.one(request, records.in_path(tx, ROLES, request), _render)


def save(tx: Transaction, request: Request) -> Reply:
    changes = records.parse(request, ROLES, _Writable, {"domain_id": None, "options": {}})
    old, role = records.apply(tx, ROLES, request, changes)
    if old:
        _protect(old)
    return wire.one(request, records.save_named(tx, ROLES, role, old), _render)


def delete(tx: Transaction, request: Request) -> Reply:
    role = records.in_path(tx, ROLES, request, lock=True)
    _protect(role)
    for held in ASSIGNMENTS.find(tx, role_id=role.id):
        withdraw(tx, held)
    ROLES.delete(tx, id=role.id)
    return wire.NO_CONTENT


def page(request: Request, roles: Iterable[Role]) -> Reply:
    views = [_render(role, request.origin) for role in roles]
    return filtered_page(request, "roles", views, ("name", "domain_id"))


def _render(role: Role, origin: str) -> wire.View:
    options = {"immutable": True} if role.name in BUILT_IN else {}
    return wire.view(role, origin, "name", "description") | {"domain_id": None, "options": options}


def _protect(role: Role) -> None:
    if role.name in BUILT_IN:
        raise Forbidden(f"The role {role.name} is built in, and cannot be changed or deleted.")
