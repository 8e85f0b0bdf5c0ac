"""The gateway hosts that stand in for a port that bypasses its own host's switch.

The first of them answers the port's DHCP, and OVN lets no other host route for it. The router's
replies come from its gateway's host, which is where the physnet's switches then send the port's
frames. So behind a router, the port has that gateway's hosts, in the same order.
"""

from hashlib import blake2b

from sqlalchemy import select

from kaon.networking.agents import standing
from kaon.networking.agents.tables import GATEWAY_AGENT, agents
from kaon.networking.ports import external
from kaon.networking.ports.tables import ports
from kaon.networking.routers import spreading, topology
from kaon.networking.routers.tables import router_ports, routers
from kaon.store.schema import among
from kaon.store.transaction import Row, Transaction

_ROUTERS_ON = (
    select(router_ports.c.router_id)
    .join_from(router_ports, ports)
    .where(among(ports.c.network_id, "ids"), ~router_ports.c.is_gateway)
    .distinct()
)


def routers_on(tx: Transaction, network_ids: set[str]) -> list[str]:
    """Those with an interface on one of these networks."""
    return tx.scalars(_ROUTERS_ON, ids=network_ids)


def load_hosts(tx: Transaction, rows: list[Row]) -> None:
    """Give each such port its `dhcp_hosts`, best first. It has its surroundings."""
    if not (served := list(filter(external.is_external, rows))):
        return
    offered = tx.find(agents, agent_type=GATEWAY_AGENT, admin_state_up=True)
    nearby = list(tx.by_id(routers, routers_on(tx, {p["network_id"] for p in served})).values())
    topology.load(tx, nearby)
    for port in served:
        hosts = _reaching(port, _gateway_hosts(port, nearby))
        # Networks spread over the hosts, and a host that comes or goes moves only its own.
        hosts = hosts or sorted(_reaching(port, offered), key=lambda host: _lot(port, host))
        port["dhcp_hosts"] = [host["id"] for host in standing.usable(hosts)[: spreading.LIVE_HOSTS]]


def _gateway_hosts(port: Row, nearby: list[Row]) -> list[Row]:
    """Of several routers, that of the port's default route counts."""
    subnets = {subnet["id"]: subnet for subnet in topology.subnets_of([port])}
    ranked = {
        (ip["ip_address"] != ip["subnet"]["gateway_ip"], router["id"]): router["gateways"][0]
        for router in nearby
        if router["gateways"]
        for interface in router["interfaces"]
        for ip in interface["fixed_ips"]
        if ip["subnet_id"] in subnets
    }
    return list(ranked[min(ranked)]["hosts"]) if ranked else []


def _reaching(port: Row, hosts: list[Row]) -> list[Row]:
    return [host for host in hosts if port["segment"]["physical_network"] in host["physnets"]]


def _lot(port: Row, host: Row) -> bytes:
    return blake2b(f"{port['network_id']} {host['id']}".encode()).digest()
