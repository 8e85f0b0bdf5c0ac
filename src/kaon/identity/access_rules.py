"""The access rules of Keystone's application credentials, which allow some requests and no other.

Users write the patterns, so a match costs no more than the pattern's length times the path's.
"""

import re
from collections.abc import Sequence
from functools import cache

from msgspec import Struct

_MAX_PATH = 2048
# `**` is any text; `*` and `{name}` are one part of a path.
_PIECE = re.compile(r"\*\*|\*|\{[^{}]*\}|.", re.DOTALL)


class AccessRule(Struct, frozen=True):
    service: str
    method: str
    path: str


def allow(rules: Sequence[AccessRule], method: str, path: str) -> bool:
    """The rules are those for the Networking API, so they open nothing beside it."""
    if len(path) > _MAX_PATH or not path.startswith("/v2.0"):
        return False

    @cache
    def places_of(character: str) -> int:
        return sum(1 << place for place, each in enumerate(path) if each == character)

    # Bit n of a number stands for the path's first n characters.
    end = 1 << len(path)
    in_parts = (end - 1) & ~places_of("/")

    def matches(pattern: str) -> bool:
        reached = 1
        for piece in _PIECE.findall(pattern):
            if piece == "**":
                reached = (2 * end - 1) & -(reached & -reached)
            elif piece == "*" or len(piece) > 1:
                starts = reached & in_parts  # the sum carries each to the end of its part
                reached = ((((starts + in_parts) ^ in_parts) | starts) & in_parts) << 1
            else:
                reached = (reached & places_of(piece)) << 1
        return reached >= end

    return any(rule.method == method and matches(rule.path) for rule in rules)
