"""Roles. Kaon's policy knows the built-in ones; others are there for other services to read."""

from collections.abc import Iterable, Mapping
from typing import Any, ClassVar

from msgspec import Struct

from kaon.errors import Forbidden
from kaon.identity import tables
from kaon.identity.resource import Resource
from kaon.identity.wire import Description, Name, View
from kaon.store.transaction import Row, Transaction

# Each built-in role, and all the roles that it implies.
BUILT_IN = {
    "admin": ("manager", "member", "reader"),
    "manager": ("member", "reader"),
    "member": ("reader",),
    "reader": (),
    "service": (),
}


def with_implied(names: Iterable[str]) -> frozenset[str]:
    return frozenset(role for name in names for role in (name, *BUILT_IN.get(name, ())))


def withdraw(tx: Transaction, user_id: str, project_id: str, role_id: str) -> None:
    """Remove an assignment, and end the user's tokens for that project."""
    tx.delete(tables.assignments, user_id=user_id, project_id=project_id, role_id=role_id)
    renewed = {"stamp": tables.new_stamp()}
    tx.update(tables.assignments, renewed, user_id=user_id, project_id=project_id)


class RoleFields(Struct):
    name: Name
    description: Description | None = None


class Roles(Resource):
    noun = "role"
    table = tables.roles
    fields = RoleFields
    fixed: ClassVar[Mapping[str, Any]] = {"domain_id": None, "options": {}}
    filters = ("name", "domain_id")

    def before_save(self, tx: Transaction, row: Row, old: Row | None) -> None:
        if old:
            _protect(old)

    def before_delete(self, tx: Transaction, row: Row) -> None:
        _protect(row)
        for held in tx.find(tables.assignments, role_id=row["id"]):
            withdraw(tx, held["user_id"], held["project_id"], row["id"])

    def render(self, row: Row, origin: str) -> View:
        options = {"immutable": True} if row["name"] in BUILT_IN else {}
        return {**super().render(row, origin), "options": options}


ROLES = Roles()


def _protect(role: Row) -> None:
    if role["name"] in BUILT_IN:
        raise Forbidden(f"The role {role['name']} is built in, and cannot be changed or deleted.")
