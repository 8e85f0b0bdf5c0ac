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

A restart withdraws the route for seconds, which is no gain if the router has no other. So before
Kaon itself moves all of a router's working sessions, it sets them to `init`. OVN keeps such a
route, and the new host writes `up` once it hears its peer, which may take only milliseconds. If it
does not, the session is restarted after all.

Where the southbound row has a `chassis_name`, a host under OVN's role `ovn-controller` may write
the row only if it names that host. northd leaves it empty for a gateway port, so it is set here.
"""

import time
from collections.abc import Iterable
from dataclasses import dataclass, field

from kaon.networking.model.topology import PathKey, Topology, usable_hosts
from kaon.ovn.compile.routers import port_name
from kaon.ovn.southbound import Southbound
from kaon.ovsdb.client import Operation

# Before each try; the last repeats. A try costs northd a pass.
WAIT_SECONDS = (*[4] * 8, 8, 16, 32, 64)
# For a new host to bring a session up. Until then, its ends may send only one packet a second.
HANDOVER_SECONDS = 8


@dataclass
class Writes:
    north: list[Operation] = field(default_factory=list)
    south: list[Operation] = field(default_factory=list)

    def name_writer(self, port_id: str, next_hop: str, chassis: str) -> None:
        self.south.append(_update(port_id, next_hop, chassis_name=chassis))

    def restart(self, port_id: str, next_hop: str, *, if_up: bool) -> None:
        operation = _update(port_id, next_hop, status="admin_down")
        operation["where"].append(["status", "==" if if_up else "!=", "up"])
        self.north.append(operation)
        self.south.append(operation)


class BfdSessions:
    def __init__(self, southbound: Southbound) -> None:
        self._southbound = southbound
        # The chassis, if any, that had each port with sessions at the last look.
        self._carriers: dict[str, str | None] = {}
        self._writes = Writes()
        # Those that were set to `init`, until they are up again.
        self._handed_over: set[PathKey] = set()
        # By port and next hop, for each session that is down: when to restart it, and its tries.
        self._down: dict[str, dict[str, tuple[float, int]]] = {}

    def about_to_move(self, routers: Iterable[Topology]) -> list[PathKey]:
        """The working sessions of each router that will have none left on its present host."""
        moving = []
        for topology in routers:
            working = [
                path
                for path in topology.watched_paths().values()
                if self._southbound.sessions.get(path.via.id, {}).get(path.next_hop) == "up"
            ]
            if {path.via.id for path in working} <= self._changing_hosts(topology):
                moving += [path.key for path in working]
        return moving

    def note_handover(self, sessions: Iterable[PathKey]) -> None:
        self._handed_over.update(sessions)

    def _changing_hosts(self, topology: Topology) -> set[str]:
        changing = set()
        for gateway in topology.gateways:
            heir = next((host.id for host in usable_hosts(gateway.hosts) if host.alive), None)
            if heir and self._southbound.carrier(gateway.id) not in (None, heir):
                changing.add(gateway.id)
        return changing

    def note(self, port_id: str) -> None:
        """After the port's claim or one of its sessions changed."""
        earlier = self._down.pop(port_id, {})
        if not (sessions := self._southbound.sessions.get(port_id)):
            self._carriers.pop(port_id, None)
            if self._handed_over:
                self._handed_over = {key for key in self._handed_over if key[0] != port_id}
            return
        carrier = self._southbound.carrier(port_id)
        for next_hop in sessions:
            writer = self._southbound.session_writers.get((port_id, next_hop))
            if carrier and writer not in (None, carrier):
                self._writes.name_writer(port_id, next_hop, carrier)
            # At the first look, the writer tells of a move that no controller saw.
            if carrier and self._carriers.get(port_id, writer or carrier) != carrier:
                if (port_id, next_hop) not in self._handed_over:
                    self._writes.restart(port_id, next_hop, if_up=True)
                earlier = {}
            if sessions[next_hop] == "up":
                self._handed_over.discard((port_id, next_hop))
        self._carriers[port_id] = carrier
        is_handed_over = any((port_id, next_hop) in self._handed_over for next_hop in sessions)
        first = time.monotonic() + (HANDOVER_SECONDS if is_handed_over else WAIT_SECONDS[0]), 0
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
                    writes.restart(port_id, next_hop, if_up=False)
        return writes


def handover(port_id: str, next_hop: str) -> Operation:
    """For the southbound database, before the session moves."""
    operation = _update(port_id, next_hop, status="init")
    operation["where"].append(["status", "==", "up"])
    return operation


def _update(port_id: str, next_hop: str, **row: str) -> Operation:
    """In either database."""
    where = [["logical_port", "==", port_name(port_id)], ["dst_ip", "==", next_hop]]
    return {"op": "update", "table": "BFD", "where": where, "row": row}
