"""Learns from the gateway hosts which of the tunnels between them are up.

When a host loses one, all get a heartbeat at once. The peer's time to answer starts when that host
has answered, so nothing follows from a stalled northd or a database that no host reaches. A peer
that does not answer in that time is dead. Either way the tunnel then counts as down.
"""

import time
from collections.abc import Mapping
from dataclasses import dataclass

from kaon.networking.model.agents import LISTED
from kaon.networking.subjects.routers import standing
from kaon.networking.subjects.routers.standing import Evidence, Member, Tunnel
from kaon.ovn.compile.tunnels import port_name
from kaon.ovn.southbound import Southbound
from kaon.settings import Settings

# Open vSwitch's, on tunnels.
DEFAULT_BFD_MS, DEFAULT_BFD_MULTIPLIER = 1000, 3


@dataclass
class _Doubt:
    ask_at: float
    heartbeat: int | None = None
    answer_by: float | None = None


class Tunnels:
    def __init__(
        self, southbound: Southbound, members: dict[str, Member], settings: Settings
    ) -> None:
        self._southbound = southbound
        self._down_seconds = settings.gateway_down_seconds
        timers = settings.tunnel_timers
        interval = max(timers.min_tx or 0, timers.min_rx or DEFAULT_BFD_MS) / 1000
        bfd_seconds = interval * (timers.multiplier or DEFAULT_BFD_MULTIPLIER)
        self._outlast_seconds = max(self._down_seconds, 2 * bfd_seconds)
        # When each dead host that a tunnel still reaches will be known to be running.
        self._running_at: dict[str, float] = {}
        self._members = members
        self._up: set[Tunnel] = set()
        self._down: set[Tunnel] = set()
        self._doubts: dict[Tunnel, _Doubt] = {}
        self._is_news = True

    def follow(self, members: dict[str, Member]) -> None:
        """After the stored hosts may have changed."""
        if members == self._members:
            return
        # BFD on a tunnel that has only just come to be watched needs time to come up.
        later = time.monotonic() + self._down_seconds
        new = _watched(members) - _watched(self._members)
        self._doubts |= {tunnel: _Doubt(later) for tunnel in new}
        self._members = members
        self._southbound.tunnels_changed = self._is_news = True

    def look(self) -> None:
        if not self._southbound.tunnels_changed:
            return
        self._southbound.tunnels_changed, self._is_news = False, True
        chassis, now = self._southbound.chassis, time.monotonic()
        reported = {tunnel for tunnel in _watched(self._members) if self._members[tunnel[0]].alive}
        # With no peer to give way to, a host claims the port whatever its tunnels do.
        self._up = {
            (name, peer)
            for name, peer in reported
            if peer in chassis and self._southbound.holder(port_name(name, peer)) == name
        }
        self._running_at = {
            peer: self._running_at.get(peer, now + self._outlast_seconds)
            for _, peer in self._up
            if peer in self._members and not self._members[peer].alive
        }
        self._down &= reported - self._up
        unsure = reported - self._up - self._down
        self._doubts = {tunnel: self._doubts.get(tunnel, _Doubt(now)) for tunnel in unsure}

    def need_heartbeat(self) -> bool:
        now = time.monotonic()
        due = [d for d in self._doubts.values() if d.heartbeat is None and d.ask_at <= now]
        for doubt in due:
            doubt.heartbeat = self._southbound.heartbeat + 1
        return bool(due)

    def settle_doubts(self) -> set[str]:
        """Returns the peers that have not answered in time."""
        answers = self._southbound.answers if self._doubts else {}
        now, silent = time.monotonic(), set()
        for (name, peer), doubt in list(self._doubts.items()):
            if doubt.heartbeat is None or answers.get(name, 0) < doubt.heartbeat:
                continue
            doubt.answer_by = doubt.answer_by or now + self._down_seconds / 4
            if now < doubt.answer_by:
                continue
            is_alive = peer in self._members and self._members[peer].alive
            if is_alive and answers.get(peer, 0) < doubt.heartbeat:
                silent.add(peer)
            else:
                del self._doubts[name, peer]
                self._down.add((name, peer))
                self._is_news = True
        return silent

    def changes(self) -> dict[str, Member]:
        """The hosts that are not stored as they should be."""
        self.look()
        now = time.monotonic()
        running = {name for name, due in self._running_at.items() if due <= now}
        if not self._is_news and all(self._members[name].standing != LISTED for name in running):
            return {}
        self._is_news = False
        carried = self._southbound.gateway_counts()
        seen = Evidence(up=self._up, down=self._down, running=running, carried=carried)
        judged = standing.judge(self._members, seen)
        return {name: member for name, member in judged.items() if member != self._members[name]}


def _watched(members: Mapping[str, Member]) -> set[Tunnel]:
    return {(name, peer) for name, member in members.items() for peer in member.watched_peers}
