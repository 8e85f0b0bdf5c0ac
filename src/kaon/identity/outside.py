"""Validates tokens against the Keystone of `[keystone_authtoken]`.

Only Keystone's own word that a token is unknown is a 401. Any other trouble is a 503, since a 401
would send every client to log in again at a Keystone that is struggling already.
"""

import re
import threading
import time
from collections import OrderedDict
from collections.abc import Mapping
from dataclasses import replace
from datetime import datetime
from functools import partial
from hashlib import sha256
from http import HTTPStatus
from typing import Any, NamedTuple

import msgspec
from msgspec import Struct, field

from kaon import turns
from kaon.errors import Unauthorized, Unavailable
from kaon.identity.access_rules import AccessRule, allow
from kaon.identity.roles import with_implied
from kaon.remote.peer import Peer
from kaon.rest.caller import Account, Caller

CACHED_TOKENS = 10_000

# So that tokens in the cache do not wait behind those that are not.
_CALLS = turns.Lane("calls to Keystone", 16, 4)
_TOKEN = re.compile(r"[!-~]{1,4096}")


class _Reference(Struct):
    id: str
    name: str = ""


class _InDomain(_Reference):
    domain: _Reference = field(default_factory=lambda: _Reference(""))


class _Credential(Struct):
    access_rules: tuple[AccessRule, ...] | None = None


class _Token(Struct):
    user: _InDomain
    expires_at: datetime
    project: _InDomain | None = None
    # Keystone leaves it out unless it has an admin project.
    is_admin_project: bool = True
    roles: tuple[_Reference, ...] = ()
    application_credential: _Credential | None = None


class _Validated(NamedTuple):
    caller: Caller
    is_service: bool
    expires_at: float
    stale_at: float


class Keystone:
    """An `Authenticator`. Each worker has its own cache, keyed by the tokens' hashes."""

    def __init__(self, options: Mapping[str, Any]) -> None:
        self._peer = Peer("keystone_authtoken", options)
        self._login_url = login_url(options)
        self._cache_seconds = options.get("token_cache_time", 300)
        self._service_roles = set(options.get("service_token_roles", ["service"]))
        self._service_type = options.get("service_type")
        self._cache: OrderedDict[bytes, _Validated] = OrderedDict()
        self._lock = threading.Lock()

    def __call__(self, token: str, service_token: str) -> Caller:
        if not token:
            raise self._refusal("The request you have made requires authentication.")
        if not (service_token and self._check(service_token).is_service):
            return self._check(token).caller
        return replace(self._check(token, allow_expired=True).caller, via_service=True)

    def _check(self, token: str, *, allow_expired: bool = False) -> _Validated:
        key = sha256(token.encode()).digest()
        if (known := self._cached(key)) is None:
            with turns.switch(_CALLS):  # by when another request may have asked
                known = self._cached(key) or self._remember(
                    key, self._validate(token, allow_expired)
                )
        if time.time() >= known.expires_at and not allow_expired:
            raise self._refusal("The token has expired. Log in again.")
        return known

    def _cached(self, key: bytes) -> _Validated | None:
        known = self._cache.get(key)
        return known if known and time.monotonic() < known.stale_at else None

    def _remember(self, key: bytes, known: _Validated) -> _Validated:
        with self._lock:
            self._cache[key] = known
            self._cache.move_to_end(key)
            if len(self._cache) > CACHED_TOKENS:
                self._cache.popitem(last=False)
        return known

    def _validate(self, token: str, allow_expired: bool) -> _Validated:
        if not _TOKEN.fullmatch(token):
            raise self._refusal("The token is not one of this cloud's. Log in again.")
        path = "/auth/tokens?nocatalog" + ("&allow_expired=1" if allow_expired else "")
        headers = {"X-Subject-Token": token}
        if self._service_type:  # without this, Keystone refuses a token that has access rules
            headers["OpenStack-Identity-Access-Rules"] = "1"
        match self._peer.send("GET", path, headers=headers):
            case HTTPStatus.OK, {"token": found}:
                return self._read(found)
            case HTTPStatus.NOT_FOUND, {"error": _}:
                raise self._refusal("Keystone does not accept the token. Log in again.")
            case HTTPStatus.FORBIDDEN, _:
                raise Unavailable(
                    "The account in [keystone_authtoken] may not validate tokens."
                    " Give it the role `service`."
                )
        raise Unavailable("The endpoint of [keystone_authtoken] does not answer as Keystone does.")

    def _read(self, found: Any) -> _Validated:
        try:
            token = msgspec.convert(found, _Token)
        except msgspec.ValidationError as error:
            raise Unavailable("Keystone gave an answer that Kaon cannot read.") from error
        roles = {role.name.lower() for role in token.roles}
        # As in Neutron, a role on a domain or on the system allows nothing.
        project_id, held = (token.project.id, roles) if token.project else (None, set())
        user, project = token.user, token.project or _InDomain("")
        account = Account(
            user.name, user.domain.id, project.name, project.domain.id, token.is_admin_project
        )
        caller = Caller(user.id, project_id, with_implied(held), account=account)
        if (rules := (token.application_credential or _Credential()).access_rules) is not None:
            own = [rule for rule in rules if rule.service == self._service_type]
            caller = replace(caller, restriction=partial(allow, own))
        return _Validated(
            caller,
            is_service=rules is None and not roles.isdisjoint(self._service_roles),
            expires_at=token.expires_at.timestamp(),
            stale_at=time.monotonic() + self._cache_seconds,
        )

    def _refusal(self, message: str) -> Unauthorized:
        refusal = Unauthorized(message)
        refusal.login_url = self._login_url
        return refusal


def login_url(options: Mapping[str, Any]) -> str | None:
    """Where clients get their tokens."""
    return options.get("www_authenticate_uri") or options.get("auth_url")
