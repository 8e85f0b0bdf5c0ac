"""Turns chassis into agents, and decides which are alive.

A heartbeat is a rise of `nb_cfg`, which northd copies south and each host copies back. A host is
dead when it has left one unanswered for too long. The clock starts when the heartbeat reaches the
southbound database, so a stalled northd makes no host look dead.
"""

import time

from kaon.ovn.southbound import Southbound
from kaon.ovsdb.client import Operation
from kaon.ovsdb.replica import Columns
from kaon.rest.context import timestamp
from kaon.store.transaction import Row

HEARTBEAT: Operation = {
    "op": "mutate",
    "table": "NB_Global",
    "where": [],
    "mutations": [["nb_cfg", "+=", 1]],
}


class Hosts:
    def __init__(self, southbound: Southbound, stored: list[Row], down_seconds: int) -> None:
        # So a host is dead at most `down_seconds` after its last answer.
        self.interval = down_seconds / 3
        self._patience = down_seconds - self.interval
        self._southbound = southbound
        self._recorded = {agent["id"]: agent for agent in stored}
        self._answers = southbound.answers
        self._deadlines: dict[str, float] = {}

    def news(self) -> dict[str, Row]:
        """A report on each agent that is not as last recorded."""
        now = time.monotonic()
        overdue = any(deadline <= now for deadline in self._deadlines.values())
        if not (self._southbound.hosts_changed or overdue):
            return {}
        self._southbound.hosts_changed = False
        chassis, answers = self._southbound.chassis, self._southbound.answers
        gone = self._recorded.keys() - chassis.keys()
        reports: dict[str, Row] = {name: {"alive": False} for name in gone}
        for name, row in chassis.items():
            reports[name] = _describe(row) | self._liveness(name, answers.get(name), now)
        self._answers = answers
        self._deadlines = {
            n: t for n, t in self._deadlines.items() if reports.get(n, {}).get("alive")
        }
        changed = {
            name: report
            for name, report in reports.items()
            if not report.items() <= self._recorded.get(name, {}).items()
        }
        self._recorded.update(changed)
        return changed

    def forget(self, name: str) -> bool:
        """After an admin deleted the agent. True if it is dead; if not, it will be news again."""
        self._southbound.hosts_changed = True
        return not self._recorded.pop(name, {}).get("alive")

    def _liveness(self, name: str, answer: int | None, now: float) -> Row:
        last = self._recorded.get(name)
        answered = last is None or answer != self._answers.get(name)
        current = answer is not None and answer >= self._southbound.heartbeat
        if answered or current:
            self._deadlines.pop(name, None)
        alive = answered or current or bool(last and last["alive"])
        if alive and not current:
            alive = now < self._deadlines.setdefault(name, now + self._patience)
        # Neutron writes this one with a space and no zone.
        fresh = timestamp().replace("T", " ").removesuffix("Z")
        heard = last["heartbeat_timestamp"] if last and not answered else fresh
        return {"alive": alive, "heartbeat_timestamp": heard}


def _describe(chassis: Columns) -> Row:
    config = chassis["other_config"]
    options = dict(
        item.strip().partition("=")[::2] for item in config.get("ovn-cms-options", "").split(",")
    )
    mappings = config.get("ovn-bridge-mappings", "")
    is_gateway = "enable-chassis-as-gw" in options
    return {
        "agent_type": "OVN Controller Gateway agent" if is_gateway else "OVN Controller agent",
        "binary": "ovn-controller",
        "host": chassis["hostname"][:255],
        "availability_zone": options.get("availability-zones", "").replace(":", ", ")[:255],
        "configurations": {"chassis_name": chassis["name"], "bridge-mappings": mappings},
        "physnets": [item.partition(":")[0].strip() for item in mappings.split(",") if ":" in item],
        "datapath_type": config.get("datapath-type", "")[:64] or "system",
    }
