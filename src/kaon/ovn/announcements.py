"""Has a floating IP announced again when its MAC changes and its host does not.

It has a MAC of its own while it is distributed, and its gateway's otherwise. ovn-controller
announces an address only when that comes to its host. So if the guest is on the gateway's host, the
upstream router would keep the old MAC for as long as its ARP cache lasts, which may be hours.

The gateway therefore falls quiet: its floating IPs leave the list of what hosts announce, which
does nothing to their packets. Once its host has seen that, they return, and count as new.
"""

import math
import time
from collections.abc import Collection, Mapping
from typing import NamedTuple

from kaon.networking.model.ports import PORTS
from kaon.networking.model.routers import ROUTER_LINKS
from kaon.ovn.compile.routers import port_name
from kaon.ovn.northbound import Northbound
from kaon.ovn.southbound import Southbound
from kaon.ovsdb.replica import Change, Columns
from kaon.settings import Settings
from kaon.store.database import Database
from kaon.store.transaction import Transaction

# For a host that does not answer.
QUIET_MOST_SECONDS = 10


class _Address(NamedTuple):
    # The UUID of the gateway's row.
    gateway: str | None
    ip: str


class _Answerer(NamedTuple):
    """Both are None where the gateway answers."""

    mac: str | None = None
    port_id: str | None = None


class _Quiet(NamedTuple):
    until: float
    # The first that is sent after OVN has the change.
    heartbeat: float = math.inf


class Announcements:
    def __init__(
        self, database: Database, settings: Settings, north: Northbound, south: Southbound
    ) -> None:
        self._database, self._northbound, self._southbound = database, north, south
        self._answerers = {uuid: _answerer(row) for uuid, row in north.tables["NAT"].items()}
        if settings.distributes_floating_ips or any(map(any, self._answerers.values())):
            north.listeners.append(self._on_change)
        else:
            self._answerers = {}
        # Of the addresses whose rows have changed since the last look.
        self._before: dict[_Address, _Answerer] = {}
        self._after: dict[_Address, _Answerer] = {}
        left_quiet = database.read(lambda tx: ROUTER_LINKS.find(tx, announces=False))
        self._quiet = {link.port_id: _Quiet(_deadline()) for link in left_quiet}
        self._needs_heartbeat = False

    def after_changes(self, port_ids: Collection[str]) -> None:
        for port_id in self._quiet.keys() & port_ids:
            [sent] = (row["nb_cfg"] for row in self._northbound.tables["NB_Global"].values())
            self._quiet[port_id] = self._quiet[port_id]._replace(heartbeat=sent + 1)
            self._needs_heartbeat = True

    def need_heartbeat(self) -> bool:
        is_needed, self._needs_heartbeat = self._needs_heartbeat, False
        return is_needed

    def changes(self) -> dict[str, bool]:
        """The gateways that are to fall quiet, or to announce again."""
        changes = {}
        for port_id, quiet in list(self._quiet.items()):
            answer = self._southbound.answers.get(self._southbound.carrier(port_id) or "", 0)
            if answer >= quiet.heartbeat or time.monotonic() > quiet.until:
                changes[port_id] = True
                del self._quiet[port_id]
        for port_id in self._with_unannounced_macs():
            changes[port_id], self._quiet[port_id] = False, _Quiet(_deadline())
        return changes

    def _with_unannounced_macs(self) -> set[str]:
        before, after, self._before, self._after = self._before, self._after, {}, {}
        # Each changed address with the port that it is distributed to, or was.
        changed = {
            address: str(now.port_id or before[address].port_id)
            for address, now in after.items()
            if before.get(address, now).mac != now.mac
        }
        ports = self._database.read(lambda tx: PORTS.by_id(tx, changed.values())) if changed else {}
        found, south = set(), self._southbound
        for address, port_id in changed.items():
            if row := self._northbound.tables["Logical_Router_Port"].get(address.gateway or ""):
                gateway_id = row["name"].removeprefix(port_name(""))
                bound_to = ports[port_id].binding_host_id if port_id in ports else ""
                is_coming = bound_to == south.claims([gateway_id]).get(gateway_id)
                is_there = south.holder(port_id) == south.carrier(gateway_id)
                if south.carrier(gateway_id) and (is_there or is_coming):
                    found.add(gateway_id)
        return found

    def _on_change(self, change: Change) -> None:
        if change.table != "NAT":
            return
        address = _Address(change.row["gateway_port"], change.row["external_ip"])
        if former := self._answerers.pop(change.uuid, None):
            self._before.setdefault(address, former)
        if not change.deleted:
            self._answerers[change.uuid] = self._after[address] = _answerer(change.row)


def record(tx: Transaction, announces: Mapping[str, bool]) -> None:
    PORTS.lock(tx, announces.keys())
    for port_id, is_on in announces.items():
        tx.update(ROUTER_LINKS.sql, {"announces": is_on}, port_id=port_id)
    PORTS.mark(tx, announces)


def _answerer(row: Columns) -> _Answerer:
    mac = row["external_mac"]
    return _Answerer(mac, row["logical_port"] if mac else None)


def _deadline() -> float:
    return time.monotonic() + QUIET_MOST_SECONDS
