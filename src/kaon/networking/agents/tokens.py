"""Tokens that speak for one host, and open only that host's routes.

Only a digest is stored. A token is long and random, so a fast hash is enough.
"""

import hashlib
import re
import secrets
from typing import Any

from sqlalchemy import bindparam, select

from kaon.errors import Unauthorized
from kaon.networking.agents.tables import host_tokens
from kaon.networking.ports.binding import host_name
from kaon.rest import inputs, standard, values
from kaon.rest.caller import Authenticator, Caller
from kaon.rest.context import Context, Service
from kaon.rest.http import Reply, Request, Route
from kaon.rest.policy import ADMIN
from kaon.rest.resource import Field, Operation, Resource, no_rules
from kaon.store.database import Database
from kaon.store.transaction import Row

PREFIX = "kaon-host-"

_HOST = select(host_tokens.c.host).where(host_tokens.c.digest == bindparam("digest"))


def _reachable(value: Any) -> str:
    """A name that can stand in the path of the host's routes."""
    if not re.fullmatch(r"[^\s/]+", host_name(value)):
        raise ValueError(f"{values.quote(value)} is not a host name")
    return str(value)


_ASKED = values.record({"host": _reachable})

HOST_TOKENS = Resource(
    "host_token",
    "Lets a host's agents report. POST one with its `host`; that reply alone has the `token`.",
    host_tokens,
    [standard.ID, Field("host", "The host that it speaks for."), Field("created_at", "UTC.")],
    delete=Operation(no_rules, ADMIN),
    own_paths=["/kaon/host-tokens"],
)


def routes(service: Service) -> list[Route]:
    def issue(request: Request) -> Reply:
        asked = inputs.parse_value("host_token", _ASKED, inputs.unwrap(request.body, "host_token"))
        return Reply({"host_token": service.write(request, lambda ctx: _issue(ctx, asked))}, 201)

    return [Route("POST", HOST_TOKENS.paths[0], issue, ADMIN)]


def _issue(ctx: Context, asked: Row) -> Row:
    token = PREFIX + secrets.token_urlsafe(32)
    row = standard.new_row(ctx.now, **asked, digest=_digest(token))
    ctx.tx.insert(host_tokens, [row])
    return {name: row[name] for name in HOST_TOKENS.by_name} | {"token": token}


def _digest(token: str) -> str:
    return hashlib.sha256(token.encode()).hexdigest()


def also_accepted_by(authenticate_user: Authenticator, database: Database) -> Authenticator:
    def authenticate(token: str, service_token: str) -> Caller:
        if not token.startswith(PREFIX):
            return authenticate_user(token, service_token)
        if not (host := database.glance(lambda tx: tx.scalar(_HOST, digest=_digest(token)))):
            raise Unauthorized("The host's token is unknown or revoked. Ask an admin for another.")
        return Caller("", None, frozenset(), host=host)

    return authenticate
