"""Reads a JSON request body, refusing at once what is too large, too deep or not storable."""

import re
from typing import Any

import falcon
import msgspec

from kaon.errors import BadRequest

MAX_BYTES = 4 * 1024 * 1024
MAX_DEPTH = 32

_NUL = re.compile(rb"(?<!\\)(?:\\\\)*+\\u0000")


def read_json(request: falcon.Request) -> Any:
    """The decoded body, or None if there is none."""
    if (request.content_length or 0) > MAX_BYTES:
        raise _too_large()
    # Not `bounded_stream`: a chunked body has no length, and the HTTP server ends it.
    raw = request.stream.read(MAX_BYTES + 1)
    if len(raw) > MAX_BYTES:
        raise _too_large()
    if not raw:
        return None
    try:
        document = msgspec.json.decode(raw.decode("utf-8-sig"))
    except RecursionError:
        raise _too_deep() from None
    except (msgspec.DecodeError, UnicodeError) as error:
        raise BadRequest(f"Malformed request body: {error}.", "MalformedRequestBody") from None
    if raw.count(b"[") + raw.count(b"{") > MAX_DEPTH and _is_too_deep(document):
        raise _too_deep()
    if b"\\u0000" in raw and _NUL.search(raw):
        raise BadRequest("The request body contains a NUL character.", "MalformedRequestBody")
    return document


def _is_too_deep(document: Any) -> bool:
    level = [document]
    for _ in range(MAX_DEPTH):
        level = [
            child
            for node in level
            if isinstance(node, dict | list)
            for child in (node.values() if isinstance(node, dict) else node)
            if isinstance(child, dict | list)
        ]
    return bool(level)


def _too_large() -> BadRequest:
    message = f"The request body is larger than the limit of {MAX_BYTES // 2**20} MiB."
    return BadRequest(message, "RequestEntityTooLarge", 413)


def _too_deep() -> BadRequest:
    message = f"The request body is nested deeper than the limit of {MAX_DEPTH} levels."
    return BadRequest(message, "MalformedRequestBody")
