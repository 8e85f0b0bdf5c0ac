"""Which gateway hosts OVN is told of. Those of one physnet are a pool, and watch each other.

ovn-controller carries a port that lists several hosts only while it has a live tunnel, and one that
lists it alone whatever happens. So the last of two hosts drops everything, until the other is left
out of the lists. Leaving a host out is safe only if it has let go, which it has in two cases:

- It answers heartbeats, and so will hear of it.
- Its tunnels went down while it was listed with others, so it dropped its ports by itself.

Once ovn-controller has lost the southbound database it changes no flow, so a silent host that a
tunnel still reaches keeps what it has, even if the tunnel goes later, unless two peers agree
that it has gone. So does one that was listed alone because the tunnels broke: if it then falls
silent, the fault has more likely spread than the host died.

A disabled host counts as absent. So when it is enabled, it is listed only once its tunnels are up.
"""

from collections import defaultdict
from collections.abc import Mapping, Set

from kaon.networking.model.agents import (
    ABSENT,
    AGENTS,
    CHASSIS,
    CUT_OFF,
    GATEWAY_AGENT,
    LISTED,
    STRANDED,
    UNREACHABLE,
)
from kaon.networking.subjects.routers import scheduling
from kaon.store.tables import Value, replace
from kaon.store.transaction import Transaction

# Each pair costs two ports in OVN. In a larger pool, a host that survives is not left alone.
MAX_WATCHED_HOSTS = 8

_HOLDING = (LISTED, STRANDED, UNREACHABLE)

# From one chassis to another, as the first sees it.
Tunnel = tuple[str, str]


class Member(Value):
    alive: bool
    standing: str
    # The gateway hosts with which it shares a physnet, and those whose tunnel it reports on.
    peers: frozenset[str]
    watched_peers: frozenset[str]
    is_drained: bool = False


class Evidence(Value):
    """From live hosts. A tunnel that is neither up nor down is still in doubt."""

    up: Set[Tunnel]
    down: Set[Tunnel]
    # The dead hosts whose tunnels have stayed up for longer than a death would leave them.
    running: Set[str]
    # How many gateways each host has claimed.
    carried: Mapping[str, int]


def load(tx: Transaction) -> dict[str, Member]:
    """The hosts of the pools that are watched, those that just left one, and the disabled."""
    chassis = AGENTS.find(tx, binary=CHASSIS.binary)
    offered = [a for a in chassis if a.agent_type == GATEWAY_AGENT and a.admin_state_up]
    drained = {a.id for a in chassis if a.agent_type == GATEWAY_AGENT and not a.admin_state_up}
    peers: dict[str, set[str]] = defaultdict(set)
    for physnet in scheduling.physnets_in_use(tx) if len(offered) > 1 else ():
        if len(pool := scheduling.reaching(offered, {physnet})) <= MAX_WATCHED_HOSTS:
            for name in pool:
                peers[name] |= pool - {name}
    return {
        agent.id: Member(
            alive=agent.alive,
            standing=agent.standing,
            peers=frozenset(peers[agent.id]),
            watched_peers=frozenset(agent.watched_peers),
            is_drained=agent.id in drained,
        )
        for agent in chassis
        if peers[agent.id] or agent.watched_peers or agent.standing != LISTED or agent.id in drained
    }


def save(tx: Transaction, members: Mapping[str, Member]) -> None:
    for name, member in sorted(members.items()):
        watched = sorted(member.watched_peers)
        AGENTS.set_fields(tx, name, standing=member.standing, watched_peers=watched)
    AGENTS.mark(tx, members)


def judge(members: Mapping[str, Member], seen: Evidence) -> dict[str, Member]:
    """The members as they should now be."""
    live = {name for name, member in members.items() if member.alive}
    standings = {name: _of_dead(name, members, seen) for name in members.keys() - live}

    def merit(name: str) -> tuple[bool, int, int, str]:
        reached = sum((name, peer) in seen.up for peer in members[name].peers & live)
        return members[name].standing != LISTED, -reached, -seen.carried.get(name, 0), name

    for name in sorted(live, key=merit):
        rivals = {peer for peer in members[name].peers if standings.get(peer) in _HOLDING}
        both_ways = {tunnel for peer in rivals for tunnel in ((name, peer), (peer, name))}
        if any(tunnel in seen.down for tunnel in both_ways if live.issuperset(tunnel)):
            standings[name] = CUT_OFF
        else:
            standings[name] = LISTED if both_ways <= seen.up else members[name].standing
    standings |= {name: ABSENT for name, member in members.items() if member.is_drained}
    # With no BFD towards it, such a host cannot regain a tunnel and take back what it last knew of.
    gone = {name for name in members.keys() - live if standings[name] == ABSENT}
    return {
        name: replace(
            member,
            standing=standings[name],
            watched_peers=frozenset() if name in gone else member.peers - gone,
        )
        for name, member in members.items()
    }


def _of_dead(name: str, members: Mapping[str, Member], seen: Evidence) -> str:
    peers = members[name].peers
    if not peers:
        return LISTED
    if name in seen.running and members[name].standing == LISTED:
        return STRANDED
    is_reached = any((peer, name) in seen.up for peer in peers)
    witnesses = sum((p, name) in seen.down for p in peers if members[p].standing != CUT_OFF)
    before = members[name].standing
    if before in (STRANDED, UNREACHABLE):
        return STRANDED if is_reached or not witnesses else ABSENT if witnesses > 1 else UNREACHABLE
    return ABSENT if before == LISTED and witnesses and not is_reached else before
