"""Splits OVSDB's stream of JSON objects, which has no delimiters, in linear time."""

import json
import re
from typing import Any

_DECODER = json.JSONDecoder()
_OBJECT_START = re.compile(r"\{")


class Framer:
    """Counts the braces outside strings, and parses only once they balance."""

    def __init__(self) -> None:
        self._chunks: list[bytes] = []
        self._depth = 0
        self._in_string = 0
        self._open_escape = b""

    def feed(self, chunk: bytes) -> list[Any]:
        self._chunks.append(chunk)
        plain = (self._open_escape + chunk).replace(b"\\\\", b"")
        self._open_escape = b"\\" if plain.endswith(b"\\") else b""
        pieces = plain.replace(b'\\"', b"").split(b'"')
        outside = b"".join(pieces[self._in_string :: 2])
        self._in_string = (self._in_string + len(pieces) - 1) % 2
        self._depth += outside.count(b"{") - outside.count(b"}")
        if self._depth:
            return []
        text = b"".join(self._chunks).decode()
        self._chunks.clear()
        messages, position = [], 0
        while start := _OBJECT_START.search(text, position):
            message, position = _DECODER.raw_decode(text, start.start())
            messages.append(message)
        return messages
