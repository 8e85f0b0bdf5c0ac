"""Hosts that are dead, half joined, or no longer cabled as their ports need."""

from collections import Counter, defaultdict
from collections.abc import Iterator

from sqlalchemy import func, select

from kaon.doctor import host_commands
from kaon.doctor.findings import ERROR, WARNING, Finding, Subject, shell
from kaon.networking.agents import kinds
from kaon.networking.agents.hosts import Host
from kaon.networking.agents.kinds import CHASSIS, OVS, SRIOV
from kaon.networking.ports import binding
from kaon.networking.ports.tables import ports
from kaon.networking.segments.tables import segments
from kaon.rest.context import Context
from kaon.store.transaction import Row
from kaon.wording import counted

_PLACE = ports.c[binding.HOST], ports.c["binding:vif_type"], segments.c.physical_network
_BOUND = (
    select(*_PLACE, func.count())
    .join_from(ports, segments, ports.c.segment_id == segments.c.id)
    .where(ports.c[binding.HOST] > "")
    .group_by(*_PLACE)
)
_MAPPING_OPTIONS = {
    CHASSIS: host_commands.MAPPINGS,
    OVS: "bridge_mappings",
    SRIOV: "physical_device_mappings",
}


def subject(agent: Row) -> Subject:
    return Subject("agent", agent["id"], agent["host"])


def _serving(host: Host, vif_type: str) -> Row | None:
    """The agent on which ports of this VIF type depend."""
    if vif_type in binding.ON_THE_SWITCH:
        return host.agents.get(OVS) or host.agents.get(CHASSIS)
    return host.agents.get(SRIOV) if vif_type == binding.VIRTUAL_FUNCTION else None


def check(ctx: Context, agents: list[Row], hosts: dict[str, Host]) -> Iterator[Finding]:
    load: Counter[tuple[str, bool]] = Counter()
    for name, vif_type, physnet, count in ctx.tx.tuples(_BOUND):
        if agent := _serving(hosts[name], vif_type):
            load[name, kinds.of(agent) is SRIOV] += count
            if physnet and physnet not in agent["physnets"]:
                yield _unmapped(agent, physnet, count)
    live = defaultdict(list)
    for agent in agents:
        if agent["alive"]:
            live[agent["host"], kinds.of(agent)].append(agent["id"])
    for agent in agents:
        name, kind = agent["host"], kinds.of(agent)
        bound = load[name, kind is SRIOV]
        if not agent["alive"]:
            if live[name, kind]:
                yield _replaced(agent)
            elif agent["admin_state_up"] or bound:  # else it was emptied for repairs
                yield _dead(agent, bound)
        elif len(live[name, kind]) > 1:
            yield _namesake(agent)
        elif kind is OVS and ctx.settings.ovn_northbound and CHASSIS not in hosts[name].agents:
            yield _without_chassis(agent)


def _dead(agent: Row, bound: int) -> Finding:
    return Finding(
        "host-dead",
        ERROR,
        subject(agent),
        f"The {agent['agent_type']} was last heard at {agent['heartbeat_timestamp']} UTC, so no new"
        f" port binds there. It has {counted(bound, 'port')}.",
        f"If {agent['host']} is gone for good, delete the agent. If not, start it there.",
        host_commands.restart(kinds.of(agent)),
    )


def _replaced(agent: Row) -> Finding:
    return Finding(
        "host-replaced",
        WARNING,
        subject(agent),
        "This chassis is dead, and a live one has its host name, as after a reinstallation.",
        "Delete the old one.",
        shell("openstack network agent delete --", agent["id"]),
    )


def _namesake(agent: Row) -> Finding:
    return Finding(
        "host-name-shared",
        ERROR,
        subject(agent),
        "Another live chassis has the same host name, so a binding cannot tell them apart.",
        "On one of them, set the name that Nova has for it.",
        "ovs-vsctl set Open_vSwitch . external_ids:hostname=NAME",
    )


def _without_chassis(agent: Row) -> Finding:
    return Finding(
        "host-without-chassis",
        ERROR,
        subject(agent),
        "The agent reports, but no OVN chassis has its host name, so no port binds there.",
        f"On {agent['host']}, see that ovn-controller runs and reaches the southbound database.",
        host_commands.restart(CHASSIS),
    )


def _unmapped(agent: Row, physnet: str, count: int) -> Finding:
    kind = kinds.of(agent)
    entry = f"{physnet}:{'NIC' if kind is SRIOV else 'BRIDGE'}"
    return Finding(
        "physnet-unmapped",
        ERROR,
        subject(agent),
        f"The host no longer maps {physnet}, on which it has {counted(count, 'port')}.",
        *host_commands.configure(agent, _MAPPING_OPTIONS[kind], entry),
    )
