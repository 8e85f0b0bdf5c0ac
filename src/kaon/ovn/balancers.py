"""The members of Octavia's load balancers that have a floating IP.

Such a member's replies must pass the gateway, so its own floating IP cannot be distributed. Octavia
takes that out of the NAT row, and Kaon must not put it back. Only OVN knows the members, and rows
follow from the store alone, so the controller copies them there.
"""

import re
from collections.abc import Collection, Mapping

from kaon.networking.model.port_addresses import fixed_ips_of
from kaon.networking.model.routers import FLOATING_IPS, FloatingIp
from kaon.ovn.northbound import Northbound
from kaon.ovsdb.replica import Change
from kaon.settings import Settings
from kaon.store import facts
from kaon.store.database import Database
from kaon.store.transaction import Transaction

REASON = "Its port is a member of a load balancer that has a floating IP."

# Each is followed by a subnet's ID and an address.
_FACT = "balanced "
_EXPOSING_KEYS = "neutron:vip_fip", "neutron:additional_vip_fips"
_MEMBER = re.compile(r"member_[^_,]*_([\d.]{7,15}):\d+_([-0-9a-f]{36})")


class Members:
    def __init__(self, database: Database, settings: Settings, northbound: Northbound) -> None:
        self._recorded: set[str] = set()
        self._by_balancer: dict[str, set[str]] = {}
        self._is_due = bool(settings.neutron_labels and settings.distributes_floating_ips)
        if self._is_due:
            self._recorded = set(database.read(lambda tx: facts.read_family(tx, _FACT)))
            for uuid, row in northbound.tables["Load_Balancer"].items():
                self._by_balancer[uuid] = _exposed(row["external_ids"])
            northbound.listeners.append(self._on_change)

    def changes(self) -> dict[str, bool]:
        """Since the last call: for each that came or went, whether it is one now."""
        if not self._is_due:
            return {}
        before, self._is_due = self._recorded, False
        self._recorded = set().union(*self._by_balancer.values())
        return {member: member in self._recorded for member in before ^ self._recorded}

    def _on_change(self, change: Change) -> None:
        if change.table == "Load_Balancer":
            before = self._by_balancer.pop(change.uuid, set())
            if now := set() if change.deleted else _exposed(change.row["external_ids"]):
                self._by_balancer[change.uuid] = now
            self._is_due |= now != before


def record(tx: Transaction, changes: Mapping[str, bool]) -> None:
    tx.delete_among(facts.facts, "name", [_FACT + member for member in changes])
    tx.insert(facts.facts, [{"name": _FACT + m, "value": ""} for m in changes if changes[m]])
    addresses = {member.split()[1] for member in changes}
    leading_there = FLOATING_IPS.find_among(tx, "fixed_ip_address", addresses)
    FLOATING_IPS.mark(tx, (floating.id for floating in leading_there))


def leading_to_members(tx: Transaction, floating_ips: Collection[FloatingIp]) -> set[str]:
    held = fixed_ips_of(tx, [each.port_id for each in floating_ips if each.port_id])
    names = {
        each.id: f"{_FACT}{ip.subnet_id} {ip.ip_address}"
        for each in floating_ips
        for ip in held[each.port_id or ""]
        if ip.ip_address == each.fixed_ip_address
    }
    known = {fact["name"] for fact in tx.find_among(facts.facts, "name", set(names.values()))}
    return {floating_id for floating_id, name in names.items() if name in known}


def _exposed(labels: Mapping[str, str]) -> set[str]:
    if not any(map(labels.get, _EXPOSING_KEYS)):
        return set()
    pools = (listed for key, listed in labels.items() if key.startswith("pool_"))
    return {f"{subnet} {address}" for pool in pools for address, subnet in _MEMBER.findall(pool)}
