"""The routes that issue, validate and revoke tokens."""

from collections.abc import Iterator
from contextlib import contextmanager
from datetime import UTC, datetime
from functools import partial

from kaon.errors import Forbidden, NotFound, Unauthorized
from kaon.identity import domains, records, tokens, wire
from kaon.identity.catalog import catalog
from kaon.identity.login import log_in
from kaon.identity.tables import PROJECTS, ROLES, USERS, Named
from kaon.identity.throttle import Throttle
from kaon.identity.tokens import Claims, Signer
from kaon.identity.users import THAT_USER
from kaon.rest.http import Reply, Request, Route
from kaon.rest.policy import ADMIN, ANYONE, PUBLIC, SERVICE, Target
from kaon.store.database import Database
from kaon.store.transaction import Transaction
from kaon.turns import READS

SUBJECT = "X-Subject-Token"

_MAY_VALIDATE = ADMIN | SERVICE | THAT_USER
_MAY_REVOKE = ADMIN | THAT_USER


def routes(database: Database, throttle: Throttle) -> list[Route]:
    signer = Signer(database)
    issue = partial(_issue, database, signer, throttle)
    return [
        Route("POST", "/v3/auth/tokens", issue, PUBLIC, READS),
        Route("GET", "/v3/auth/tokens", partial(_validate, database, signer), ANYONE),
        Route("DELETE", "/v3/auth/tokens", partial(_revoke, database, signer), ANYONE),
        Route("GET", "/v3/auth/catalog", partial(_show_catalog, database), ANYONE),
    ]


def _issue(database: Database, signer: Signer, throttle: Throttle, request: Request) -> Reply:
    claims = log_in(database, signer, throttle, request)
    view = database.read(lambda tx: _render(tx, request, claims))
    return Reply({"token": view}, 201, {SUBJECT: signer.sign(claims)})


def _validate(database: Database, signer: Signer, request: Request) -> Reply:
    grace = tokens.GRACE_SECONDS if wire.flag(request, "allow_expired") else 0
    with _subject(request) as token:
        claims = signer.verify(token, grace)
        _MAY_VALIDATE.enforce(request.caller, Target(value=claims.user_id), "Validating this token")
        view = database.read(lambda tx: _render(tx, request, claims))
    return Reply({"token": view}, headers={SUBJECT: token})


def _revoke(database: Database, signer: Signer, request: Request) -> Reply:
    with _subject(request) as token:
        claims = signer.verify(token)
        _MAY_REVOKE.enforce(request.caller, Target(value=claims.user_id), "Revoking this token")
        database.write(lambda tx: tokens.revoke(tx, claims))
    return wire.NO_CONTENT


def _show_catalog(database: Database, request: Request) -> Reply:
    user_id, project_id = request.caller.user_id, request.caller.project_id
    if project_id is None:
        raise Forbidden("An unscoped token has no catalog. Scope the token to a project.")
    entries = database.read(lambda tx: catalog(tx, request.origin, user_id, project_id))
    return wire.listing(request, "catalog", entries)


@contextmanager
def _subject(request: Request) -> Iterator[str]:
    """The token that is asked about. A bad one is a 404: a 401 would blame the caller's own."""
    token = request.header(SUBJECT)
    if not token:
        raise NotFound(f"Name the token in the {SUBJECT} header.")
    try:
        yield token
    except Unauthorized as error:
        raise NotFound(str(error)) from None


def _render(tx: Transaction, request: Request, claims: Claims) -> wire.View:
    caller = tokens.caller_of(tx, claims)
    user = records.require(tx, USERS, claims.user_id)
    view: wire.View = {
        "methods": claims.methods,
        "user": {**_reference(user), "password_expires_at": None},
        "audit_ids": claims.audit_ids,
        "issued_at": _timestamp(claims.issued_at),
        "expires_at": _timestamp(claims.expires_at),
    }
    if claims.project_id is None:
        return view
    roles = ROLES.find_among(tx, "name", caller.roles)
    view["project"] = _reference(records.require(tx, PROJECTS, claims.project_id))
    view["is_domain"] = False
    view["roles"] = [{"id": role.id, "name": role.name} for role in roles]
    if "nocatalog" not in request.query:
        view["catalog"] = catalog(tx, request.origin, claims.user_id, claims.project_id)
    return view


def _reference(party: Named) -> wire.View:
    return {"id": party.id, "name": party.name, "domain": domains.REFERENCE}


def _timestamp(seconds: int) -> str:
    return datetime.fromtimestamp(seconds, UTC).strftime("%Y-%m-%dT%H:%M:%S.%fZ")
