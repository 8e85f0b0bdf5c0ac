"""A lab host's `kaon agent ovs`, with the two files that an operator would give it."""

import fcntl
import os
import subprocess
import sys
from collections.abc import Sequence
from pathlib import Path

from kaon.errors import KaonError
from kaon.host import daemons
from kaon.host.agents import tokens
from kaon.host.daemons import wait_until
from kaon.lab import chassis, fabric
from kaon.lab.nodes import Lab, Node
from kaon.remote.cloud import Cloud

LOG = "kaon-agent.log"
TIMEOUT = 30


def enrol(lab: Lab, cloud: Cloud, host: Node, cafile: str | None) -> None:
    """Files that exist stay, so what a user has changed outlasts a restart."""
    if not _token_file(host).exists():
        tokens.issue(cloud, host.name, None, _token_file(host))
    if host.agent_file.exists():
        return
    bandwidths = (f"{name}:{kbits}:{kbits}" for name, kbits in chassis.KBITS_EACH_WAY.items())
    lines = [
        "[ovs]",
        f"bridge_mappings = {','.join(f'{name}:br-{name}' for name in fabric.PHYSNETS)}",
        f"resource_provider_bandwidths = {','.join(bandwidths)}",
        f"resource_provider_default_hypervisor = {host.name}",
        f"local_ip = {chassis.tunnel_address(host)}",
        f"datapath_type = {lab.datapath.bridge_type}",
        "[kaon]",
        f"ovn_remote = unix:{lab.southbound_socket}",
        "gateway = true",
        *([f"cafile = {cafile}"] if cafile else []),
    ]
    host.agent_file.write_text("\n".join(lines) + "\n")


def start_agent(host: Node) -> None:
    start_in_host(host, LOG, "ovs", [host.agent_file, _token_file(host)])


def start_in_host(host: Node, log_name: str, kind: str, paths: Sequence[Path]) -> None:
    """Start an agent unless it runs. It begins where it reaches the API, and enters the host."""
    with (host.directory / log_name).open("ab") as log:
        try:
            fcntl.flock(log, fcntl.LOCK_EX | fcntl.LOCK_NB)  # the agent keeps it, with the file
        except BlockingIOError:
            return
        files = [f"--config-file={path}" for path in paths]
        process = subprocess.Popen(
            # -P: as root, import nothing from whatever directory the user is in.
            [sys.executable, "-P", "-m", "kaon", "agent", kind, *files],
            cwd=host.directory,
            env={**os.environ, **daemons.environment(host.directory)},
            stdin=subprocess.DEVNULL,
            stdout=log,
            stderr=log,
            start_new_session=True,
        )
    # From then on it is one of the host's processes, and ends with them.
    wait_until(lambda: process.poll() is not None or process.pid in host.processes(), TIMEOUT, 0.1)
    if process.pid not in host.processes():
        process.kill()
        said = (host.directory / log_name).read_text().splitlines()[-1:]
        raise KaonError(f"The agent of {host.name} did not start. {''.join(said)}")


def _token_file(host: Node) -> Path:
    return host.directory / "host.ini"
