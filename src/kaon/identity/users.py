"""Users and their passwords."""

from typing import Annotated, TypedDict

from msgspec import Meta, Struct

from kaon.errors import BadRequest, Unauthorized
from kaon.identity import domains, passwords, records, wire
from kaon.identity.filters import filtered_page
from kaon.identity.tables import USERS, User, new_stamp
from kaon.identity.throttle import Throttle
from kaon.rest.http import Reply, Request
from kaon.rest.policy import ADMIN, Rule, Target
from kaon.store.database import Database
from kaon.store.tables import replace
from kaon.store.transaction import Transaction

THAT_USER = Rule("that user", lambda caller, user: caller.user_id == user.value)

_FIXED: wire.View = {"domain_id": domains.ID, "password_expires_at": None, "options": {}}
_REFUSED = "The user or the password is wrong, or the user is disabled."


class _Writable(TypedDict, total=False):
    name: wire.Name
    enabled: bool
    default_project_id: wire.Id | None
    password: wire.Password | None
    description: wire.Description | None
    email: Annotated[str, Meta(max_length=255)] | None


class _PasswordChange(Struct):
    original_password: wire.Password
    password: Annotated[str, Meta(min_length=1, max_length=4096)]


def index(tx: Transaction, request: Request) -> Reply:
    views = [_render(user, request.origin) for user in records.listed(tx, USERS, request)]
    return filtered_page(request, "users", views, ("name", "enabled", "domain_id"))


def show(tx: Transaction, request: Request) -> Reply:
    user_id = request.path["user_id"]  # a refusal must not tell whether it exists
    (ADMIN | THAT_USER).enforce(request.caller, Target(value=user_id), "Showing this user")
    return wire.one(request, records.in_path(tx, USERS, request), _render)


def save(database: Database, request: Request) -> Reply:
    changes = records.parse(request, USERS, _Writable, _FIXED)
    if "password" in changes.extra:
        password = changes.extra.pop("password")
        changes.columns["password_hash"] = passwords.digest(password) if password else None
    # Extra attributes are stored and shown as they came, which no password may be.
    for key in changes.extra:
        if "password" in key.lower():
            raise BadRequest(f"Invalid user: there is no attribute `{key}`.")

    def work(tx: Transaction) -> User:
        old, user = records.apply(tx, USERS, request, changes)
        if old and (not user.enabled or user.password_hash != old.password_hash):
            user = replace(user, stamp=new_stamp())
        return records.save_named(tx, USERS, user, old)

    return wire.one(request, database.write(work), _render)


def delete(tx: Transaction, request: Request) -> Reply:
    USERS.delete(tx, id=records.in_path(tx, USERS, request, lock=True).id)
    return wire.NO_CONTENT


def _render(user: User, origin: str) -> wire.View:
    default = {"default_project_id": user.default_project_id} if user.default_project_id else {}
    return wire.view(user, origin, "name", "enabled") | default | _FIXED


def check_password(
    throttle: Throttle, request: Request, named: str, user: User | None, password: str
) -> User:
    """The user, if they may log in. Every refusal reads the same and takes as long."""
    who = user.id if user else named.casefold()[:255]
    stored = user.password_hash if user and user.enabled else None
    correct = throttle.matches(request, who, password, stored)
    if not (correct and user):
        raise Unauthorized(_REFUSED)
    return user


def change_password(database: Database, throttle: Throttle, request: Request) -> Reply:
    """As in Keystone, the old password is the proof, and no token is needed."""
    change = wire.convert(wire.unwrap(request, "user"), _PasswordChange, "user")
    user_id = request.path["user_id"]
    found = database.read(lambda tx: USERS.get(tx, id=user_id))
    user = check_password(throttle, request, user_id, found, change.original_password)
    changes = {"password_hash": passwords.digest(change.password), "stamp": new_stamp()}
    # The stamp guards against an admin who reset or disabled the account during the hashing.
    if not database.write(lambda tx: tx.update(USERS.sql, changes, id=user.id, stamp=user.stamp)):
        raise Unauthorized(_REFUSED)
    return wire.NO_CONTENT
