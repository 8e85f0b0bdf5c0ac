"""What surrounds every Placement request: microversions, media types and the form of errors."""

import html
import re
from contextlib import suppress
from http import HTTPStatus
from typing import Any

import falcon

from kaon.errors import ApiError, BadRequest
from kaon.rest.body import decode_json
from kaon.rest.http import Dialect, Reply

PREFIX = "/placement"
# Microversions are all 1.x, and the code knows them by x.
LATEST = 39
RANGE = {"min_version": "1.0", "max_version": f"1.{LATEST}"}
VERSION_HEADER = "openstack-api-version"
JSON = "application/json"
HTML = "text/html"

_VERSION = re.compile(r"([0-9]{1,9})\.([0-9]{1,9})")


def microversion(raw: falcon.Request) -> int:
    asked = "1.0"
    for entry in (raw.get_header(VERSION_HEADER) or "").split(","):
        service, _, value = entry.strip().partition(" ")
        if service.lower() == "placement":
            asked = value.strip()
    if asked == "latest":
        return LATEST
    if not (match := _VERSION.fullmatch(asked)):
        raise BadRequest(f"Invalid microversion: invalid version string: {asked}")
    if int(match[1]) != 1 or int(match[2]) > LATEST:
        message = f"Invalid microversion: Unacceptable version header: {asked}"
        raise BadRequest(f"{message}. Use 1.0 to 1.{LATEST}.", status=406)
    return int(match[2])


def media_type(raw: falcon.Request) -> str | None:
    return (raw.content_type or "").partition(";")[0].strip().lower() or None


def render_error(error: ApiError) -> Any:
    return {
        "errors": [
            {
                "status": error.status,
                "title": HTTPStatus(error.status).phrase,
                "detail": str(error),
                "code": error.kind if "." in error.kind else "placement.undefined_code",
            }
        ]
    }


class PlacementDialect(Dialect):
    def screen(self, raw: falcon.Request) -> None:
        microversion(raw)

    def decode(self, raw: falcon.Request, body: bytes) -> Any:
        if raw.content_length and not raw.content_type:
            raise BadRequest("content-type header required when content-length > 0")
        if media_type(raw) != JSON:
            return None  # for a handler that wants a body to refuse
        try:
            return decode_json(body)
        except BadRequest as error:
            if error.kind != "MalformedRequestBody":
                raise
            raise BadRequest(f"Malformed JSON: {error}") from None

    def finish(self, raw: falcon.Request, reply: Reply, request_id: str) -> Reply:
        version = None
        headers = {**reply.headers, "Vary": VERSION_HEADER}
        with suppress(BadRequest):
            version = microversion(raw)
            headers[VERSION_HEADER] = f"placement 1.{version}"
        # A 401 comes in Keystone's envelope.
        if reply.status < HTTPStatus.BAD_REQUEST or reply.status == HTTPStatus.UNAUTHORIZED:
            return Reply(reply.body, reply.status, headers)
        [error] = reply.body["errors"]
        if raw.client_accepts(HTML) and not raw.client_accepts(JSON):
            page = f"<h1>{error['title']}</h1>\n<p>{html.escape(error['detail'])}</p>\n"
            headers["Content-Type"] = f"{HTML}; charset=UTF-8"
            return Reply(page.encode(), reply.status, headers)
        error["request_id"] = request_id
        if version is None:
            error |= RANGE  # clients negotiate from this
        if version is None or version < 23:
            del error["code"]
        return Reply(reply.body, reply.status, headers)
