"""Decodes a JSON request body, refusing at once what is too deep or not storable."""

import re
from typing import Any

import msgspec

from kaon.errors import BadRequest

MAX_DEPTH = 32

_NUL = re.compile(rb"(?<!\\)(?:\\\\)*+\\u0000")


def decode_json(raw: bytes) -> Any:
    """None if there is no body."""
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


def _too_deep() -> BadRequest:
    message = f"The request body is nested deeper than the limit of {MAX_DEPTH} levels."
    return BadRequest(message, "MalformedRequestBody")
