"""Turns chassis into agents, and decides which are alive.

A heartbeat is a rise of `nb_cfg`, which northd copies south and each host copies back. A host is
dead when it has left one unanswered for too long. The clock starts when the heartbeat reaches the
southbound database, so a stalled northd makes no host look dead.
"""

import math
import time
from functools import lru_cache

import msgspec

from kaon.networking.model import chassis_options
from kaon.networking.model.agents import (
    CHASSIS,
    GATEWAY_AGENT,
    Agent,
    ChassisReport,
    Enforced,
    as_reported,
    heartbeat_time,
)
from kaon.networking.model.enforcement import Enforcement
from kaon.ovn.southbound import Chassis, Southbound
from kaon.ovsdb.client import Operation
from kaon.settings import Settings
from kaon.store.tables import replace

HEARTBEAT: Operation = {
    "op": "mutate",
    "table": "NB_Global",
    "where": [],
    "mutations": [["nb_cfg", "+=", 1]],
}


class ChassisMonitor:
    def __init__(self, southbound: Southbound, stored: list[Agent], settings: Settings) -> None:
        self._southbound = southbound
        self._settings = settings
        self._recorded = {agent.id: agent for agent in stored}
        self._answers = southbound.answers
        self._closely_watched: set[str] = set()
        # Since when each live host has owed an answer.
        self._late_since: dict[str, float] = {}

    @property
    def interval(self) -> float:
        """Between heartbeats. A host has twice as long to answer, so it dies within three."""
        return self._down_seconds(bool(self._closely_watched)) / 3

    @property
    def dead(self) -> set[str]:
        return {name for name, agent in self._recorded.items() if not agent.alive}

    def watch_closely(self, names: set[str]) -> None:
        """These hosts drop traffic until their death is noticed, so they get less time."""
        self._closely_watched = names

    def give_up_on(self, names: set[str]) -> None:
        """Others have lost their tunnels to these hosts, so they get no more time to answer."""
        self._late_since |= dict.fromkeys(names, -math.inf)

    def news(self) -> tuple[dict[str, ChassisReport | None], set[str]]:
        """Reports on the agents that are not as recorded, and those that did more than answer.

        The report on one whose chassis is gone is None.
        """
        now, southbound = time.monotonic(), self._southbound
        if not (
            southbound.hosts_changed or any(self._is_overdue(n, now) for n in self._late_since)
        ):
            return {}, set()
        southbound.hosts_changed = False
        answers, enforcement = southbound.answers, southbound.enforcement
        reports: dict[str, ChassisReport | None] = dict.fromkeys(self._recorded)
        for name, chassis in southbound.chassis.items():
            alive, heard_at = self._liveness(name, answers.get(name), now)
            reports[name] = _report(chassis, alive, heard_at, _enforced(enforcement.get(name, "")))
        self._answers = answers
        live = {name for name, report in reports.items() if report and report.alive}
        self._late_since = {name: since for name, since in self._late_since.items() if name in live}
        changed, altered = {}, set()
        for name, report in reports.items():
            before = self._recorded.get(name)
            agent = as_reported(before, report) if report else _gone(self._recorded[name])
            if agent != before:
                changed[name], self._recorded[name] = report, agent
                if not before or _without_routine(before) != _without_routine(agent):
                    altered.add(name)
        return changed, altered

    def forget(self, name: str) -> bool:
        """After an admin deleted the agent. True if it is dead; if not, it will be news again."""
        self._southbound.hosts_changed = True
        agent = self._recorded.pop(name, None)
        return not (agent and agent.alive)

    def _down_seconds(self, closely: bool) -> int:
        usual = self._settings.agent_down_seconds
        return min(usual, self._settings.gateway_down_seconds) if closely else usual

    def _is_overdue(self, name: str, now: float) -> bool:
        patience = self._down_seconds(name in self._closely_watched) * 2 / 3
        return now >= self._late_since[name] + patience

    def _liveness(self, name: str, answer: int | None, now: float) -> tuple[bool, str]:
        """Whether it lives, and when it was last heard."""
        last = self._recorded.get(name)
        answered = last is None or answer != self._answers.get(name)
        current = answer is not None and answer >= self._southbound.heartbeat
        if answered or current:
            self._late_since.pop(name, None)
        alive = answered or current or bool(last and last.alive)
        if alive and not current:
            self._late_since.setdefault(name, now)
            alive = not self._is_overdue(name, now)
        return alive, last.heartbeat_timestamp if last and not answered else heartbeat_time()


def _gone(agent: Agent) -> Agent:
    return replace(agent, alive=False)


def _without_routine(agent: Agent) -> Agent:
    return replace(agent, heartbeat_timestamp="", enforcement=Enforced())


@lru_cache(maxsize=4096)  # every host's is looked at whenever one answers a heartbeat
def _enforced(text: str) -> Enforced:
    """What cannot be read counts as silence."""
    try:
        word = msgspec.json.decode(text, type=Enforcement)
    except (msgspec.DecodeError, RecursionError):
        return Enforced()
    return Enforced(rates=word.rates, lapses=tuple(word.lapses), by_agent=word.by_agent)


def _report(chassis: Chassis, alive: bool, heard_at: str, enforced: Enforced) -> ChassisReport:
    config = chassis.other_config
    options = chassis_options.cms_options(config.get("ovn-cms-options", ""))
    mappings = config.get("ovn-bridge-mappings", "")
    bridges = chassis_options.bridge_mappings(mappings)
    # Open vSwitch lists this type only once it has started DPDK.
    runs_dpdk = "dpdkvhostuserclient" in config.get("iface-types", "").split(",")
    extras = {
        "dpdk": runs_dpdk,
        chassis_options.EXTPORT_HOST: options.is_extport_host,
        chassis_options.CARD_SERIAL: options.card_serial_number,
        chassis_options.OTHER_OPTIONS: options.others,
        chassis_options.ROUTER_MACS: config.get(chassis_options.ROUTER_MACS),
    }
    shown = {key: value for key, value in extras.items() if value}
    return ChassisReport(
        id=chassis.name,
        agent_type=GATEWAY_AGENT if options.is_gateway else CHASSIS.agent_type,
        binary=CHASSIS.binary,
        host=chassis.hostname[:255],
        alive=alive,
        heartbeat_timestamp=heard_at,
        availability_zone=", ".join(options.zones)[:255],
        configurations={"chassis_name": chassis.name, "bridge-mappings": mappings, **shown},
        physnets=tuple(bridges),
        bridges=bridges,
        datapath_type=config.get("datapath-type", "")[:64] or "system",
        resource_options=options.offer,
        enforcement=enforced,
    )
