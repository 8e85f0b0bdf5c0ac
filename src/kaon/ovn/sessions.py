"""Restarts the BFD sessions whose rows cannot be trusted.

A host writes a session's row only when the session changes state, which goes wrong in two ways
when a gateway port changes hands:

- The host that lost the port can write `down` last. The session is up, yet OVN keeps the route
  withdrawn for good. A session that is really down has no route to lose, so every one that stays
  down is restarted.
- The host that took the port starts from down. If its uplink is broken it never writes, the row
  stays `up`, and OVN sends it traffic for good. So a session that moves must come up anew.

Writing `admin_down` makes northd and the host begin the session again. But northd replaces it
at once, and a busy host may never see it. So the first tries are close together.
"""

import time
from collections.abc import Mapping

from kaon.ovn.compile.routers import bfd_key
from kaon.ovn.northbound import on_row
from kaon.ovn.rows import uuid_of
from kaon.ovsdb.client import Operation

# Before each try; the last repeats. A try costs northd a pass.
WAIT_SECONDS = (*[4] * 8, 8, 16, 32, 64)


class SessionKeeper:
    def __init__(self) -> None:
        # The host that last had each port with sessions.
        self._hosts: dict[str, str] = {}
        self._moved: list[tuple[str, str]] = []
        # By port and next hop, for each session that is down: when to restart it, and its tries.
        self._down: dict[str, dict[str, tuple[float, int]]] = {}

    def note(self, port_id: str, sessions: Mapping[str, str], host: str | None) -> None:
        """`host` is the one that has the port now, if any does."""
        if not sessions:
            self._hosts.pop(port_id, None)
        elif host and self._hosts.setdefault(port_id, host) != host:
            self._hosts[port_id] = host
            self._down.pop(port_id, None)
            self._moved += ((port_id, next_hop) for next_hop in sessions)
        earlier = self._down.pop(port_id, {})
        first = time.monotonic() + WAIT_SECONDS[0], 0
        if down := [next_hop for next_hop, state in sessions.items() if state == "down"]:
            self._down[port_id] = {next_hop: earlier.get(next_hop, first) for next_hop in down}

    def restarts(self) -> list[Operation]:
        operations = [_restart(*key, if_status="up") for key in self._moved]
        self._moved.clear()
        now = time.monotonic()
        for port_id, own in self._down.items():
            for next_hop, (due, tries) in own.items():
                if due <= now:
                    following = min(tries + 1, len(WAIT_SECONDS) - 1)
                    own[next_hop] = now + WAIT_SECONDS[following], following
                    operations.append(_restart(port_id, next_hop, if_status="down"))
        return operations


def _restart(port_id: str, next_hop: str, *, if_status: str) -> Operation:
    row = uuid_of("BFD", bfd_key(port_id, next_hop))
    operation = on_row("BFD", row, "update", row={"status": "admin_down"})
    operation["where"].append(["status", "==", if_status])
    return operation
