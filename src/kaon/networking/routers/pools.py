"""The gateway hosts that back each other up: those of one physnet, while a port there needs one."""

from collections import defaultdict
from collections.abc import Mapping

from kaon.networking.agents import resource as agent_resource
from kaon.networking.agents.standing import Member
from kaon.networking.agents.tables import GATEWAY_AGENT, LISTED, agents
from kaon.networking.routers import scheduling
from kaon.store.transaction import Transaction

# Each pair costs two ports in OVN. In a larger pool, a host that survives is not left alone.
MAX_WATCHED_HOSTS = 8


def load(tx: Transaction) -> dict[str, Member]:
    """The hosts of the pools that are watched, and those that have only just left one."""
    chassis = agent_resource.stored(tx)
    offered = [a for a in chassis if a["agent_type"] == GATEWAY_AGENT and a["admin_state_up"]]
    peers: dict[str, set[str]] = defaultdict(set)
    for physnet in scheduling.physnets_in_use(tx) if len(offered) > 1 else ():
        if len(pool := scheduling.mapping(offered, {physnet})) <= MAX_WATCHED_HOSTS:
            for name in pool:
                peers[name] |= pool - {name}
    return {
        agent["id"]: Member(
            alive=agent["alive"],
            standing=agent["standing"],
            peers=frozenset(peers[agent["id"]]),
            watched_peers=frozenset(agent["watched_peers"]),
        )
        for agent in chassis
        if peers[agent["id"]] or agent["watched_peers"] or agent["standing"] != LISTED
    }


def save(tx: Transaction, members: Mapping[str, Member]) -> None:
    for name, member in sorted(members.items()):
        columns = {"standing": member.standing, "watched_peers": sorted(member.watched_peers)}
        tx.update(agents, columns, id=name)
    tx.mark("agent", members)
