"""A host, as the agents that share its name, and the tokens that speak for it."""

from collections import defaultdict
from collections.abc import Collection, Mapping
from typing import Annotated

from kaon.networking.model.agents import AGENTS, CHASSIS, OVS, SRIOV, Agent, AgentKind, kind_for
from kaon.networking.model.base import Identified, Indexed, Timestamp
from kaon.networking.model.objects import ObjectTable
from kaon.networking.model.ports import Port
from kaon.store.tables import Column, Value
from kaon.store.transaction import Transaction


class Host(Value):
    agents: Mapping[AgentKind, Agent] = {}

    def plugging(self, port: Port) -> Agent | None:
        """The agent whose mappings say which networks the port can be on here."""
        if (kind := kind_for(port)) is OVS:
            return self.agents.get(OVS) or self.agents.get(CHASSIS)
        return self.agents.get(SRIOV) if kind else None

    def offering(self, port: Port) -> Agent | None:
        """The agent whose offer the port's guarantees come out of."""
        if kind_for(port) is OVS and not self.offers_by_agent:
            return self.agents.get(CHASSIS)
        return self.plugging(port)

    @property
    def runs_dpdk(self) -> bool:
        """Whether guests reach its switch through vhost-user sockets."""
        chassis = self.agents.get(CHASSIS)
        if not (chassis and chassis.configurations.get("dpdk")):
            return False
        return chassis.datapath_type == "netdev"

    @property
    def offers_by_agent(self) -> bool:
        """The Open vSwitch agent and the chassis have the same NICs, so only one offer counts."""
        return OVS in self.agents and bool(self.agents[OVS].resource_options)


def hosts_named(tx: Transaction, names: Collection[str]) -> dict[str, Host]:
    """An unknown name gives a host without agents."""
    hosts: dict[str, Host] = defaultdict(Host)
    # A reinstalled host has a new chassis beside its old, dead one. The live one counts.
    for agent in sorted(AGENTS.find_among(tx, "host", names), key=lambda agent: agent.alive):
        hosts[agent.host] = Host(agents={**hosts[agent.host].agents, agent.kind: agent})
    return hosts


class HostToken(Identified):
    host: Indexed
    digest: Annotated[str, Column(64, unique=True)]
    created_at: Timestamp = ""


HOST_TOKENS = ObjectTable("host_tokens", HostToken, noun="host_token")
