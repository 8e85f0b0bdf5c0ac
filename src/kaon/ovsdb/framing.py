"""Splits OVSDB's stream of JSON objects, which has no delimiters, in linear time."""

import re
from collections.abc import Callable
from itertools import pairwise
from typing import Any

import msgspec

# Outside a string, this is found only between two messages.
_SEAM = re.compile(rb"\}\s*\{")
_OF_NO_ACCOUNT = bytes(set(range(256)) - set(b'"{}'))


class Framer:
    """Counts the braces outside strings, and parses only once they balance."""

    def __init__(self, decode: Callable[[bytearray], Any] = msgspec.json.decode) -> None:
        self._decode = decode
        self._text = bytearray()
        self._depth = 0
        self._in_string = 0
        self._open_escape = b""

    def feed(self, chunk: bytes) -> list[Any]:
        messages = []
        seams = (seam.start() + 1 for seam in _SEAM.finditer(chunk))
        for start, end in pairwise([0, *seams, len(chunk)]):
            self._add(chunk[start:end])
            if not self._depth:
                text, self._text = self._text, bytearray()
                if text and not text.isspace():
                    messages.append(self._decode(text))
        return messages

    def _add(self, piece: bytes) -> None:
        self._text += piece
        plain = self._open_escape + piece
        if b"\\" in plain:
            plain = plain.replace(b"\\\\", b"")
            self._open_escape = b"\\" if plain.endswith(b"\\") else b""
            plain = plain.replace(b'\\"', b"")
        # Two quotes with no brace between them change nothing, and nearly all come so.
        parts = plain.translate(None, _OF_NO_ACCOUNT).replace(b'""', b"").split(b'"')
        outside = b"".join(parts[self._in_string :: 2])
        self._in_string = (self._in_string + len(parts) - 1) % 2
        self._depth += outside.count(b"{") - outside.count(b"}")
