"""Stores where OVN translates each floating IP, and has that decided anew when hosts change."""

from collections.abc import Mapping
from typing import NamedTuple

from sqlalchemy import select

from kaon.networking.model.routers import FLOATING_IPS, ROUTER_LINKS, ROUTERS
from kaon.networking.subjects.routers import distribution
from kaon.ovn.compile.floating_ips import REASON_KEY
from kaon.ovn.northbound import Northbound
from kaon.ovn.rows import OWNER_KEY, Owner
from kaon.ovsdb.replica import Change
from kaon.settings import Settings
from kaon.store.database import Database
from kaon.store.schema import among
from kaon.store.transaction import Transaction

_floating = FLOATING_IPS.c
_WAYS = select(_floating.id, _floating.distributed, _floating.centralized_reason)
_WAYS_OF = _WAYS.where(among(_floating.id, "ids"))
_RECORDED = _WAYS.where(_floating.distributed | _floating.centralized_reason.is_not(None))
_WITH_GATEWAYS = select(ROUTER_LINKS.c.router_id).where(ROUTER_LINKS.c.is_gateway).distinct()


class Way(NamedTuple):
    distributed: bool = False
    centralized_reason: str | None = None


class FloatingIps:
    def __init__(self, database: Database, settings: Settings, northbound: Northbound) -> None:
        self._database, self._northbound = database, northbound
        self._is_on = settings.distributes_floating_ips
        self._due: set[str] = set(database.read(lambda tx: tx.scalars(_RECORDED)))
        self._reach = database.read(_reach) if self._is_on else {}
        if self._is_on or self._due:
            self._due.update(o.id for o in northbound.owned if o.kind == FLOATING_IPS.noun)
            northbound.listeners.append(self._on_change)

    def outdated(self) -> dict[str, Way]:
        """Those whose rows have changed, and are not as stored."""
        if not self._due:
            return {}
        ways, self._due = {key: self._way(key) for key in self._due}, set()
        stored = self._database.read(lambda tx: tx.tuples(_WAYS_OF, ids=ways))
        return {key: ways[key] for key, *way in stored if Way(*way) != ways[key]}

    def have_hosts_changed(self) -> bool:
        """In what they are connected to, since the last call."""
        before, self._reach = self._reach, self._database.read(_reach) if self._is_on else {}
        return before != self._reach

    def _way(self, floating_id: str) -> Way:
        owned = self._northbound.owned.get(Owner(FLOATING_IPS.noun, floating_id), {})
        for uuid in (uuid for uuid, table in owned.items() if table == "NAT"):
            row = self._northbound.tables["NAT"][uuid]
            return Way(bool(row["external_mac"]), row["external_ids"].get(REASON_KEY))
        return Way()

    def _on_change(self, change: Change) -> None:
        if change.table == "NAT":
            kind, _, key = change.row["external_ids"].get(OWNER_KEY, "").partition(" ")
            if kind == FLOATING_IPS.noun:
                self._due.add(key)


def record(tx: Transaction, ways: Mapping[str, Way]) -> None:
    FLOATING_IPS.lock(tx, ways.keys())
    for key, way in ways.items():
        FLOATING_IPS.set_fields(tx, key, **way._asdict())


def may_be_distributed(tx: Transaction, settings: Settings) -> bool:
    """Now, or in rows from before the setting was turned off."""
    return settings.distributes_floating_ips or bool(tx.scalars(_RECORDED))


def reconsider_all(tx: Transaction) -> None:
    ROUTERS.mark(tx, tx.scalars(_WITH_GATEWAYS))


def _reach(tx: Transaction) -> dict[str, tuple[set[str], set[str]]]:
    return {
        chassis.host: (distribution.connected(chassis), distribution.with_router_mac(chassis))
        for chassis in distribution.every_chassis(tx)
    }
