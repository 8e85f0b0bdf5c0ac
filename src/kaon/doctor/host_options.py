"""What a chassis's options ask for, and it does not get."""

from collections.abc import Iterator
from dataclasses import replace

from kaon.doctor import host_commands
from kaon.doctor.findings import ERROR, WARNING, Finding
from kaon.doctor.hosts import subject
from kaon.networking.model.agents import CHASSIS, Agent
from kaon.networking.model.chassis_options import (
    CARD_SERIAL,
    EXTPORT_HOST,
    CmsOptions,
    missed_by_ovn,
)


def check(agents: list[Agent]) -> Iterator[Finding]:
    for agent in agents:
        if agent.kind is CHASSIS and agent.alive:
            if missed := missed_by_ovn(str(agent.configurations.get("bridge-mappings", ""))):
                yield _misread(agent, missed)
            for option, difference, without in _differences(agent):
                yield Finding(
                    "host-option-unhonoured",
                    WARNING,
                    subject(agent),
                    f"Its ovn-cms-options has {option}, but {difference}.",
                    f"If you can do without that, take the option out on {agent.host}.",
                    host_commands.set_options(without),
                    agent.host,
                )


def _differences(agent: Agent) -> Iterator[tuple[str, str, CmsOptions]]:
    """Each with the host's options less that one."""
    options = host_commands.options_of(agent)
    if options.card_serial_number:
        effect = "no remote-managed port will bind to this SmartNIC"
        yield CARD_SERIAL, effect, replace(options, card_serial_number="")
    if options.is_extport_host and not agent.physnets:
        effect = "it maps no physnet, and so answers the DHCP of no external port"
        yield EXTPORT_HOST, effect, replace(options, is_extport_host=False)


def _misread(agent: Agent, physnets: list[str]) -> Finding:
    mended = ",".join(f"{physnet}:{bridge}" for physnet, bridge in agent.bridges.items())
    return Finding(
        "physnet-misread",
        ERROR,
        subject(agent),
        f"Ports bind on {', '.join(physnets)}, but get no traffic: ovn-controller takes a space in"
        " ovn-bridge-mappings for part of a name, and stops at an entry that is incomplete.",
        f"On {agent.host}, write the mappings without those.",
        host_commands.set_in_switch(CHASSIS.mapping_option, mended),
        agent.host,
    )
