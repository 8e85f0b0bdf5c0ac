"""Signs tokens, and decides on every request whether one still stands.

A token is a JWT. Issuing one writes nothing, and the key is in the database, so every server
accepts it. It carries two *stamps*: its user's and, if it has a project, that of one of the user's
role assignments there. It stands while both are still in the database. Whatever must end tokens
replaces a stamp with a new random one, so the end is immediate and nothing revives them:

    the user's stamp            a new password; the user is disabled
    the assignments' stamps     one of the user's roles there is removed; the project is disabled

Only the signature check is cached. Roles are read with the stamps, in the same single query.
"""

import secrets
import time
from dataclasses import replace
from functools import cached_property, lru_cache

import jwt
import msgspec
from msgspec import Struct, field
from sqlalchemy import bindparam, delete, exists, select

from kaon.errors import Unauthorized, Unavailable
from kaon.identity.domains import ID as DOMAIN_ID
from kaon.identity.roles import with_implied
from kaon.identity.tables import (
    ASSIGNMENTS,
    PROJECTS,
    REVOKED_TOKENS,
    ROLES,
    USERS,
    RevokedToken,
    User,
)
from kaon.rest.caller import Account, Authenticator, Caller
from kaon.store import facts
from kaon.store.database import Database
from kaon.store.transaction import Transaction

KEY_FACT = "identity.token_key"
LIFETIME_SECONDS = 3600
# How long after its expiry `?allow_expired` still accepts a token; Keystone's default.
GRACE_SECONDS = 2 * 24 * 3600

_ALGORITHM = "HS256"

_STANDING = (
    select(ASSIGNMENTS.c.stamp, ROLES.c.name)
    .select_from(USERS.sql)
    .outerjoin(
        ASSIGNMENTS.sql,
        (ASSIGNMENTS.c.user_id == USERS.c.id) & (ASSIGNMENTS.c.project_id == bindparam("project")),
    )
    .outerjoin(ROLES.sql, ROLES.c.id == ASSIGNMENTS.c.role_id)
    .where(
        USERS.c.id == bindparam("user"),
        USERS.c.stamp == bindparam("stamp"),
        ~exists().where(REVOKED_TOKENS.c.audit_id == bindparam("audit")),
    )
)
_FORGET = delete(REVOKED_TOKENS.sql).where(REVOKED_TOKENS.c.expires_at < bindparam("before"))


class Claims(Struct, frozen=True, omit_defaults=True):
    user_id: str = field(name="sub")
    issued_at: int = field(name="iat")
    expires_at: int = field(name="exp")
    user_stamp: str = field(name="us")
    methods: tuple[str, ...] = field(name="amr")
    # The token's own, then that of the first token in a chain of exchanges.
    audit_ids: tuple[str, ...] = field(name="ids")
    project_id: str | None = field(name="prj", default=None)
    assignment_stamp: str | None = field(name="as", default=None)


class Signer:
    """Reads the key on first use, so it may be built before the database is ready."""

    def __init__(self, database: Database) -> None:
        self._database = database
        self._decode_once = lru_cache(maxsize=4096)(self._decode)

    def sign(self, claims: Claims) -> str:
        return jwt.encode(msgspec.to_builtins(claims), self._key, _ALGORITHM)

    def verify(self, token: str, grace_seconds: int = 0) -> Claims:
        """The claims of a genuine token that has not expired. `caller_of` has the last word."""
        claims = self._decode_once(token)
        if time.time() >= claims.expires_at + grace_seconds:
            raise Unauthorized("The token has expired. Log in again.")
        return claims

    @cached_property
    def _key(self) -> str:
        key = self._database.read(lambda tx: facts.read(tx, KEY_FACT))
        if key is None:
            raise Unavailable("The database has no token key yet. Try again.")
        return key

    def _decode(self, token: str) -> Claims:
        try:
            # The result is cached, so it must not depend on the time.
            payload = jwt.decode(
                token, self._key, [_ALGORITHM], options={"verify_exp": False, "verify_iat": False}
            )
            return msgspec.convert(payload, Claims)
        except (jwt.InvalidTokenError, msgspec.ValidationError):
            raise Unauthorized("The token is not one of this cloud's. Log in again.") from None


def new_key() -> str:
    return secrets.token_hex(32)


def new_audit_id() -> str:
    return secrets.token_urlsafe(16)


def new_claims(user: User, method: str) -> Claims:
    """Unscoped. If the user's password has changed since it was read, the token is dead."""
    now = int(time.time())
    return Claims(user.id, now, now + LIFETIME_SECONDS, user.stamp, (method,), (new_audit_id(),))


def caller_of(tx: Transaction, claims: Claims) -> Caller:
    """Whom the token speaks for now; Unauthorized if it has been ended."""
    held = tx.tuples(
        _STANDING,
        user=claims.user_id,
        stamp=claims.user_stamp,
        project=claims.project_id,
        audit=claims.audit_ids[0],
    )
    # An unscoped token has no assignment's stamp, and the outer join gives it one row of NULLs.
    if not any(stamp == claims.assignment_stamp for stamp, _ in held):
        raise Unauthorized("The token has been revoked. Log in again.")
    return Caller(claims.user_id, claims.project_id, with_implied(name for _, name in held if name))


def account_of(tx: Transaction, caller: Caller) -> Account:
    user, project = USERS.get(tx, id=caller.user_id), PROJECTS.get(tx, id=caller.project_id or "")
    return Account(user.name if user else "", DOMAIN_ID, project.name if project else "", DOMAIN_ID)


def revoke(tx: Transaction, claims: Claims) -> None:
    caller_of(tx, claims)  # refuses a token that has ended already
    tx.run(_FORGET, before=int(time.time()) - GRACE_SECONDS)
    revoked = RevokedToken(audit_id=claims.audit_ids[0], expires_at=claims.expires_at)
    REVOKED_TOKENS.insert(tx, [revoked])


def authenticator(database: Database) -> Authenticator:
    signer = Signer(database)

    def check(token: str, grace_seconds: int = 0) -> Caller:
        claims = signer.verify(token, grace_seconds)
        return database.glance(lambda tx: caller_of(tx, claims))

    def authenticate(token: str, service_token: str) -> Caller:
        if not token:
            raise Unauthorized("The request you have made requires authentication.")
        if service_token and "service" in check(service_token).roles:
            return replace(check(token, GRACE_SECONDS), via_service=True)
        return check(token)

    return authenticate
