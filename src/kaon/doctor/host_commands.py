"""The commands that mend a host, to be run there."""

from kaon.doctor.findings import quoted
from kaon.networking.model.agents import CHASSIS, METADATA, OVS, SRIOV, Agent, AgentKind

CMS_OPTIONS = "ovn-cms-options"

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


def add_to_switch(key: str, entry: str) -> str:
    """Put an entry in one of Open vSwitch's lists, and keep those that are there."""
    column = f"Open_vSwitch . external_ids:{key}"
    others = f"""$(ovs-vsctl --if-exists get {column} | tr -d '"')"""
    opening = quoted(f'"{entry},')
    return f'ovs-vsctl set {column}={opening}"{others}\\""'


def configure(agent: Agent, option: str, entry: str) -> tuple[str, str]:
    """The remedy and the command for an entry that an option of the host lacks."""
    host, kind = agent.host, agent.kind
    if kind is not CHASSIS:
        return f"On {host}, add {entry} to the agent's {option} and restart it.", restart(kind)
    if option == CHASSIS.mapping_option:
        return f"On {host}, map it to a bridge.", add_to_switch(option, entry)
    if option in agent.resource_options:  # a second option of that name would not count
        return f"On {host}, add {entry} to {option}.", rewrite_offer()
    return f"On {host}, set {option}.", add_to_switch(CMS_OPTIONS, f"{option}={entry}")


def rewrite_offer() -> str:
    return f"ovs-vsctl set Open_vSwitch . external_ids:{CMS_OPTIONS}='\"OPTIONS\"'"
