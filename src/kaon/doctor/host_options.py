"""What a chassis's options ask for, and it does not get."""

from collections.abc import Iterator

from kaon.doctor.findings import ERROR, WARNING, Finding, shell
from kaon.doctor.hosts import subject
from kaon.networking.model.agents import CHASSIS, Agent
from kaon.networking.model.chassis_options import CARD_SERIAL, EXTPORT_HOST, missed_by_ovn

_SHOW_OPTIONS = "ovs-vsctl get Open_vSwitch . external_ids:ovn-cms-options"


def check(agents: list[Agent]) -> Iterator[Finding]:
    for agent in agents:
        if agent.kind is CHASSIS and agent.alive:
            if missed := missed_by_ovn(str(agent.configurations.get("bridge-mappings", ""))):
                yield _misread(agent, missed)
            for option, difference in _differences(agent):
                yield Finding(
                    "host-option-unhonoured",
                    WARNING,
                    subject(agent),
                    f"Its ovn-cms-options has {option}, but {difference}.",
                    f"If you can do without that, take the option out on {agent.host}.",
                    _SHOW_OPTIONS,
                )


def _differences(agent: Agent) -> Iterator[tuple[str, str]]:
    is_extport_host = agent.configurations.get(EXTPORT_HOST)
    if agent.configurations.get(CARD_SERIAL):
        yield CARD_SERIAL, "no remote-managed port will bind to this SmartNIC"
    if is_extport_host and not agent.physnets:
        yield EXTPORT_HOST, "it maps no physnet, and so answers the DHCP of no external port"


def _misread(agent: Agent, physnets: list[str]) -> Finding:
    mended = ",".join(f"{physnet}:{bridge}" for physnet, bridge in agent.bridges.items())
    return Finding(
        "physnet-misread",
        ERROR,
        subject(agent),
        f"Ports bind on {', '.join(physnets)}, but get no traffic: ovn-controller takes a space in"
        " ovn-bridge-mappings for part of a name, and stops at an entry that is incomplete.",
        f"On {agent.host}, write the mappings without those.",
        shell("ovs-vsctl set Open_vSwitch .", f'external_ids:ovn-bridge-mappings="{mended}"'),
    )
