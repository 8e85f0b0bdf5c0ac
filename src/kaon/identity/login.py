"""Turns a login request, with a password or a token, into the claims of a new token."""

import time
from collections.abc import Callable
from functools import partial
from typing import Annotated, Any, Literal

from msgspec import Meta, Struct
from msgspec.structs import replace

from kaon.errors import BadRequest, Unauthorized
from kaon.identity import domains, records, tables, tokens, wire
from kaon.identity.tables import ASSIGNMENTS, PROJECTS, USERS, Project
from kaon.identity.throttle import Throttle
from kaon.identity.tokens import Claims, Signer
from kaon.identity.users import check_password
from kaon.identity.wire import Password
from kaon.rest.http import Request
from kaon.store.database import Database
from kaon.store.tables import Table
from kaon.store.transaction import Transaction

Text = Annotated[str, Meta(max_length=255)]
Check = Callable[[str, tables.User | None, str], tables.User]


class Named(Struct, kw_only=True):
    id: Text | None = None
    name: Text | None = None


class Reference(Named, kw_only=True):
    domain: Named | None = None


class User(Reference, kw_only=True):
    password: Password


class PasswordProof(Struct):
    user: User


class TokenProof(Struct):
    id: str


class Identity(Struct):
    methods: Annotated[list[Text], Meta(min_length=1, max_length=8)]
    password: PasswordProof | None = None
    token: TokenProof | None = None


class Scope(Struct):
    project: Reference | None = None
    domain: dict[str, Any] | None = None
    system: dict[str, Any] | None = None


class Auth(Struct):
    identity: Identity
    scope: Scope | Literal["unscoped"] | None = None


def log_in(database: Database, signer: Signer, throttle: Throttle, request: Request) -> Claims:
    auth = wire.convert(wire.unwrap(request, "auth"), Auth, "auth")
    claims = _identify(database, signer, partial(check_password, throttle, request), auth.identity)
    if auth.scope == "unscoped":
        return claims
    scope = auth.scope
    return database.read(lambda tx: _scoped(tx, claims, scope))


def _identify(database: Database, signer: Signer, check: Check, identity: Identity) -> Claims:
    methods = set(identity.methods)
    if methods not in ({"password"}, {"token"}):
        named = " with ".join(sorted(methods))
        raise Unauthorized(f"Kaon logs users in by password or by token, not by {named}.")
    if "password" in methods and identity.password:
        return _by_password(database, check, identity.password.user)
    if "token" in methods and identity.token:
        return _by_token(database, signer.verify(identity.token.id))
    raise BadRequest(f"Invalid auth: `identity.{methods.pop()}` is missing.")


def _by_password(database: Database, check: Check, given: User) -> Claims:
    found = database.read(lambda tx: _find(tx, USERS, given))
    user = check(given.id or given.name or "", found, given.password)
    return tokens.new_claims(user, "password")


def _by_token(database: Database, parent: Claims) -> Claims:
    """The new token expires with the old one, or a stolen token could be renewed for ever."""
    database.read(lambda tx: tokens.caller_of(tx, parent))
    return replace(
        parent,
        issued_at=int(time.time()),
        methods=tuple(dict.fromkeys(("token", *parent.methods))),
        audit_ids=(tokens.new_audit_id(), parent.audit_ids[-1]),
        project_id=None,
        assignment_stamp=None,
    )


def _scoped(tx: Transaction, claims: Claims, scope: Scope | None) -> Claims:
    if scope is None:
        # As in Keystone, a default project that the user cannot enter leaves the token unscoped.
        user = USERS.get(tx, id=claims.user_id)
        default = PROJECTS.get(tx, id=user.default_project_id) if user else None
        return _enter(tx, claims, default) or claims
    if scope.domain is not None or scope.system is not None:
        raise Unauthorized("Kaon has no domain or system scope. Scope the token to a project.")
    if scope.project is None:
        raise BadRequest("Invalid auth: `scope.project` is missing.")
    scoped = _enter(tx, claims, _find(tx, PROJECTS, scope.project))
    if scoped is None:
        wanted = scope.project.id or scope.project.name
        raise Unauthorized(f"The user holds no role on an enabled project {wanted}.")
    return scoped


def _enter(tx: Transaction, claims: Claims, project: Project | None) -> Claims | None:
    if not project or not project.enabled:
        return None
    held = ASSIGNMENTS.get(tx, user_id=claims.user_id, project_id=project.id)
    if held is None:
        return None
    return replace(claims, project_id=project.id, assignment_stamp=held.stamp)


def _find(tx: Transaction, table: Table[records.N], given: Reference) -> records.N | None:
    if given.id:
        return table.get(tx, id=given.id)
    domain = given.domain
    if not (given.name and domain and (domain.id or domain.name)):
        noun = wire.noun(table.record)
        raise BadRequest(f"Invalid auth: give the {noun}'s `id`, or `name` and `domain`.")
    if domain.id != domains.ID and (domain.id or str(domain.name).title() != domains.NAME):
        raise Unauthorized(f"Could not find domain: {domain.id or domain.name}. {domains.ONLY_ONE}")
    return records.named(tx, table, given.name)
