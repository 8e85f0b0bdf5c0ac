"""Turns tables of routes into a WSGI application.

Every request takes one path: authenticate, check the route's policy, receive the body, wait for a
turn, call the handler, encode the reply. An `ApiError` from any step is rendered in the envelope of
the API that was asked.
"""

import random
import re
import time
from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from contextvars import ContextVar
from dataclasses import dataclass, field, replace
from http import HTTPStatus
from typing import Any
from urllib.parse import parse_qsl

import falcon
import msgspec
import structlog

from kaon import turns
from kaon.errors import ApiError, BadRequest, NotFound, Unauthorized
from kaon.rest.body import decode_json
from kaon.rest.caller import Authenticator, Caller
from kaon.rest.policy import PUBLIC, Rule, Target
from kaon.rest.proxies import Proxies
from kaon.rest.transfers import Stalled, Transfers
from kaon.turns import Lane, Turn

log = structlog.get_logger()

NOBODY = Caller("", None, frozenset())
IDENTITY_PATH = "/identity/v3"

# For the log: the ID of the request that this thread serves, and the one that its sender gave it.
REQUEST_IDS: ContextVar[tuple[str, str | None] | None] = ContextVar("request_ids", default=None)
# Hears of each request: its method, its route's template, the status, and the seconds it took.
Observer = Callable[[str, str, int, float], None]

_PARTY = "kaon.party"  # in the WSGI environment, once the caller is known
_REQUEST_ID = re.compile(r"req-[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}")


@dataclass(slots=True)
class Request:
    raw: falcon.Request
    caller: Caller
    path: Mapping[str, str]
    query: dict[str, list[str]]
    body: Any
    # Whose turns it takes: the caller's project or host or, on a public route, its address.
    party: str

    @property
    def origin(self) -> str:
        """The scheme, host and port by which the client reached Kaon, and a proxy's path."""
        return _origin(self.raw)

    def header(self, name: str) -> str | None:
        return self.raw.get_header(name)


@dataclass(slots=True)
class Reply:
    """A body of bytes is sent as it is, and any other as JSON."""

    body: Any = None
    status: int = 200
    headers: Mapping[str, str] = field(default_factory=dict)


@dataclass(frozen=True)
class Route:
    """`policy` is checked before any object is known; a handler checks what depends on one."""

    method: str
    path: str
    handler: Callable[[Request], Reply]
    policy: Rule
    # Where it takes its turn, if not among the reads or the writes, as its method suggests.
    lane: Lane | None = None
    # Whether the handler applies the rule of that name itself, to an object. If not, a policy
    # file's rule of that name decides here.
    screens: bool = False


class Dialect:
    """Where an API may depart from the common path."""

    def screen(self, raw: falcon.Request) -> None:
        """Refuse a request before its route and its caller are known."""

    def admit(self, route: Route, caller: Caller, action: str) -> Caller:
        """Refuse a caller by the route's policy, or give the caller whom its handler gets."""
        route.policy.enforce(caller, Target(caller.project_id), action)
        return caller

    def decode(self, raw: falcon.Request, body: bytes) -> Any:
        return decode_json(body)

    def finish(self, raw: falcon.Request, reply: Reply, request_id: str) -> Reply:
        """Amend every reply, refusals included."""
        return reply


@dataclass(frozen=True)
class Api:
    prefix: str
    routes: Sequence[Route]
    render_error: Callable[[ApiError], Any]
    dialect: Dialect = field(default_factory=Dialect)
    # What a path may end in, to no effect.
    suffix: str = ""


def keystone_error(error: ApiError) -> Any:
    title = HTTPStatus(error.status).phrase
    return {"error": {"code": error.status, "title": title, "message": str(error)}}


class _Suffixes:
    def __init__(self, apis: Sequence[Api]) -> None:
        self._apis = [api for api in apis if api.suffix]

    def process_request(self, raw: falcon.Request, _: falcon.Response) -> None:
        for api in self._apis:
            if raw.path.startswith(api.prefix) and "/tags/" not in raw.path:  # a tag is any text
                raw.path = raw.path.removesuffix(api.suffix)


def build_app(
    apis: Sequence[Api],
    authenticate: Authenticator,
    observe: Observer,
    client_timeout: int,
    trusted_proxies: Sequence[str] = (),
) -> falcon.App[Any, Any]:
    shared = authenticate, observe, Transfers(client_timeout), Proxies(trusted_proxies)
    # Without a default, a reply with no body has no content type.
    app = falcon.App(middleware=[_Suffixes(apis)])
    app.resp_options.default_media_type = None  # type: ignore[assignment]
    app.req_options.strip_url_path_trailing_slash = True
    # Falcon tries the sink that was added last first, so the longest prefix must come last.
    for api in sorted(apis, key=lambda api: len(api.prefix)):
        nowhere: Callable[..., None] = _Path(api, f"{api.prefix}/*", {}, *shared).respond
        app.add_sink(nowhere, api.prefix or "/")
        by_path: dict[str, dict[str, Route]] = defaultdict(dict)
        for route in api.routes:
            by_path[api.prefix + route.path or "/"][route.method] = route
        for template, routes in by_path.items():
            app.add_route(template, _Path(api, template, routes, *shared))
    return app


