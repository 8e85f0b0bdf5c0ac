"""Restarts BFD sessions that are down, in case they are only stuck.

When a gateway port changes hands, the host that lost it can write `down` last. The session is
then up, yet its row says otherwise, and OVN keeps the route withdrawn for good. Writing
`admin_down` makes northd and the host begin the session anew. A session that is really down has
no route to lose, so trying costs nothing; the tries only grow further apart.
"""

import time
from collections.abc import Mapping

from kaon.ovn.compile.routers import bfd_key
from kaon.ovn.northbound import on_row
from kaon.ovn.rows import uuid_of
from kaon.ovsdb.client import Operation

FIRST_WAIT_SECONDS = 10
LONGEST_WAIT_SECONDS = 160


class SessionKeeper:
    def __init__(self) -> None:
        # For each session that is down: when to restart it, and how long that wait was.
        self._down: dict[tuple[str, str], tuple[float, float]] = {}

    def note(self, port_id: str, sessions: Mapping[str, str]) -> None:
        for key in [key for key in self._down if key[0] == port_id]:
            if sessions.get(key[1], "up") == "up":
                del self._down[key]
        for next_hop, state in sessions.items():
            if state == "down":
                first = time.monotonic() + FIRST_WAIT_SECONDS, FIRST_WAIT_SECONDS
                self._down.setdefault((port_id, next_hop), first)

    def restarts(self) -> list[Operation]:
        now, operations = time.monotonic(), []
        for key, (due, waited) in self._down.items():
            if due <= now:
                wait = min(2 * waited, LONGEST_WAIT_SECONDS)
                self._down[key] = now + wait, wait
                restart = on_row(
                    "BFD", uuid_of("BFD", bfd_key(*key)), "update", row={"status": "admin_down"}
                )
                restart["where"].append(["status", "==", "down"])
                operations.append(restart)
        return operations
