"""The commands that mend a host, to be run there."""

from dataclasses import replace

from kaon.doctor.findings import Cure, in_prose, quoted, shell
from kaon.networking.model.agents import (
    CHASSIS,
    GATEWAY_AGENT,
    METADATA,
    OVS,
    SRIOV,
    Agent,
    AgentKind,
)
from kaon.networking.model.chassis_options import (
    CARD_SERIAL,
    EXTPORT_HOST,
    OTHER_OPTIONS,
    CmsOptions,
)

CMS_OPTIONS = "ovn-cms-options"
INSTALL_METADATA = "systemctl enable --now kaon-agent-metadata"
# How `add_to_switch` starts to read what is there.
READING = "$(ovs-vsctl --if-exists get"

_UNITS = {
    CHASSIS: "ovn-controller",
    OVS: "kaon-agent-ovs",
    SRIOV: "kaon-agent-sriov",
    METADATA: "kaon-agent-metadata",
}


def restart(kind: AgentKind) -> str:
    return f"systemctl restart {_UNITS[kind]}"


def restart_metadata(agent: Agent | None) -> str:
    program = agent and agent.stock_program
    return f"systemctl restart {program}" if program else restart(METADATA)


def bring_back(agent: Agent) -> Cure:
    return Cure(f"Bring {agent.host} back.", restart(agent.kind), agent.host)


def set_in_switch(key: str, value: str) -> str:
    if not value or value.startswith('"'):  # ovs-vsctl takes any other as it stands
        value = '"' + value.replace("\\", "\\\\").replace('"', '\\"') + '"'
    return shell("ovs-vsctl set Open_vSwitch .", f"external_ids:{key}={value}")


def add_to_switch(key: str, entry: str) -> str:
    """Put an entry in one of Open vSwitch's lists, and keep those that are there."""
    column = f"Open_vSwitch . external_ids:{key}"
    others = f"""{READING} {column} | tr -d '"')"""
    return f'ovs-vsctl set {column}={quoted(f"{entry},")}"{others}"'


def options_of(chassis: Agent) -> CmsOptions:
    reported = chassis.configurations
    return CmsOptions(
        is_gateway=chassis.agent_type == GATEWAY_AGENT,
        is_extport_host=bool(reported.get(EXTPORT_HOST)),
        zones=tuple(filter(None, chassis.availability_zone.split(", "))),
        card_serial_number=str(reported.get(CARD_SERIAL, "")),
        offer=chassis.resource_options,
        others=str(reported.get(OTHER_OPTIONS, "")),
    )


def set_options(options: CmsOptions) -> str:
    """They are one value, so the command has to repeat all that stay."""
    return set_in_switch(CMS_OPTIONS, options.text)


def configure(agent: Agent, option: str, entry: str) -> Cure:
    """For an entry that an option of the host lacks."""
    host, kind, words = agent.host, agent.kind, in_prose(entry)
    if kind is not CHASSIS:
        remedy = f"On {host}, add {words} to the agent's {option} and restart it."
        return Cure(remedy, restart(kind), host)
    if option == CHASSIS.mapping_option:
        remedy = f"On {host}, map {entry.partition(':')[0]} to a bridge."
        return Cure(remedy, add_to_switch(option, entry), host)
    options, key = options_of(agent), entry.partition(":")[0]
    present = filter(None, map(str.strip, options.offer.get(option, "").split(";")))
    kept = [each for each in present if each.partition(":")[0].strip() != key]
    options = replace(options, offer={**options.offer, option: ";".join([*kept, entry])})
    return Cure(f"On {host}, add {words} to {option}.", set_options(options), host)
