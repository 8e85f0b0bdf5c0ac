"""A host of `kaon lab` has no systemd and no login, so its commands take another form."""

from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path

from kaon.doctor.findings import Finding, shell
from kaon.doctor.host_commands import INSTALL_METADATA, READING, restart
from kaon.networking.model.agents import CHASSIS, METADATA, OVS
from kaon.networking.model.hosts import Host
from kaon.settings import Settings
from kaon.state import StateDir

# It starts whatever the lab's hosts lack, and adds no host.
_UP = "kaon lab up --hosts 1"
_RESTARTS = {restart(kind) for kind in (CHASSIS, OVS, METADATA)}


def adapted(finding: Finding, hosts: Mapping[str, Host], settings: Settings) -> Finding:
    host = hosts.get(finding.host)
    if not (host and (chassis := host.agents.get(CHASSIS)) and settings.state_dir):
        return finding
    if chassis.id != StateDir(Path(settings.state_dir)).lab_chassis_name(chassis.host):
        return finding
    command = finding.command
    if command in _RESTARTS:
        is_running = all(agent.alive for agent in host.agents.values())
        command = f"{shell('kaon lab kill', chassis.host)} && {_UP}" if is_running else _UP
    elif command == INSTALL_METADATA:
        command = f"{_UP} --metadata"
    elif command.startswith("systemctl"):  # for a program that the lab did not start
        return finding
    else:
        inside = f"{shell('kaon lab exec', chassis.host)} -- "
        command = inside + command.replace(READING, READING.replace("(", f"({inside}"))
    return replace(finding, command=command, host="")
