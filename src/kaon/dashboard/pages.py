"""Serves the page's files. They are open to all: what the page shows comes from the API."""

import zlib
from functools import cache
from pathlib import Path

from kaon.errors import NotFound
from kaon.rest.http import Api, Reply, Request, Route, keystone_error
from kaon.rest.policy import PUBLIC
from kaon.settings import Settings

PREFIX = "/ui"

_ASSETS = Path(__file__).with_name("assets")
_TYPES = {
    ".html": "text/html",
    ".css": "text/css",
    ".js": "text/javascript",
    ".mjs": "text/javascript",
    ".svg": "image/svg+xml",
}
_HEADERS = {
    # With trusted types and no policy to make one, the browser turns no text into markup.
    "Content-Security-Policy": (
        "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self';"
        " connect-src 'self'; base-uri 'none'; form-action 'none'; frame-ancestors 'none';"
        " require-trusted-types-for 'script'; trusted-types 'none'"
    ),
    "X-Content-Type-Options": "nosniff",
    "Referrer-Policy": "no-referrer",
    "Cache-Control": "no-cache",
}


def api(settings: Settings) -> Api:
    by_token = "token" if settings.uses_keystone else "password"
    login = {"method": "none" if settings.auth == "none" else by_token}
    routes = [
        Route("GET", "", lambda request: _send(request, "index.html"), PUBLIC),
        Route("GET", "/login", lambda _: Reply(login), PUBLIC),
        Route("GET", "/assets/{name:path}", lambda r: _send(r, r.path["name"]), PUBLIC),
    ]
    return Api(PREFIX, routes, keystone_error)


@cache
def _files() -> dict[str, Path]:
    found = (path for path in _ASSETS.rglob("*") if path.suffix in _TYPES)
    return {path.relative_to(_ASSETS).as_posix(): path for path in found}


def _send(request: Request, name: str) -> Reply:
    if (path := _files().get(name)) is None:
        raise NotFound(f"The dashboard has no file {name!r}.")
    content = path.read_bytes()
    headers = _HEADERS | {"ETag": f'"{zlib.crc32(content):08x}"'}
    if request.header("If-None-Match") == headers["ETag"]:
        return Reply(b"", 304, headers)
    return Reply(content, 200, headers | {"Content-Type": f"{_TYPES[path.suffix]}; charset=utf-8"})
