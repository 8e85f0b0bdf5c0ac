"""Keeps each gateway port's list of hosts: in the request that makes it, and as hosts change.

A new port reaches OVN with its whole list. One that gains a backup later is claimed by two hosts
for a moment, which can leave its BFD session stuck.
"""

from collections import Counter, defaultdict
from collections.abc import Collection

from sqlalchemy import and_, func, or_, select

from kaon.networking.agents.tables import GATEWAY_AGENT, agents
from kaon.networking.ports import external
from kaon.networking.ports.tables import ports
from kaon.networking.routers import spreading
from kaon.networking.routers.tables import gateway_hosts, router_ports
from kaon.networking.segments.tables import segments
from kaon.settings import Settings
from kaon.store.schema import among
from kaon.store.transaction import Row, Transaction

_LOAD = select(*gateway_hosts.c["agent_id", "rank"], func.count()).group_by(
    *gateway_hosts.c["agent_id", "rank"]
)
_other = segments.alias()
_FIRST_POSITION = (
    select(func.min(_other.c.position))
    .where(_other.c.network_id == ports.c.network_id)
    .correlate(ports)
    .scalar_subquery()
)
_ITS_SEGMENT = or_(
    segments.c.id == ports.c.segment_id,
    and_(ports.c.segment_id.is_(None), segments.c.position == _FIRST_POSITION),
)
_GATEWAYS = (
    select(*router_ports.c["router_id", "port_id"], segments.c.physical_network)
    .join_from(router_ports, ports)
    .outerjoin(segments, and_(segments.c.network_id == ports.c.network_id, _ITS_SEGMENT))
    .where(router_ports.c.is_gateway)
    .order_by(*router_ports.c["router_id", "position"])
)
_GATEWAYS_OF = _GATEWAYS.where(among(router_ports.c.router_id, "ids"))
_interface = ports.alias()
# The ports that bypass their host's switch, by the routers that they are behind.
SERVED = (
    select(router_ports.c.router_id, ports.c.id.label("port_id"), segments.c.physical_network)
    .join_from(router_ports, _interface, _interface.c.id == router_ports.c.port_id)
    .join(ports, ports.c.network_id == _interface.c.network_id)
    .join(segments, and_(segments.c.network_id == ports.c.network_id, _ITS_SEGMENT))
    .where(~router_ports.c.is_gateway, external.IS_EXTERNAL)
    .subquery()
)
_SERVED_PHYSNETS = (
    select(*SERVED.c["router_id", "physical_network"])
    .where(among(SERVED.c.router_id, "ids"))
    .distinct()
)
_PHYSNETS = (
    select(segments.c.physical_network)
    .join_from(ports, segments, and_(segments.c.network_id == ports.c.network_id, _ITS_SEGMENT))
    .distinct()
)
_EXTERNAL_PHYSNETS = _PHYSNETS.where(external.IS_EXTERNAL)
_GATEWAY_PHYSNETS = _PHYSNETS.join(router_ports, router_ports.c.port_id == ports.c.id).where(
    router_ports.c.is_gateway
)
_CARRIED_BY = (
    select(*router_ports.c["router_id", "port_id"])
    .join(gateway_hosts, gateway_hosts.c.port_id == router_ports.c.port_id)
    .where(among(gateway_hosts.c.agent_id, "agent_ids"))
)
_MULTIHOMED = (
    select(router_ports.c.router_id)
    .where(router_ports.c.is_gateway)
    .group_by(router_ports.c.router_id)
    .having(func.count() > 1)
    .correlate(None)
)
_LAST_LIVE_HOSTS = (
    select(func.min(gateway_hosts.c.agent_id))
    .join_from(gateway_hosts, agents, agents.c.id == gateway_hosts.c.agent_id)
    .join(router_ports, router_ports.c.port_id == gateway_hosts.c.port_id)
    .where(agents.c.alive, router_ports.c.router_id.in_(_MULTIHOMED))
    .group_by(gateway_hosts.c.port_id)
    .having(func.count() == 1)
)


def schedule(
    tx: Transaction, settings: Settings, router_ids: Collection[str] | None = None
) -> None:
    """The gateways of these routers, or of all."""
    tx.lock_name("gateway hosts")
    gateways = tx.all(_GATEWAYS) if router_ids is None else tx.all(_GATEWAYS_OF, ids=router_ids)
    offered = tx.find(agents, agent_type=GATEWAY_AGENT, admin_state_up=True)
    alive = {agent["id"] for agent in offered if agent["alive"]}
    load = Counter({(agent_id, rank): count for agent_id, rank, count in tx.tuples(_LOAD)})
    ranked = tx.group_among(gateway_hosts, "port_id", [gateway["port_id"] for gateway in gateways])
    by_router = defaultdict(list)
    for gateway in gateways:
        by_router[gateway["router_id"]].append(gateway)
    served = served_physnets(tx, by_router.keys())
    for router_id, own in by_router.items():
        before = [[row["agent_id"] for row in ranked[gateway["port_id"]]] for gateway in own]
        fit = [mapping(offered, {gateway["physical_network"]}) for gateway in own]
        # A host that cannot also serve the ports behind the router is only a last resort.
        serving = mapping(offered, served.get(router_id, ()))
        slots = [
            spreading.Slot(list(hosts), able & serving or able)
            for hosts, able in zip(before, fit, strict=True)
        ]
        spreading.SCHEDULERS[settings.gateway_scheduler](slots, alive, load)
        for gateway, hosts, able, slot in zip(own, before, fit, slots, strict=True):
            spare = [*(host for host in hosts if host in able), *sorted(able & alive)]
            last_resorts = [host for host in dict.fromkeys(spare) if host not in slot.fit]
            slot.hosts += last_resorts[: spreading.shortfall(slot, alive)]
            if slot.hosts != hosts:
                _save(tx, gateway["port_id"], slot.hosts)
                tx.mark("router", [router_id])


def carried_by(tx: Transaction, agent_ids: Collection[str]) -> list[Row]:
    """The `router_id` and `port_id` of each gateway that lists one of these hosts."""
    return tx.all(_CARRIED_BY, agent_ids=agent_ids)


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


def mapping(offered: list[Row], physnets: Collection[str | None]) -> set[str]:
    """The hosts that reach all of these."""
    return {a["id"] for a in offered if {None, *a["physnets"]}.issuperset(physnets)}


def _save(tx: Transaction, port_id: str, hosts: list[str]) -> None:
    tx.delete(gateway_hosts, port_id=port_id)
    rows = ({"port_id": port_id, "rank": rank, "agent_id": host} for rank, host in enumerate(hosts))
    tx.insert(gateway_hosts, rows)
