"""Hosts' metadata agents, which speak through the southbound database: their beats, and the ports
that wait for them.

An agent copies each heartbeat, as its chassis does. One that stops is found by the chore that
finds any silent agent. Neutron's own agents do not say whom they serve, so no port waits for them.
"""

import time
from collections.abc import Collection, Mapping
from contextlib import suppress
from uuid import UUID, uuid5

from kaon.networking.model.agents import AGENTS, METADATA, STOCK_PROGRAM, AgentReport
from kaon.networking.model.metadata import (
    HEARTBEAT_KEY,
    MAX_PROBLEM,
    PROBLEM_KEY,
    SERVED_PREFIX,
    STARTED_KEY,
    STOCK_HEARTBEAT_KEYS,
)
from kaon.ovn.southbound import Chassis, Southbound
from kaon.settings import Settings
from kaon.store.database import Database

_HEARTBEAT_KEYS = HEARTBEAT_KEY, *STOCK_HEARTBEAT_KEYS


class MetadataAgents:
    def __init__(self, southbound: Southbound, database: Database, settings: Settings) -> None:
        self._southbound, self._database, self._settings = southbound, database, settings
        self._heard_at: dict[str, float] = {}
        self._waiting: set[str] = set()
        # One that has died has left its keys, with an old heartbeat.
        southbound.metadata_beats &= {
            name
            for name in southbound.metadata_beats
            if str(southbound.heartbeat) in map(southbound.labels(name).get, _HEARTBEAT_KEYS)
        }

    def beats(self) -> list[AgentReport]:
        """Of those that were heard since the last call."""
        southbound = self._southbound
        if not (names := southbound.metadata_beats):
            return []
        southbound.metadata_beats, chassis = set(), southbound.chassis
        if not all(map(self._is_alive, names)) or any(map(self._is_stock, names)):
            self.look_again()
        self._heard_at |= dict.fromkeys(names, time.monotonic())
        return [_report(chassis[name], southbound.labels(name)) for name in names & chassis.keys()]

    def look_again(self) -> None:
        """After an agent came back, or was deleted."""
        self._southbound.changed_ports.update(self._waiting)
        self._waiting.clear()

    def unserved(self, chassis_by_port: Mapping[str, str | None]) -> set[str]:
        """The ports whose chassis has an agent, dead or alive, that does not answer them yet."""
        if not self._settings.metadata:
            return set()
        lacking = {
            port_id: _agent_id(name)
            for port_id, name in chassis_by_port.items()
            if name and self._southbound.has_guest(port_id) and not self._serves(name, port_id)
        }
        self._waiting -= chassis_by_port.keys()
        if not lacking:
            return set()
        listed = self._database.read(lambda tx: AGENTS.by_id(tx, lacking.values()))
        waiting = {port_id for port_id, agent_id in lacking.items() if agent_id in listed}
        self._waiting |= waiting
        return waiting

    def unserved_by_holders(self, port_ids: Collection[str]) -> set[str]:
        return self.unserved({port_id: self._southbound.holder(port_id) for port_id in port_ids})

    def _serves(self, name: str, port_id: str) -> bool:
        is_told = SERVED_PREFIX + port_id in self._southbound.labels(name)
        return (is_told and self._is_alive(name)) or self._is_stock(name)

    def _is_stock(self, name: str) -> bool:
        return _stock_program(self._southbound.labels(name)) is not None

    def _is_alive(self, name: str) -> bool:
        heard_at = self._heard_at.get(name)
        return bool(heard_at and time.monotonic() - heard_at < self._settings.agent_down_seconds)


def _agent_id(chassis_name: str) -> str:
    """As Neutron's agent on that chassis has it."""
    chassis_id = uuid5(METADATA.namespace, chassis_name)
    with suppress(ValueError):
        chassis_id = UUID(chassis_name)
    return str(uuid5(chassis_id, "metadata_agent"))


def _stock_program(labels: Mapping[str, str]) -> str | None:
    """A host that has changed its agent keeps the other's key, with an older heartbeat."""
    beats = {key: labels[key] for key in _HEARTBEAT_KEYS if key in labels}
    newest = max(beats, key=lambda key: (len(beats[key]), beats[key]), default="")  # as numbers
    return STOCK_HEARTBEAT_KEYS.get(newest)


def _report(chassis: Chassis, labels: Mapping[str, str]) -> AgentReport:
    stock, problem = _stock_program(labels), labels.get(PROBLEM_KEY, "")[:MAX_PROBLEM]
    said = {STOCK_PROGRAM: stock} if stock else {"problem": problem}
    return AgentReport(
        id=_agent_id(chassis.name),
        agent_type=METADATA.agent_type,
        binary=METADATA.binary,
        host=chassis.hostname[:255],
        configurations={"chassis_name": chassis.name, **said},
        started_at=None if stock else labels.get(STARTED_KEY, "")[:32],
        devices=(),
        slots={},
    )
