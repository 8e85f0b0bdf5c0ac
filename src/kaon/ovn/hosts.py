"""Turns chassis into agents, and decides which are alive.

A heartbeat is a rise of `nb_cfg`, which northd copies south and each host copies back. A host is
dead when it has left one unanswered for too long. The clock starts when the heartbeat reaches the
southbound database, so a stalled northd makes no host look dead.
"""

import math
import re
import time
from functools import lru_cache

import msgspec

from kaon.networking.agents.enforcement import Enforcement
from kaon.networking.agents.heartbeats import stamp
from kaon.networking.agents.tables import GATEWAY_AGENT
from kaon.ovn.southbound import Southbound
from kaon.ovsdb.client import Operation
from kaon.ovsdb.replica import Columns
from kaon.settings import Settings
from kaon.store.transaction import Row

HEARTBEAT: Operation = {
    "op": "mutate",
    "table": "NB_Global",
    "where": [],
    "mutations": [["nb_cfg", "+=", 1]],
}


class Hosts:
    def __init__(self, southbound: Southbound, stored: list[Row], settings: Settings) -> None:
        self._southbound = southbound
        self._settings = settings
        self._recorded = {agent["id"]: agent for agent in stored}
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
        return {name for name, agent in self._recorded.items() if not agent["alive"]}

    def watch_closely(self, names: set[str]) -> None:
        """These hosts drop traffic until their death is noticed, so they get less time."""
        self._closely_watched = names

    def give_up_on(self, names: set[str]) -> None:
        """Others have lost their tunnels to these hosts, so they get no more time to answer."""
        self._late_since |= dict.fromkeys(names, -math.inf)

    def news(self) -> tuple[dict[str, Row], set[str]]:
        """Reports on the agents that are not as recorded, and those that did more than answer."""
        now = time.monotonic()
        if not self._southbound.hosts_changed and not any(
            self._is_overdue(n, now) for n in self._late_since
        ):
            return {}, set()
        self._southbound.hosts_changed = False
        chassis, answers = self._southbound.chassis, self._southbound.answers
        reports: dict[str, Row] = {name: {"alive": False} for name in self._recorded}
        enforcement = self._southbound.enforcement
        for name, row in chassis.items():
            reports[name] = _describe(row) | self._liveness(name, answers.get(name), now)
            reports[name]["enforcement"] = _enforcement(enforcement.get(name, ""))
        self._answers = answers
        self._late_since = {
            n: t for n, t in self._late_since.items() if reports.get(n, {}).get("alive")
        }
        changed, altered = {}, set()
        for name, report in reports.items():
            before = self._recorded.get(name, {})
            if differing := {key for key, value in report.items() if before.get(key) != value}:
                changed[name] = report
                self._recorded[name] = before | report
                if differing - {"heartbeat_timestamp", "enforcement"}:
                    altered.add(name)
        return changed, altered

    def forget(self, name: str) -> bool:
        """After an admin deleted the agent. True if it is dead; if not, it will be news again."""
        self._southbound.hosts_changed = True
        return not self._recorded.pop(name, {}).get("alive")

    def _down_seconds(self, closely: bool) -> int:
        usual = self._settings.agent_down_seconds
        return min(usual, self._settings.gateway_down_seconds) if closely else usual

    def _is_overdue(self, name: str, now: float) -> bool:
        patience = self._down_seconds(name in self._closely_watched) * 2 / 3
        return now >= self._late_since[name] + patience

    def _liveness(self, name: str, answer: int | None, now: float) -> Row:
        last = self._recorded.get(name)
        answered = last is None or answer != self._answers.get(name)
        current = answer is not None and answer >= self._southbound.heartbeat
        if answered or current:
            self._late_since.pop(name, None)
        alive = answered or current or bool(last and last["alive"])
        if alive and not current:
            self._late_since.setdefault(name, now)
            alive = not self._is_overdue(name, now)
        heard = last["heartbeat_timestamp"] if last and not answered else stamp()
        return {"alive": alive, "heartbeat_timestamp": heard}


@lru_cache(maxsize=4096)  # every host's is looked at whenever one answers a heartbeat
def _enforcement(text: str) -> Row:
    """What cannot be read counts as silence."""
    try:
        return dict(msgspec.to_builtins(msgspec.json.decode(text, type=Enforcement)))
    except (msgspec.DecodeError, RecursionError):
        return {}


def _pairs(text: str, separator: str) -> dict[str, str]:
    items = (item.partition(separator) for item in text.split(",") if item.strip())
    return {key.strip(): value.strip() for key, _, value in items}


def _offer(text: str) -> dict[str, str]:
    """Entries written with commas, as for Neutron's agents, stay with their option."""
    rejoined = re.sub(r",(?=[^,=]*:[^,=]*(,|$))", ";", text)
    return {k: v for k, v in _pairs(rejoined, "=").items() if k.startswith("resource_provider_")}


def _describe(chassis: Columns) -> Row:
    config = chassis["other_config"]
    options = _pairs(config.get("ovn-cms-options", ""), "=")
    mappings = config.get("ovn-bridge-mappings", "")
    bridges = _pairs(mappings, ":")
    is_gateway = "enable-chassis-as-gw" in options
    configurations: Row = {"chassis_name": chassis["name"], "bridge-mappings": mappings}
    # Open vSwitch lists this type only once it has started DPDK.
    if "dpdkvhostuserclient" in config.get("iface-types", "").split(","):
        configurations["dpdk"] = True
    return {
        "agent_type": GATEWAY_AGENT if is_gateway else "OVN Controller agent",
        "binary": "ovn-controller",
        "host": chassis["hostname"][:255],
        "availability_zone": options.get("availability-zones", "").replace(":", ", ")[:255],
        "configurations": configurations,
        "physnets": list(bridges),
        "bridges": bridges,
        "datapath_type": config.get("datapath-type", "")[:64] or "system",
        "resource_options": _offer(config.get("ovn-cms-options", "")),
    }
