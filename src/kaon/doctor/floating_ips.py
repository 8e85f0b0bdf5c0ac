"""Hosts whose settings keep floating IPs on their gateways, though they are to be distributed."""

from collections import defaultdict
from collections.abc import Iterator
from hashlib import sha256

from kaon.doctor import host_commands, hosts
from kaon.doctor.findings import WARNING, Cure, Finding
from kaon.networking.model.agents import AGENTS, OVS, Agent
from kaon.networking.model.chassis_options import ROUTER_MACS
from kaon.networking.model.hosts import Host
from kaon.networking.model.routers import FLOATING_IPS
from kaon.networking.model.topology import topologies_by_id
from kaon.networking.subjects.routers import distribution
from kaon.networking.subjects.routers.distribution import NO_ROUTER_MAC, UNMAPPED
from kaon.store.transaction import Transaction
from kaon.wording import counted


def check(tx: Transaction, known: dict[str, Host]) -> Iterator[Finding]:
    kept = FLOATING_IPS.find_among(tx, "centralized_reason", [UNMAPPED, NO_ROUTER_MAC])
    routers = topologies_by_id(tx, (floating.router_id for floating in kept))
    addresses = defaultdict(list)
    obstacles = distribution.obstacles(tx, kept, routers)
    for floating in kept:
        if obstacle := obstacles.get(floating.id):
            for gap in obstacle.gaps:
                key = gap.chassis.id, gap.physnet, obstacle.reason
                addresses[key].append(floating.floating_ip_address)
    agents = AGENTS.by_id(tx, (agent_id for agent_id, *_ in addresses))
    for (agent_id, physnet, reason), own in sorted(addresses.items()):
        chassis = agents[agent_id]
        if reason == UNMAPPED:
            lack = f"It does not map {physnet}"
            agent = known[chassis.host].agents.get(OVS, chassis)
            cure = hosts.map_physnet(agent, physnet)
        else:
            lack = f"It has no MAC of its own with which to route the networks on {physnet}"
            entry = f"{physnet}:{_some_mac(chassis, physnet)}"
            command = host_commands.add_to_switch(ROUTER_MACS, entry)
            cure = Cure(
                f"On {chassis.host}, set one that no other host has.", command, chassis.host
            )
        held = f"{counted(len(own), 'floating IP')}, such as {min(own)},"
        cause = f"{lack}, so the traffic of {held} passes through a gateway host."
        yield Finding("floating-ip-centralized", WARNING, hosts.subject(chassis), cause, *cure)


def _some_mac(chassis: Agent, physnet: str) -> str:
    """Locally administered, and the same at each run."""
    return f"0e:{sha256(f'{chassis.id} {physnet}'.encode()).digest()[:5].hex(':')}"
