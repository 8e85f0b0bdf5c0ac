"""The commands that mend a host, to be run there."""

from kaon.doctor.findings import quoted
from kaon.networking.agents import kinds
from kaon.store.transaction import Row

CMS_OPTIONS, MAPPINGS = "ovn-cms-options", "ovn-bridge-mappings"

_UNITS = {
    kinds.CHASSIS: "ovn-controller",
    kinds.OVS: "kaon-agent-ovs",
    kinds.SRIOV: "kaon-agent-sriov",
}


def restart(kind: kinds.Kind) -> str:
    return f"systemctl restart {_UNITS[kind]}"


def add_to_switch(key: str, entry: str) -> str:
    """Put an entry in one of Open vSwitch's lists, and keep those that are there."""
    column = f"Open_vSwitch . external_ids:{key}"
    others = f"""$(ovs-vsctl --if-exists get {column} | tr -d '"')"""
    opening = quoted(f'"{entry},')
    return f'ovs-vsctl set {column}={opening}"{others}\\""'


def configure(agent: Row, option: str, entry: str) -> tuple[str, str]:
    """The remedy and the command for an entry that an option of the host lacks."""
    host, kind = agent["host"], kinds.of(agent)
    if kind is not kinds.CHASSIS:
        return f"On {host}, add {entry} to the agent's {option} and restart it.", restart(kind)
    if option == MAPPINGS:
        return f"On {host}, map it to a bridge.", add_to_switch(MAPPINGS, entry)
    if option in agent["resource_options"]:  # a second option of that name would not count
        return f"On {host}, add {entry} to {option}.", rewrite_offer()
    return f"On {host}, set {option}.", add_to_switch(CMS_OPTIONS, f"{option}={entry}")


def rewrite_offer() -> str:
    return f"ovs-vsctl set Open_vSwitch . external_ids:{CMS_OPTIONS}='\"OPTIONS\"'"
