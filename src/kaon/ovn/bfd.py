"""Restarts the BFD sessions whose rows cannot be trusted, and lets their hosts write them.

A host writes a session's row only when the session changes state, which goes wrong in two ways
when a gateway port changes hands:

- The host that lost the port can write `down` last. The session is up, yet OVN keeps the route
  withdrawn for good. A session that is really down has no route to lose, so every one that stays
  down is restarted.
- The host that took the port starts from down. If its uplink is broken it never writes, the row
  stays `up`, and OVN sends it traffic for good. So a session that moves must come up anew.

Writing `admin_down` makes northd and the host begin the session again. Up to OVN 24.03 that works
in the northbound database and later in the southbound, and the other write does no harm, so both
are made. But northd replaces it at once, and a busy host may never see it. So the first tries are
close together.

Where the southbound row has a `chassis_name`, a host under OVN's role `ovn-controller` may write
the row only if it names that host. northd leaves it empty for a gateway port, so it is set here.
"""

import time
from dataclasses import dataclass, field

from kaon.ovn.compile.routers import port_name
from kaon.ovn.southbound import Southbound
from kaon.ovsdb.client import Operation

# Before each try; the last repeats. A try costs northd a pass.
WAIT_SECONDS = (*[4] * 8, 8, 16, 32, 64)


@dataclass
class Writes:
    north: list[Operation] = field(default_factory=list)
    south: list[Operation] = field(default_factory=list)

    def name_writer(self, port_id: str, next_hop: str, chassis: str) -> None:
        self.south.append(_update(port_id, next_hop, chassis_name=chassis))

    def restart(self, port_id: str, next_hop: str, *, if_status: str) -> None:
        operation = _update(port_id, next_hop, status="admin_down")
        operation["where"].append(["status", "==", if_status])
        self.north.append(operation)
        self.south.append(operation)


class BfdSessions:
    def __init__(self, southbound: Southbound) -> None:
        self._southbound = southbound
        # The chassis, if any, that had each port with sessions at the last look.
        self._carriers: dict[str, str | None] = {}
        self._writes = Writes()
        # By port and next hop, for each session that is down: when to restart it, and its tries.
        self._down: dict[str, dict[str, tuple[float, int]]] = {}

    def note(self, port_id: str) -> None:
        """After the port's claim or one of its sessions changed."""
        earlier = self._down.pop(port_id, {})
        if not (sessions := self._southbound.sessions.get(port_id)):
            self._carriers.pop(port_id, None)
            return
        carrier = self._southbound.carrier(port_id)
        for next_hop in sessions:
            writer = self._southbound.session_writers.get((port_id, next_hop))
            if carrier and writer not in (None, carrier):
                self._writes.name_writer(port_id, next_hop, carrier)
            # At the first look, the writer tells of a move that no controller saw.
            if carrier and self._carriers.get(port_id, writer or carrier) != carrier:
                self._writes.restart(port_id, next_hop, if_status="up")
                earlier = {}
        self._carriers[port_id] = carrier
        first = time.monotonic() + WAIT_SECONDS[0], 0
        if down := [next_hop for next_hop, state in sessions.items() if state == "down"]:
            self._down[port_id] = {next_hop: earlier.get(next_hop, first) for next_hop in down}

    def writes(self) -> Writes:
        writes, self._writes = self._writes, Writes()
        now = time.monotonic()
        for port_id, own in self._down.items():
            for next_hop, (due, tries) in own.items():
                if due <= now:
                    following = min(tries + 1, len(WAIT_SECONDS) - 1)
                    own[next_hop] = now + WAIT_SECONDS[following], following
                    writes.restart(port_id, next_hop, if_status="down")
        return writes


def _update(port_id: str, next_hop: str, **row: str) -> Operation:
    """In either database."""
    where = [["logical_port", "==", port_name(port_id)], ["dst_ip", "==", next_hop]]
    return {"op": "update", "table": "BFD", "where": where, "row": row}
