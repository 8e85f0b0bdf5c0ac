"""Ports that carry no packet, and show in the southbound database whether a tunnel is up.

Each lists a gateway host and, after it, one peer. So that host claims it just while BFD on their
tunnel is up, and the two keep up that BFD even when no gateway lists both.
"""

from collections.abc import Sequence

from kaon.networking.model.agents import Agent
from kaon.ovn.rows import NbRow, named, place, uuid_of

PREFIX = "kaon-tunnel-"


def port_name(chassis: str, peer: str) -> str:
    return PREFIX + uuid_of("Logical_Switch_Port", f"{chassis} {peer}")


def ranked_group(name: str, key: str, chassis_names: Sequence[str]) -> list[NbRow]:
    """An `HA_Chassis_Group`, then its members."""
    group = named("HA_Chassis_Group", name)
    inside = frozenset({place(group.table, group.key, "ha_chassis")})
    members = (
        NbRow("HA_Chassis", f"{key} {one}", {"chassis_name": one, "priority": 100 - rank}, inside)
        for rank, one in enumerate(chassis_names)
    )
    return [group, *members]


def agent_rows(agent: Agent) -> list[NbRow]:
    if not agent.watched_peers:
        return []
    rows = [switch := named("Logical_Switch", f"kaon-tunnels-{agent.id}")]
    for peer in agent.watched_peers:
        name = port_name(agent.id, peer)
        rows += (group := ranked_group(name, name, [agent.id, peer]))
        on_switch = place(switch.table, switch.key, "ports")
        columns = {"type": "external", "ha_chassis_group": group[0].uuid}
        rows.append(named("Logical_Switch_Port", name, on_switch, **columns))
    return rows
