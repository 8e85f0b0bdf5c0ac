"""A host, as the agents that share its name."""

from collections import defaultdict
from collections.abc import Collection
from dataclasses import dataclass, field

from kaon.networking.agents import kinds
from kaon.networking.agents.kinds import CHASSIS, OVS, SRIOV, Kind
from kaon.networking.agents.tables import agents
from kaon.store.transaction import Row, Transaction


@dataclass
class Host:
    agents: dict[Kind, Row] = field(default_factory=dict)

    def plugging(self, port: Row) -> Row | None:
        """The agent whose mappings say which networks the port can be on here."""
        if (kind := kinds.for_port(port)) is OVS:
            return self.agents.get(OVS) or self.agents.get(CHASSIS)
        return self.agents.get(SRIOV) if kind else None

    def offering(self, port: Row) -> Row | None:
        """The agent whose offer the port's guarantees come out of."""
        if kinds.for_port(port) is OVS and not self.offers_by_agent:
            return self.agents.get(CHASSIS)
        return self.plugging(port)

    @property
    def runs_dpdk(self) -> bool:
        """Whether guests reach its switch through vhost-user sockets."""
        chassis = self.agents.get(CHASSIS)
        if not (chassis and chassis["configurations"].get("dpdk")):
            return False
        return bool(chassis["datapath_type"] == "netdev")

    @property
    def offers_by_agent(self) -> bool:
        """The Open vSwitch agent and the chassis have the same NICs, so only one offer counts."""
        return OVS in self.agents and bool(self.agents[OVS]["resource_options"])


def named(tx: Transaction, names: Collection[str]) -> dict[str, Host]:
    """An unknown name gives a host without agents."""
    hosts: dict[str, Host] = defaultdict(Host)
    # A reinstalled host has a new chassis beside its old, dead one. The live one counts.
    for agent in sorted(tx.find_among(agents, "host", names), key=lambda agent: agent["alive"]):
        hosts[agent["host"]].agents[kinds.of(agent)] = agent
    return hosts
