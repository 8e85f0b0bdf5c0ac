"""Keeps each gateway port's list of hosts: in the request that makes it, and as hosts change.

A new port reaches OVN with its whole list. One that gains a backup later is claimed by two hosts
for a moment, which can leave its BFD session stuck.

Where an admin has chosen a router's hosts, a port gets just those that can carry it. Others stand
in only while none of those lives, and never one that the admin removed.
"""

from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Mapping
from typing import NamedTuple

import msgspec
from sqlalchemy import and_, func, or_, select

from kaon.networking.model.agents import AGENTS, GATEWAY_AGENT, Agent
from kaon.networking.model.ports import PORTS
from kaon.networking.model.routers import (
    GATEWAY_HOSTS,
    ROUTER_LINKS,
    ROUTERS,
    GatewayHost,
    HostChoice,
    RouterLink,
)
from kaon.networking.model.segments import SEGMENTS
from kaon.networking.subjects import zones
from kaon.networking.subjects.routers import spreading
from kaon.networking.subjects.routers.external_ports import IS_EXTERNAL
from kaon.settings import Settings
from kaon.store.schema import among
from kaon.store.transaction import Transaction

_link, _host = ROUTER_LINKS.c, GATEWAY_HOSTS.c
_other_segment, _interface = SEGMENTS.sql.alias(), PORTS.sql.alias()

_LOAD = select(_host.agent_id, _host.rank, func.count()).group_by(_host.agent_id, _host.rank)
_FIRST_POSITION = (
    select(func.min(_other_segment.c.position))
    .where(_other_segment.c.network_id == PORTS.c.network_id)
    .correlate(PORTS.sql)
    .scalar_subquery()
)
_ITS_SEGMENT = (SEGMENTS.c.network_id == PORTS.c.network_id) & or_(
    SEGMENTS.c.id == PORTS.c.segment_id,
    and_(PORTS.c.segment_id.is_(None), SEGMENTS.c.position == _FIRST_POSITION),
)
_GATEWAYS = (
    select(_link.router_id, _link.port_id, SEGMENTS.c.physical_network)
    .add_columns(ROUTERS.c.availability_zone_hints, ROUTERS.c.host_choice)
    .join_from(ROUTER_LINKS.sql, PORTS.sql)
    .join(ROUTERS.sql, ROUTERS.c.id == _link.router_id)
    .outerjoin(SEGMENTS.sql, _ITS_SEGMENT)
    .where(_link.is_gateway)
    .order_by(_link.router_id, _link.position)
)
_GATEWAYS_OF = _GATEWAYS.where(among(_link.router_id, "ids"))
# The ports that bypass their host's switch, by the routers that they are behind.
SERVED = (
    select(_link.router_id, PORTS.c.id.label("port_id"), SEGMENTS.c.physical_network)
    .join_from(ROUTER_LINKS.sql, _interface, _interface.c.id == _link.port_id)
    .join(PORTS.sql, PORTS.c.network_id == _interface.c.network_id)
    .join(SEGMENTS.sql, _ITS_SEGMENT)
    .where(~_link.is_gateway, IS_EXTERNAL)
    .subquery()
)
_BEHIND = (
    select(_link.router_id, _interface.c.network_id)
    .join_from(ROUTER_LINKS.sql, _interface, _interface.c.id == _link.port_id)
    .where(among(_link.router_id, "ids"), ~_link.is_gateway)
    .distinct()  # or a network's ports would be read again for each interface on it
    .subquery()
)
_SERVED_PHYSNETS = (
    select(_BEHIND.c.router_id, SEGMENTS.c.physical_network)
    .join_from(_BEHIND, PORTS.sql, PORTS.c.network_id == _BEHIND.c.network_id)
    .join(SEGMENTS.sql, _ITS_SEGMENT)
    .where(IS_EXTERNAL)
    .distinct()
)
_PHYSNETS = (
    select(SEGMENTS.c.physical_network).join_from(PORTS.sql, SEGMENTS.sql, _ITS_SEGMENT).distinct()
)
_EXTERNAL_PHYSNETS = _PHYSNETS.where(IS_EXTERNAL)
_GATEWAY_PHYSNETS = _PHYSNETS.join(ROUTER_LINKS.sql, _link.port_id == PORTS.c.id).where(
    _link.is_gateway
)
_CARRIED_BY = (
    select(ROUTER_LINKS.sql)
    .join(GATEWAY_HOSTS.sql, _host.port_id == _link.port_id)
    .where(among(_host.agent_id, "agent_ids"))
)
_MULTIHOMED = (
    select(_link.router_id)
    .where(_link.is_gateway)
    .group_by(_link.router_id)
    .having(func.count() > 1)
    .correlate(None)
)
_LAST_LIVE_HOSTS = (
    select(func.min(_host.agent_id))
    .join_from(GATEWAY_HOSTS.sql, AGENTS.sql, AGENTS.c.id == _host.agent_id)
    .join(ROUTER_LINKS.sql, _link.port_id == _host.port_id)
    .where(AGENTS.c.alive, _link.router_id.in_(_MULTIHOMED))
    .group_by(_host.port_id)
    .having(func.count() == 1)
)


class _Gateway(NamedTuple):
    router_id: str
    port_id: str
    physnet: str | None
    hints: tuple[str, ...]
    choice: HostChoice


def lock(tx: Transaction) -> None:
    """Before a gateway's port is deleted, since whoever has this lock may be giving it hosts."""
    tx.lock_name("gateway hosts")


