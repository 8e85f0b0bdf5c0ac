"""Placement takes a UUID in several spellings, and gives some back as they were sent.

Kaon finds and compares by the canonical one, so all spellings name the same thing.
"""

import re
from uuid import UUID

_SPELLINGS = re.compile(r"(?:urn:)?(?:uuid:)?\{?([0-9a-fA-F-]{32,40})\}?")


def canonical(text: str) -> str:
    """In lower case, with hyphens. Raises ValueError if it is no UUID."""
    if not (match := _SPELLINGS.fullmatch(text)):
        raise ValueError("not a UUID")
    return str(UUID(match[1]))
