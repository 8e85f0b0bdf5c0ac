"""Tokens that speak for one host, and open only that host's routes.

Only a digest is stored. A token is long and random, so a fast hash is enough.
"""

import hashlib
import re
import secrets

from kaon.errors import Forbidden, Unauthorized
from kaon.networking.api.ports import host_name
from kaon.networking.crud import fields, inputs
from kaon.networking.crud.resource import Delete, Field, Resource
from kaon.networking.crud.service import Service
from kaon.networking.model.hosts import HOST_TOKENS, HostToken
from kaon.rest import values
from kaon.rest.caller import Authenticator, Caller
from kaon.rest.http import Reply, Request, Route
from kaon.rest.policy import ADMIN
from kaon.store.database import Database

PREFIX = "kaon-host-"
PATH = "/kaon/host-tokens"


def _reachable(value: object) -> str:
    """A name that can stand in the path of the host's routes."""
    if not re.fullmatch(r"[^\s/]+", host_name(value)):
        raise ValueError(f"{values.quote(value)} is not a host name")
    return str(value)


_ASKED = values.record({"host": _reachable})

HOST_TOKEN_RESOURCE = Resource(
    HOST_TOKENS,
    "Lets a host's agents report. POST one with its `host`; that reply alone has the `token`.",
    [fields.ID, Field("host", "The host that it speaks for."), Field("created_at", "UTC.")],
    delete=Delete(HOST_TOKENS.remove, ADMIN),
    own_paths=[PATH],
    policy_prefix="kaon_",
)


def routes(service: Service) -> list[Route]:
    def issue(request: Request) -> Reply:
        asked = inputs.parse_value("host_token", _ASKED, inputs.unwrap(request.body, "host_token"))
        token = PREFIX + secrets.token_urlsafe(32)
        new = HostToken(host=asked["host"], digest=_digest(token))
        [made] = service.write(request, lambda ctx: HOST_TOKENS.add(ctx.tx, [new]))
        shown = {"id": made.id, "host": made.host, "created_at": made.created_at, "token": token}
        return Reply({"host_token": shown}, 201)

    return [Route("POST", PATH, issue, ADMIN.named(HOST_TOKEN_RESOURCE.rule_name("create")))]


def _digest(token: str) -> str:
    return hashlib.sha256(token.encode()).hexdigest()


def also_accepted_by(authenticate_user: Authenticator, database: Database) -> Authenticator:
    def authenticate(token: str, service_token: str) -> Caller:
        if not token.startswith(PREFIX):
            return authenticate_user(token, service_token)
        if not (found := database.glance(lambda tx: HOST_TOKENS.get(tx, digest=_digest(token)))):
            raise Unauthorized("The host's token is unknown or revoked. Ask an admin for another.")
        return Caller("", None, frozenset(), host=found.host)

    return authenticate


def own_host(request: Request) -> str:
    """That in the path, which must be the token's."""
    if (host := request.path["host"]) != request.caller.host:
        raise Forbidden(f"The token speaks for host {request.caller.host}, not {host[:255]}.")
    return host
