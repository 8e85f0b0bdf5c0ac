"""What Neutron's filters do before its API: proxies' headers, a body's size and CORS.

Each wraps the WSGI application, and only if it is configured.
"""

import re
from collections.abc import Callable, Iterable
from urllib.parse import urlsplit
from wsgiref.types import StartResponse, WSGIApplication, WSGIEnvironment

import msgspec

from kaon.errors import BadRequest
from kaon.networking.api.assembly import PREFIX
from kaon.rest.http import keystone_error
from kaon.settings import Cors, Settings

_Headers = list[tuple[str, str]]

_HOST = re.compile(r"(\[[0-9a-fA-F:.]+\]|[\w.-]+)(:[0-9]{1,5})?", re.ASCII)
_PATH = re.compile(r"(/[\w.~%-]+)+", re.ASCII)
_FORWARDED_HOST = re.compile(r'(?:^|;)\s*host="?([^;"]*)', re.IGNORECASE)
# A browser may ask for these whatever the configuration says.
_SIMPLE_HEADERS = """accept accept-language content-type cache-control content-language expires
    last-modified pragma"""


def wrapped(app: WSGIApplication, settings: Settings) -> WSGIApplication:
    if settings.max_body_bytes:
        app = _with_body_limit(app, settings.max_body_bytes)
    if settings.link_prefix:
        app = _amending(app, lambda environ: _link_to(environ, settings.link_prefix))
    if settings.behind_proxy:
        app = _amending(app, _follow_proxy)
    if settings.cors.allowed_origin:
        app = _with_cors(app, settings.cors)
    return app


def _amending(app: WSGIApplication, amend: Callable[[WSGIEnvironment], None]) -> WSGIApplication:
    def respond(environ: WSGIEnvironment, start: StartResponse) -> Iterable[bytes]:
        amend(environ)
        return app(environ, start)

    return respond


def _follow_proxy(environ: WSGIEnvironment) -> None:
    """Links name the host and the path that the first proxy was asked for."""
    if forwarded := environ.get("HTTP_FORWARDED"):
        named = _FORWARDED_HOST.search(forwarded.partition(",")[0])
        host = named[1] if named else ""
    else:
        host = environ.get("HTTP_X_FORWARDED_HOST", "").partition(",")[0]
    if _HOST.fullmatch(host := host.strip()):
        environ["HTTP_HOST"] = host
    if _PATH.fullmatch(path := environ.get("HTTP_X_FORWARDED_PREFIX", "").rstrip("/")):
        environ["SCRIPT_NAME"] = path


def _link_to(environ: WSGIEnvironment, prefix: str) -> None:
    if environ["PATH_INFO"] == "/" or environ["PATH_INFO"].startswith(PREFIX):
        url = urlsplit(prefix)
        environ.pop("HTTP_FORWARDED", None)
        environ["HTTP_X_FORWARDED_PROTO"] = environ["wsgi.url_scheme"] = url.scheme
        environ["HTTP_HOST"] = url.netloc
        environ["SCRIPT_NAME"] = url.path.rstrip("/") + environ.get("SCRIPT_NAME", "")


def _with_body_limit(app: WSGIApplication, limit: int) -> WSGIApplication:
    message = f"The request body is larger than the limit of {limit} bytes."
    refusal = msgspec.json.encode(keystone_error(BadRequest(message, status=413)))
    headers = [("Content-Type", "application/json"), ("Content-Length", str(len(refusal)))]

    def respond(environ: WSGIEnvironment, start: StartResponse) -> Iterable[bytes]:
        path, length = environ["PATH_INFO"], int(environ.get("CONTENT_LENGTH") or 0)
        if length > limit and path.startswith(PREFIX) and not path.startswith(f"{PREFIX}/kaon/"):
            start("413 Request Entity Too Large", headers)
            return [refusal]
        return app(environ, start)

    return respond


def _with_cors(app: WSGIApplication, cors: Cors) -> WSGIApplication:
    allowed = {*_SIMPLE_HEADERS.split(), *map(str.lower, cors.allow_headers)}

    def granted(environ: WSGIEnvironment) -> _Headers:
        origin = environ.get("HTTP_ORIGIN")
        if origin not in cors.allowed_origin:
            if not origin or "*" not in cors.allowed_origin:
                return []
            origin = "*"
        credentials = [("Access-Control-Allow-Credentials", "true")] * cors.allow_credentials
        return [("Vary", "Origin"), ("Access-Control-Allow-Origin", origin), *credentials]

    def preflight(environ: WSGIEnvironment) -> _Headers:
        method = environ.get("HTTP_ACCESS_CONTROL_REQUEST_METHOD", "")
        asked = environ.get("HTTP_ACCESS_CONTROL_REQUEST_HEADERS", "").replace(",", " ").split()
        is_allowed = method in cors.allow_methods and allowed.issuperset(map(str.lower, asked))
        if not (is_allowed and (headers := granted(environ))):
            return []
        more = {
            "Access-Control-Allow-Methods": method,
            "Access-Control-Allow-Headers": ",".join(asked),
            "Access-Control-Max-Age": str(cors.max_age or ""),
        }
        return headers + [(name, value) for name, value in more.items() if value]

    def respond(environ: WSGIEnvironment, start: StartResponse) -> Iterable[bytes]:
        if environ["REQUEST_METHOD"] == "OPTIONS":
            start("200 OK", [("Content-Length", "0"), *preflight(environ)])
            return [b""]
        if (added := granted(environ)) and cors.expose_headers:
            added.append(("Access-Control-Expose-Headers", ",".join(cors.expose_headers)))
        return app(environ, lambda status, headers, *more: start(status, headers + added, *more))

    return respond
