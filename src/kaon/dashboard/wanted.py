"""What was typed into a search box, and the IDs, addresses and numbers that it may stand for."""

import re
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from sqlalchemy import ColumnElement, String, bindparam

from kaon.networking.model import spans
from kaon.rest import values
from kaon.store import caseless

# Eight digits or more of a UUID, also under the names that hosts and OVN give its object.
_ID = re.compile(r"(?:tap|neutron-|cr-lrp-|lrp-)?([0-9a-f]{8}(?:-[0-9a-f-]{0,27})?)")
_PART_OF_MAC = re.compile(r"[0-9a-f]{0,2}(?:[:-][0-9a-f]{0,2})+")
_PART_OF_ADDRESS = re.compile(r"[0-9]*(?:\.[0-9]*)+|[0-9a-f]*(?::[0-9a-f]*)+")
_NUMBER = re.compile(r"(?:(?:(vlan|vxlan|geneve|gre)|vni) ?)?([0-9]{1,10})")


@dataclass(frozen=True)
class Wanted:
    """Each reading is None if the text cannot be one, and else is spelled as Kaon stores it."""

    text: str

    @cached_property
    def id_start(self) -> str | None:
        return self._parsed(values.uuid) or self._fitting(_ID, 1)

    @cached_property
    def mac_part(self) -> str | None:
        part = self._parsed(values.mac) or self._fitting(_PART_OF_MAC)
        return part and part.replace("-", ":")

    @cached_property
    def address(self) -> str | None:
        """A whole one, which may have its prefix length with it, as `ip address` prints it."""
        return self._parsed(lambda text: values.address(text.partition("/")[0]))

    @cached_property
    def address_part(self) -> str | None:
        return self.address or self._fitting(_PART_OF_ADDRESS)

    @cached_property
    def number(self) -> int | None:
        digits = self._fitting(_NUMBER, 2)
        return int(digits) if digits else None

    @cached_property
    def _prefix(self) -> str | None:
        prefix = self._parsed(values.interface) or self.address
        return prefix and spans.network_of(prefix)

    def overlaps(self, prefix: str) -> bool:
        """Whether it is an address or a CIDR, and has an address in common with this prefix."""
        if self._prefix is None or spans.version(prefix) != spans.version(self._prefix):
            return False
        both = spans.of_cidr(self._prefix), spans.of_cidr(spans.network_of(prefix))
        return spans.find_overlap(both) is not None

    def parameters(self) -> dict[str, object]:
        """For `caseless.contains`, for `like`, and three to compare with."""
        plain = re.sub("[!%_]", r"!\g<0>", self.text.lower())
        return {
            **caseless.parameters(self.text),
            "search": self.text,
            "address": self.address,
            "number": self.number,
            "network_type": self._fitting(_NUMBER, 1) or "%",
            "any_part": f"%{plain}%",
            "id_start": f"{self.id_start or plain}%",
            "mac_part": f"%{self.mac_part or plain}%",
            "address_part": f"%{self.address_part or plain}%",
        }

    def _parsed(self, parse: Callable[[str], str]) -> str | None:
        with suppress(ValueError):
            return parse(self.text)
        return None

    def _fitting(self, pattern: re.Pattern[str], group: int = 0) -> str | None:
        match = pattern.fullmatch(self.text.lower())
        return match[group] if match else None


def like(column: ColumnElement[Any], reading: str) -> ColumnElement[bool]:
    """For the columns that hold lower-case ASCII, where it is quicker than `caseless.contains`."""
    return column.like(bindparam(reading, type_=String), escape="!")