def schedule(
    tx: Transaction, settings: Settings, router_ids: Collection[str] | None = None
) -> None:
    """The gateways of these routers, or of all."""
    lock(tx)
    found = tx.tuples(_GATEWAYS if router_ids is None else _GATEWAYS_OF, ids=router_ids)
    by_router = defaultdict(list)
    for row in found:
        gateway = msgspec.convert(row, _Gateway)
        by_router[gateway.router_id].append(gateway)
    offered = AGENTS.find(tx, agent_type=GATEWAY_AGENT, admin_state_up=True)
    load = Counter({(agent_id, rank): count for agent_id, rank, count in tx.tuples(_LOAD)})
    planner = _Planner(offered, spreading.SCHEDULERS[settings.gateway_scheduler], load)
    ranked = GATEWAY_HOSTS.group_by(tx, "port_id", (port_id for _, port_id, *_ in found))
    served = served_physnets(tx, by_router.keys())
    for router_id, own in by_router.items():
        before = [[host.agent_id for host in ranked[gateway.port_id]] for gateway in own]
        after = planner.lists(own, before, served.get(router_id, ()))
        for gateway, old, new in zip(own, before, after, strict=True):
            if new != old:
                _save(tx, gateway.port_id, new)
                ROUTERS.mark(tx, [router_id])


class _Planner:
    def __init__(
        self, offered: list[Agent], scheduler: spreading.Scheduler, load: spreading.Load
    ) -> None:
        self._offered, self._scheduler, self._load = offered, scheduler, load
        self._alive = {agent.id for agent in offered if agent.alive}

    def lists(
        self, gateways: list[_Gateway], before: list[list[str]], served: Collection[str]
    ) -> list[list[str]]:
        """The hosts of each of one router's gateways."""
        hints, choice = gateways[0].hints, gateways[0].choice
        hosts = zones.within(hints, self._offered)
        fits = [reaching(hosts, {gateway.physnet}) for gateway in gateways]
        in_zones = zones.of_hosts(hints, hosts)
        if choice.is_made:
            return self._as_chosen(choice, fits, before, in_zones)
        # A host that cannot also serve the ports behind the router is only a last resort.
        serving = reaching(hosts, served)
        slots = [
            spreading.Slot(list(old), fit & serving or fit, in_zones)
            for old, fit in zip(before, fits, strict=True)
        ]
        self._scheduler(slots, self._alive, self._load)
        for old, fit, slot in zip(before, fits, slots, strict=True):
            spare = [*(host for host in old if host in fit), *sorted(fit & self._alive)]
            last_resorts = [host for host in dict.fromkeys(spare) if host not in slot.fit]
            slot.hosts += last_resorts[: spreading.shortfall(slot, self._alive)]
        return [slot.hosts for slot in slots]

    def _as_chosen(
        self,
        choice: HostChoice,
        fits: list[set[str]],
        before: list[list[str]],
        in_zones: Mapping[str, frozenset[str]],
    ) -> list[list[str]]:
        is_spread = len(fits) > 1 and not choice.is_ordered
        slots = []
        for old, fit in zip(before, fits, strict=True):
            chosen = [host for host in choice.best_first if host in fit]
            kept = [host for host in old if host in chosen] if is_spread else []
            slots.append(spreading.Slot(list(dict.fromkeys(kept + chosen)), set(chosen)))
        if is_spread:
            self._scheduler(slots, self._alive, Counter())
        for old, fit, slot in zip(before, fits, slots, strict=True):
            if choice.priorities and self._alive.isdisjoint(slot.hosts):
                stand_ins = spreading.Slot([*old], fit - {*choice.removed, *slot.hosts}, in_zones)
                self._scheduler([stand_ins], self._alive, self._load)
                slot.hosts += stand_ins.hosts
        return [slot.hosts for slot in slots]


def carried_by(tx: Transaction, agent_ids: Collection[str]) -> list[RouterLink]:
    """The gateways that list one of these hosts."""
    return ROUTER_LINKS.all(tx, _CARRIED_BY, agent_ids=agent_ids)


def last_live_hosts(tx: Transaction) -> set[str]:
    """Hosts whose death OVN would not notice, though the router has another gateway to use."""
    return set(tx.scalars(_LAST_LIVE_HOSTS))


def served_physnets(tx: Transaction, router_ids: Collection[str]) -> dict[str, set[str]]:
    """For each of these routers that has ports behind it that bypass their host's switch."""
    physnets = defaultdict(set)
    for router_id, physnet in tx.tuples(_SERVED_PHYSNETS, ids=router_ids):
        physnets[router_id].add(physnet)
    return dict(physnets)


def physnets_in_use(tx: Transaction) -> set[str | None]:
    """Those on which a port needs a gateway host. None stands for the tunnels."""
    return {*tx.scalars(_GATEWAY_PHYSNETS), *tx.scalars(_EXTERNAL_PHYSNETS)}


def reaching(hosts: Iterable[Agent], physnets: Collection[str | None]) -> set[str]:
    """The names of those that reach all of these."""
    return {host.id for host in hosts if {None, *host.physnets}.issuperset(physnets)}


def _save(tx: Transaction, port_id: str, hosts: list[str]) -> None:
    GATEWAY_HOSTS.delete(tx, port_id=port_id)
    ranked = (GatewayHost(port_id=port_id, rank=n, agent_id=host) for n, host in enumerate(hosts))
    GATEWAY_HOSTS.insert(tx, ranked)
