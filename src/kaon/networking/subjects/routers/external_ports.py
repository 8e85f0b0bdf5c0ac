"""Ports that bypass their host's switch, and the hosts that stand in for it.

The first of those answers the port's DHCP, and OVN lets no other host route for it. The router's
replies come from its gateway's host, which is where the physnet's switches then send the port's
frames. So behind a router, the port has that gateway's hosts, in the same order. Otherwise it has
those that are set aside for such ports or, if none of them is on its physnet, gateway hosts.
Those keep to the availability zones of its network.
"""

from collections import Counter
from collections.abc import Collection, Iterable, Sequence
from hashlib import blake2b

from sqlalchemy import Text, bindparam, cast, or_, select

from kaon.networking.model.agents import AGENTS, CHASSIS, GATEWAY_AGENT, Agent
from kaon.networking.model.chassis_options import EXTPORT_HOST
from kaon.networking.model.port_addresses import LocatedPort
from kaon.networking.model.ports import OUTSIDE_THE_SWITCH, PORTS
from kaon.networking.model.topology import Topology, routers_on, topologies_by_id, usable_hosts
from kaon.networking.subjects import zones
from kaon.networking.subjects.routers.spreading import LIVE_HOSTS
from kaon.store.schema import among
from kaon.store.transaction import Transaction

IS_EXTERNAL = or_(*(PORTS.c.binding_vif_type == kind for kind in OUTSIDE_THE_SWITCH))

_ALL = select(PORTS.c.id).where(PORTS.c.binding_host_id > "", IS_EXTERNAL)
_ON_NETWORK = _ALL.where(PORTS.c.network_id == bindparam("network_id"))
_NETWORKS = select(PORTS.c.network_id).where(among(PORTS.c.id, "ids"), IS_EXTERNAL)
_OFFERED = select(AGENTS.sql).where(
    AGENTS.c.binary == CHASSIS.binary,
    AGENTS.c.admin_state_up,
    (AGENTS.c.agent_type == GATEWAY_AGENT)
    | cast(AGENTS.c.configurations, Text).like(f"%{EXTPORT_HOST}%"),
)


def all_ids(tx: Transaction) -> list[str]:
    return tx.scalars(_ALL)


def on_network(tx: Transaction, network_id: str) -> list[str]:
    return tx.scalars(_ON_NETWORK, network_id=network_id)


def networks_of(tx: Transaction, port_ids: Collection[str]) -> set[str]:
    """Of those among these ports."""
    return set(tx.scalars(_NETWORKS, ids=port_ids))


def serving_hosts(tx: Transaction, ports: Iterable[LocatedPort]) -> dict[str, list[str]]:
    """For each such port among these, the names of its chassis, best first."""
    if not (external := [each for each in ports if each.port.is_external]):
        return {}
    offered = AGENTS.all(tx, _OFFERED)
    set_aside = [host for host in offered if host.configurations.get(EXTPORT_HOST)]
    gateways = [host for host in offered if host.agent_type == GATEWAY_AGENT]
    nearby = topologies_by_id(tx, routers_on(tx, {port.network.id for port in external})).values()

    def serving(port: LocatedPort) -> list[str]:
        hints = port.network.availability_zone_hints
        hosts = (
            _reaching(port, _gateway_hosts(port, nearby))
            or _drawn(port, _elsewhere(port, _reaching(port, zones.within(hints, set_aside))))
            or _drawn(port, _reaching(port, zones.within(hints, gateways)))
        )
        return [host.id for host in usable_hosts(hosts)[:LIVE_HOSTS]]

    return {port.id: serving(port) for port in external}


def _gateway_hosts(port: LocatedPort, nearby: Iterable[Topology]) -> Sequence[Agent]:
    """Of several routers, that of the port's default route counts."""
    subnet_ids = {subnet.id for subnet in port.subnets}
    ranked = {
        (address.ip_address != address.subnet.gateway_ip, topology.router.id): topology.gateways[0]
        for topology in nearby
        if topology.gateways
        for interface in topology.interfaces
        for address in interface.addresses
        if address.subnet.id in subnet_ids
    }
    return ranked[min(ranked)].hosts if ranked else []


def _reaching(port: LocatedPort, hosts: Iterable[Agent]) -> list[Agent]:
    return [host for host in hosts if port.physnet in host.physnets]


def _elsewhere(port: LocatedPort, hosts: list[Agent]) -> list[Agent]:
    """If there is a choice, since a card may not pass its functions' frames to its own host."""
    return [host for host in hosts if host.host != port.port.binding_host_id] or hosts


def _drawn(port: LocatedPort, hosts: list[Agent]) -> list[Agent]:
    """Networks spread over the hosts, and a host that comes or goes moves only its own.

    The first backups are in other zones.
    """
    turns: Counter[frozenset[str]] = Counter()
    places: dict[str, tuple[int, int]] = {}
    for host in sorted(hosts, key=lambda h: blake2b(f"{port.network.id} {h.id}".encode()).digest()):
        turns[host.zones] += 1
        places[host.id] = turns[host.zones], len(places)
    return sorted(hosts, key=lambda host: places[host.id])
