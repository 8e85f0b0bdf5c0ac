"""Users and their passwords."""

from collections.abc import Mapping
from functools import partial
from typing import Annotated, Any, ClassVar

from msgspec import Meta, Struct

from kaon.errors import BadRequest, Unauthorized
from kaon.identity import domains, passwords, tables, wire
from kaon.identity.resource import Resource
from kaon.identity.throttle import Throttle
from kaon.identity.wire import Description, Id, Name, Password, View
from kaon.rest.http import Reply, Request, Route
from kaon.rest.policy import ADMIN, PUBLIC, Rule
from kaon.store.database import Database
from kaon.store.transaction import Row, Transaction

THAT_USER = Rule("that user", lambda caller, user: caller.user_id == user["id"])

_REFUSED = "The user or the password is wrong, or the user is disabled."


class UserFields(Struct):
    name: Name
    enabled: bool = True
    default_project_id: Id | None = None
    password: Password | None = None
    description: Description | None = None
    email: Annotated[str, Meta(max_length=255)] | None = None


class PasswordChange(Struct):
    original_password: Password
    password: Annotated[str, Meta(min_length=1, max_length=4096)]


class Users(Resource):
    noun = "user"
    table = tables.users
    fields = UserFields
    fixed: ClassVar[Mapping[str, Any]] = {
        "domain_id": domains.ID,
        "password_expires_at": None,
        "options": {},
    }
    filters = ("name", "enabled", "domain_id")
    show_policy = ADMIN | THAT_USER

    def prepare(self, changes: Row) -> Row:
        extra = changes["extra"]
        # Extra attributes are stored and shown as they came, which no password may be.
        for key in extra:
            if key != "password" and "password" in key.lower():
                raise BadRequest(f"Invalid user: there is no attribute `{key}`.")
        if "password" in extra:
            password = extra.pop("password")
            changes["password_hash"] = passwords.digest(password) if password else None
        return changes

    def before_save(self, tx: Transaction, row: Row, old: Row | None) -> None:
        if old is None or not row["enabled"] or row["password_hash"] != old["password_hash"]:
            row["stamp"] = tables.new_stamp()

    def render(self, row: Row, origin: str) -> View:
        view = super().render(row, origin)
        if view["default_project_id"] is None:
            del view["default_project_id"]
        return view


USERS = Users()


def password_route(database: Database, throttle: Throttle) -> Route:
    # As in Keystone, the old password is the proof, and no token is needed.
    change = partial(_change_password, database, throttle)
    return Route("POST", "/v3/users/{user_id}/password", change, PUBLIC)


def check_password(
    throttle: Throttle, request: Request, named: str, user: Row | None, password: str
) -> Row:
    """The user, if they may log in. Every refusal reads the same and takes as long."""
    who = user["id"] if user else named.casefold()[:255]
    stored = user["password_hash"] if user and user["enabled"] else None
    correct = throttle.matches(request, who, password, stored)
    if not (correct and user):
        raise Unauthorized(_REFUSED)
    return user


def _change_password(database: Database, throttle: Throttle, request: Request) -> Reply:
    change = wire.convert(wire.unwrap(request, "user"), PasswordChange, "user")
    user_id = request.path["user_id"]
    found = database.read(lambda tx: tx.get(tables.users, id=user_id))
    user = check_password(throttle, request, user_id, found, change.original_password)
    changes = {"password_hash": passwords.digest(change.password), "stamp": tables.new_stamp()}
    # The stamp guards against an admin who reset or disabled the account during the hashing.
    unchanged = {"id": user["id"], "stamp": user["stamp"]}
    if not database.write(lambda tx: tx.update(tables.users, changes, **unchanged)):
        raise Unauthorized(_REFUSED)
    return Reply(status=204)
