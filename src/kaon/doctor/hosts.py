"""Hosts that are dead, half joined, or no longer cabled as their ports need."""

from collections import Counter, defaultdict
from collections.abc import Iterator

from sqlalchemy import func, select

from kaon.doctor import host_commands
from kaon.doctor.findings import ERROR, WARNING, Alternative, Cure, Finding, Subject, blank, shell
from kaon.networking.model.agents import CHASSIS, OVS, SRIOV, Agent
from kaon.networking.model.context import Context
from kaon.networking.model.hosts import Host
from kaon.networking.model.ports import ON_THE_SWITCH, PORTS, VIRTUAL_FUNCTION
from kaon.networking.model.segments import SEGMENTS
from kaon.wording import counted

_PLACE = PORTS.c.binding_host_id, PORTS.c.binding_vif_type, SEGMENTS.c.physical_network
_BOUND = (
    select(*_PLACE, func.count())
    .join_from(PORTS.sql, SEGMENTS.sql, PORTS.c.segment_id == SEGMENTS.c.id)
    .where(PORTS.c.binding_host_id > "")
    .group_by(*_PLACE)
)


def subject(agent: Agent) -> Subject:
    return Subject("agent", agent.id, agent.host)


def deletion(agent: Agent) -> str:
    return shell("openstack network agent delete --", agent.id)


def enable(agent: Agent, when: str = "") -> Cure:
    command = shell("openstack network agent set --enable --", agent.id)
    return Cure(f"Enable {agent.host}{when}.", command)


def map_physnet(agent: Agent, physnet: str) -> Cure:
    entry = f"{physnet}:{blank('NIC' if agent.kind is SRIOV else 'BRIDGE')}"
    return host_commands.configure(agent, agent.kind.mapping_option, entry)


def _serving(host: Host, vif_type: str) -> Agent | None:
    """The agent on which ports of this VIF type depend."""
    if vif_type in ON_THE_SWITCH:
        return host.agents.get(OVS) or host.agents.get(CHASSIS)
    return host.agents.get(SRIOV) if vif_type == VIRTUAL_FUNCTION else None


def check(ctx: Context, agents: list[Agent], hosts: dict[str, Host]) -> Iterator[Finding]:
    load: Counter[tuple[str, bool]] = Counter()
    for name, vif_type, physnet, count in ctx.tx.tuples(_BOUND):
        if agent := _serving(hosts[name], vif_type):
            load[name, agent.kind is SRIOV] += count
            if physnet and physnet not in agent.physnets:
                yield _unmapped(agent, physnet, count)
    live = defaultdict(list)
    for agent in agents:
        if agent.alive:
            live[agent.host, agent.kind].append(agent.id)
    for agent in agents:
        name, kind = agent.host, agent.kind
        bound = load[name, kind is SRIOV]
        if not agent.alive:
            if live[name, kind]:
                yield _replaced(agent)
            elif agent.admin_state_up or bound:  # else it was emptied for repairs
                yield _dead(agent, bound)
        elif len(live[name, kind]) > 1:
            yield _namesake(agent)
        elif kind is OVS and ctx.settings.ovn_northbound and CHASSIS not in hosts[name].agents:
            yield _without_chassis(agent)


def _dead(agent: Agent, bound: int) -> Finding:
    return Finding(
        "host-dead",
        ERROR,
        subject(agent),
        f"The {agent.agent_type} was last heard at {agent.heartbeat_timestamp} UTC, so no new"
        f" port binds there. It has {counted(bound, 'port')}.",
        f"Start it on {agent.host}.",
        host_commands.restart(agent.kind),
        agent.host,
        alternative=Alternative(
            "If that host is gone for good, delete the agent.", deletion(agent)
        ),
    )


def _replaced(agent: Agent) -> Finding:
    return Finding(
        "host-replaced",
        WARNING,
        subject(agent),
        "This chassis is dead, and a live one has its host name, as after a reinstallation.",
        "Delete the old one.",
        deletion(agent),
    )


def _namesake(agent: Agent) -> Finding:
    return Finding(
        "host-name-shared",
        ERROR,
        subject(agent),
        "Another live chassis has the same host name, so a binding cannot tell them apart.",
        "On one of them, set the name that Nova has for it.",
        host_commands.set_in_switch("hostname", blank("NOVA_HOST")),
    )


def _without_chassis(agent: Agent) -> Finding:
    return Finding(
        "host-without-chassis",
        ERROR,
        subject(agent),
        "The agent reports, but no OVN chassis has its host name, so no port binds there.",
        f"On {agent.host}, see that ovn-controller runs and reaches the southbound database.",
        host_commands.restart(CHASSIS),
        agent.host,
    )


def _unmapped(agent: Agent, physnet: str, count: int) -> Finding:
    return Finding(
        "physnet-unmapped",
        ERROR,
        subject(agent),
        f"The host no longer maps {physnet}, on which it has {counted(count, 'port')}.",
        *map_physnet(agent, physnet),
    )
