"""The record of a guest, which lets `exec` and `down` find it without the server."""

from collections.abc import Callable
from pathlib import Path

import msgspec

from kaon.errors import KaonError
from kaon.lab.nodes import GUEST_PREFIX, Lab, Node
from kaon.state import write_private

RECORD = "guest.json"


class Guest(msgspec.Struct, frozen=True):
    port_id: str
    port_name: str
    host: str
    bound_by_lab: bool

    def node(self, lab: Lab) -> Node:
        return lab.node(f"{GUEST_PREFIX}{self.port_id}")

    def save(self, lab: Lab) -> None:
        write_private(self.node(lab).directory / RECORD, msgspec.json.encode(self).decode())


def guests(lab: Lab) -> list[Guest]:
    return [_load(path) for path in sorted(lab.directory.glob(f"{GUEST_PREFIX}*/{RECORD}"))]


def matching(lab: Lab, name_or_id: str) -> list[Guest]:
    return [guest for guest in guests(lab) if name_or_id in (guest.port_id, guest.port_name)]


def find(lab: Lab, name_or_id: str, look_up_id: Callable[[str], str]) -> Guest:
    """`look_up_id` asks the server, for a name that is new or has been used twice."""
    lab.require_up()
    found = matching(lab, name_or_id)
    if len(found) != 1:
        found = matching(lab, look_up_id(name_or_id))
    if not found:
        raise KaonError(f"Port {name_or_id!r} has no guest. Start one with `kaon lab vm`.")
    return found[0]


def _load(path: Path) -> Guest:
    return msgspec.json.decode(path.read_bytes(), type=Guest)
