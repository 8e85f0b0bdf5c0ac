"""Ports that bypass the host's switch. A gateway host on their physnet answers their DHCP."""

from hashlib import blake2b

from sqlalchemy import select

from kaon.networking.agents.tables import GATEWAY_AGENT, agents
from kaon.networking.ports import binding
from kaon.networking.ports.tables import ports
from kaon.store.transaction import Row, Transaction

MAX_SERVERS = 3

_ALL = select(ports.c.id).where(
    ports.c["binding:host_id"] > "",
    ~binding.on_switch(ports.c["binding:vif_type"]),
    ports.c["binding:vif_type"] != binding.FAILED,
)


def is_external(port: Row) -> bool:
    return port["binding:vif_type"] in binding.OUTSIDE_THE_SWITCH


def all_ids(tx: Transaction) -> list[str]:
    return tx.scalars(_ALL)


def load_servers(tx: Transaction, rows: list[Row]) -> None:
    """Give each such port its `dhcp_hosts`, best first. It has its `segment`."""
    external = list(filter(is_external, rows))
    gateways = tx.find(agents, agent_type=GATEWAY_AGENT, admin_state_up=True) if external else []
    for port in external:
        # Networks spread over the hosts, and a host that comes or goes moves only its own.
        ranked = sorted(
            (blake2b(f"{port['network_id']} {agent['id']}".encode()).digest(), agent["id"])
            for agent in gateways
            if port["segment"]["physical_network"] in agent["physnets"]
        )
        port["dhcp_hosts"] = [name for _, name in ranked[:MAX_SERVERS]]
