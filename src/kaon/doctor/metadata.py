"""Hosts whose guests get no metadata."""

from collections import Counter
from collections.abc import Callable, Iterator

from sqlalchemy import func, select

from kaon.doctor import host_commands, hosts
from kaon.doctor.findings import ERROR, WARNING, Alternative, Finding
from kaon.networking.model.agents import CHASSIS, METADATA, Agent
from kaon.networking.model.context import Context
from kaon.networking.model.hosts import Host
from kaon.networking.model.port_addresses import locate
from kaon.networking.model.ports import ON_THE_SWITCH, PORTS
from kaon.networking.subjects.routers import external_ports
from kaon.store.transaction import Transaction
from kaon.wording import counted

_GUESTS = (
    select(PORTS.c.binding_host_id, func.count())
    .where(
        PORTS.c.binding_host_id > "",
        PORTS.c.binding_vif_type.in_(ON_THE_SWITCH),
        ~PORTS.c.device_owner.startswith("network:"),
    )
    .group_by(PORTS.c.binding_host_id)
)


def check(
    ctx: Context, agents: list[Agent], known: dict[str, Host], audible: Callable[[Agent], bool]
) -> Iterator[Finding]:
    """`audible` says whether OVN has been able to carry an agent's heartbeats."""
    own = [agent for agent in agents if agent.kind is METADATA]
    if not ctx.settings.metadata:
        yield from map(_unused, own)
        return
    guests: Counter[str] = Counter(dict(ctx.tx.tuples(_GUESTS))) + _stood_in_for(ctx.tx, agents)
    for name, count in guests.items():
        chassis = known[name].agents.get(CHASSIS)
        if chassis and chassis.alive and METADATA not in known[name].agents:
            yield _missing(chassis, count)
    for agent in own:
        chassis = known[agent.host].agents.get(CHASSIS)
        if agent.alive:
            if problem := agent.configurations.get("problem"):
                yield _troubled(agent, str(problem))
            elif agent.stock_program and not ctx.settings.neutron_labels:
                yield _unlabelled(agent)
        elif not chassis or known[agent.host].agents[METADATA].alive:
            yield _leftover(agent)
        elif chassis.alive and audible(agent):  # else the whole host is named
            yield _dead(agent, guests[agent.host])


def _stood_in_for(tx: Transaction, agents: list[Agent]) -> Counter[str]:
    """How many SR-IOV and bare-metal ports each host serves."""
    ports = PORTS.find_among(tx, "id", external_ports.all_ids(tx))
    serving = external_ports.serving_hosts(tx, locate(tx, ports))
    host_of = {agent.id: agent.host for agent in agents}
    return Counter(host_of[chassis[0]] for chassis in serving.values() if chassis)


def _missing(chassis: Agent, count: int) -> Finding:
    return Finding(
        "metadata-unserved",
        ERROR,
        hosts.subject(chassis),
        f"The host has no metadata agent, so the guests on its {counted(count, 'port')} get no key"
        " and no user data.",
        f"Install the agent's unit on {chassis.host}, and start it.",
        host_commands.INSTALL_METADATA,
        chassis.host,
    )


def _unlabelled(agent: Agent) -> Finding:
    return Finding(
        "metadata-unserved",
        ERROR,
        hosts.subject(agent),
        f"The host runs {agent.stock_program}, which finds no network without Neutron's labels.",
        "Set [kaon] neutron_labels = true and restart the server. Or run Kaon's agent instead.",
        f"systemctl disable --now {agent.stock_program} && {host_commands.INSTALL_METADATA}",
        agent.host,
    )


def _dead(agent: Agent, count: int) -> Finding:
    waiting = "" if agent.stock_program else ", and no port there turns ACTIVE"
    return Finding(
        "metadata-unserved",
        ERROR,
        hosts.subject(agent),
        f"The metadata agent was last heard at {agent.heartbeat_timestamp} UTC. The guests on the"
        f" host's {counted(count, 'port')} get no metadata{waiting}.",
        f"Start it on {agent.host}.",
        host_commands.restart_metadata(agent),
        agent.host,
        alternative=Alternative("If that host is to do without, delete it.", hosts.deletion(agent)),
    )


def _leftover(agent: Agent) -> Finding:
    return Finding(
        "metadata-leftover",
        WARNING,
        hosts.subject(agent),
        "This metadata agent is dead, and its chassis has been deleted or replaced.",
        "Delete it.",
        hosts.deletion(agent),
    )


def _troubled(agent: Agent, problem: str) -> Finding:
    return Finding(
        "metadata-failing",
        ERROR,
        hosts.subject(agent),
        f"The metadata agent says: {problem}",
        f"Mend that. If it takes a change to the agent's file, restart it on {agent.host}.",
        host_commands.restart(METADATA),
        agent.host,
    )


def _unused(agent: Agent) -> Finding:
    return Finding(
        "metadata-off",
        WARNING,
        hosts.subject(agent),
        "The host has a metadata agent, but the server has the service off.",
        "Set [kaon] metadata = true and restart the server. Or stop the agent, and delete it.",
        hosts.deletion(agent),
    )