@dataclass(frozen=True)
class _Path:
    api: Api
    template: str
    routes: Mapping[str, Route]
    authenticate: Authenticator
    observe: Observer
    transfers: Transfers
    proxies: Proxies

    def respond(self, raw: falcon.Request, response: falcon.Response, /, **path: str) -> None:
        started = time.perf_counter()
        request_id, given_id = _new_request_id(), raw.env.get("HTTP_X_OPENSTACK_REQUEST_ID")
        REQUEST_IDS.set(
            (request_id, given_id if given_id and _REQUEST_ID.fullmatch(given_id) else None)
        )
        reply = self.api.dialect.finish(raw, self._reply(raw, path, request_id), request_id)
        response.status = reply.status
        response.set_header("x-openstack-request-id", request_id)
        if reply.headers:
            response.set_headers(reply.headers)
        if reply.status != 204:
            data = reply.body
            if not isinstance(data, bytes):
                response.content_type = falcon.MEDIA_JSON
                data = msgspec.json.encode(data)
            party = raw.env.get(_PARTY, "")
            if reply.status >= 400:
                self.transfers.close_if_unread(raw, response)
            self.transfers.send(response, party, data, hang_up=reply.status == Stalled.status)
        seconds = time.perf_counter() - started
        self.observe(raw.method, self.template, reply.status, seconds)
        ms = round(seconds * 1000, 1)
        log.debug(
            "request",
            request_id=request_id,
            method=raw.method,
            path=raw.path,
            status=reply.status,
            ms=ms,
        )

    on_get = on_head = on_post = on_put = on_patch = on_delete = respond
    on_options = on_trace = on_connect = respond

    def _reply(self, raw: falcon.Request, path: Mapping[str, str], request_id: str) -> Reply:
        try:
            return self._handle(raw, path)
        except ApiError as error:
            if error.status >= 500 and error.__cause__:
                log.warning(str(error), request_id=request_id, cause=str(error.__cause__))
            return _refusal(self.api, raw, error)
        except falcon.HTTPError as error:
            return _refusal(self.api, raw, BadRequest(error.description or error.title))
        except Exception:
            log.exception("request failed", request_id=request_id)
            failure = ApiError(f"Kaon failed. Its log has the cause of {request_id}.")
            return _refusal(self.api, raw, failure)

    def _handle(self, raw: falcon.Request, path: Mapping[str, str]) -> Reply:
        self.api.dialect.screen(raw)
        if not self.routes or "\0" in raw.path:
            raise NotFound(f"The resource could not be found. Nothing is served at {raw.path!r}.")
        route = self.routes.get(raw.method)
        if route is None:
            allowed = ", ".join(self.routes)
            message = f"The method {raw.method} is not allowed for this resource. Use {allowed}."
            refusal = _refusal(self.api, raw, BadRequest(message, "HTTPMethodNotAllowed", 405))
            return replace(refusal, headers={"Allow": allowed})
        if route.policy is PUBLIC:
            return self._call(route, raw, NOBODY, path)
        token = raw.env.get("HTTP_X_AUTH_TOKEN", "")
        with Turn(turns.TOKENS, token):
            caller = self.authenticate(token, raw.env.get("HTTP_X_SERVICE_TOKEN", ""))
        caller.check_restriction(raw.method, raw.env["PATH_INFO"])
        caller = self.api.dialect.admit(route, caller, f"{raw.method} {raw.path}")
        return self._call(route, raw, caller, path)

    def _call(
        self, route: Route, raw: falcon.Request, caller: Caller, path: Mapping[str, str]
    ) -> Reply:
        transfers, has_token = self.transfers, caller is not NOBODY
        party = raw.env[_PARTY] = caller.party if has_token else self.proxies.source(raw)
        has_body = raw.method in ("POST", "PUT", "PATCH")
        lane = route.lane or (turns.READS if raw.method in ("GET", "HEAD") else turns.WRITES)
        data = transfers.receive(raw, party, has_token=has_token) if has_body else b""
        try:
            with Turn(lane, party):
                if lane is not turns.HEALTH:  # a balancer shares its address with its clients
                    transfers.await_reading(party)
                body = self.api.dialect.decode(raw, data) if has_body else None
                query = _parse_query(raw.query_string)
                return route.handler(Request(raw, caller, path, query, body, party))
        finally:
            transfers.release(party, data)


def _new_request_id() -> str:
    """It is no secret, so it need not cost a call to the kernel."""
    text = f"{random.getrandbits(128):032x}"
    return f"req-{text[:8]}-{text[8:12]}-4{text[13:16]}-a{text[17:20]}-{text[20:]}"


def _parse_query(text: str) -> dict[str, list[str]]:
    if "%00" in text:
        raise BadRequest("The query string contains a NUL character.")
    query: dict[str, list[str]] = {}
    for name, value in parse_qsl(text, keep_blank_values=True) if text else ():
        query.setdefault(name, []).append(value)
    return query


def _refusal(api: Api, raw: falcon.Request, error: ApiError) -> Reply:
    if isinstance(error, Unauthorized):
        challenge = f'Keystone uri="{error.login_url or _origin(raw) + IDENTITY_PATH}"'
        return Reply(keystone_error(error), error.status, {"WWW-Authenticate": challenge})
    seconds = error.retry_after or int(error.status == HTTPStatus.SERVICE_UNAVAILABLE)
    headers = {"Retry-After": str(seconds)} if seconds else {}
    return Reply(api.render_error(error), error.status, headers)


def _origin(raw: falcon.Request) -> str:
    return f"{raw.forwarded_scheme}://{raw.netloc}{raw.root_path}"
