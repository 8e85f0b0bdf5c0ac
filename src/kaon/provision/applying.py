"""Applies the nodes' files with Ansible, and gathers what became of each node."""

import json
import os
import shutil
import subprocess
import sys
import tempfile
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from kaon.errors import KaonError
from kaon.provision import document
from kaon.provision.files import NODES_FOLDER
from kaon.provision.nic_config import NodeConfig
from kaon.provision.plan import Progress

PLAYBOOK = Path(__file__).parent / "playbook" / "network_config.yaml"


class Outcome(NamedTuple):
    hostname: str
    state: str  # applied, unchanged, failed or unreachable
    detail: str

    @property
    def ok(self) -> bool:
        return self.state in ("applied", "unchanged")


def find_ansible() -> str:
    """Kaon's own environment comes first, which need not be on the PATH."""
    folders = os.pathsep.join([str(Path(sys.executable).parent), *os.get_exec_path()])
    if program := shutil.which("ansible-playbook", path=folders):
        return program
    raise KaonError("--network-config needs Ansible. Install it: pip install 'kaon[ansible]'")


@dataclass(frozen=True)
class Ansible:
    program: str
    inventory: Path
    ssh_key: Path | None
    concurrency: int
    timeout: int

    def apply(self, configs: list[NodeConfig]) -> list[Outcome]:
        if not configs:
            return []
        with tempfile.TemporaryDirectory() as scratch, tempfile.TemporaryFile("w+") as log:
            settings = Path(scratch, "settings.yaml")
            settings.write_text(self._settings(configs), encoding="utf-8")
            key = [f"--private-key={self.ssh_key.resolve()}"] if self.ssh_key else []
            command = [self.program, str(PLAYBOOK), f"--forks={self.concurrency}", *key]
            # Ansible would take a comma in a path for a list of hosts.
            command += [f"--inventory={self.inventory.name}", f"--extra-vars=@{settings}"]
            with subprocess.Popen(
                command,
                cwd=self.inventory.parent,
                env=_environment(),
                stdin=subprocess.DEVNULL,
                stdout=subprocess.PIPE,
                stderr=log,
                text=True,
            ) as process:
                outcomes = _gather(process, len(configs))
            log.seek(0)
            cause = f"Ansible ended without a word on it: {log.read().strip()[-500:]}"
        return [outcomes.get(c.hostname, Outcome(c.hostname, "failed", cause)) for c in configs]

    def _settings(self, configs: list[NodeConfig]) -> str:
        nodes = {
            config.hostname: {
                "gateways": config.gateways,
                "lookup": json.dumps({"entries": config.candidates, "otherwise": config.mapping})
                if config.candidates
                else "",
            }
            for config in configs
        }
        folder = str(self.inventory.parent.resolve() / NODES_FOLDER)
        settings = {"kaon_nodes": nodes, "kaon_folder": folder, "kaon_timeout": self.timeout}
        return document.dump(settings, for_ansible=True)


def _environment() -> dict[str, str]:
    # A node that was just installed has a key that nobody has seen; a changed key is still refused.
    defaults = {"ANSIBLE_SSH_EXTRA_ARGS": "-o StrictHostKeyChecking=accept-new"}
    return {**defaults, **os.environ, "ANSIBLE_STDOUT_CALLBACK": "kaon_outcomes"}


def _gather(process: "subprocess.Popen[str]", total: int) -> dict[str, Outcome]:
    assert process.stdout
    outcomes, progress = {}, Progress()
    progress.begin("Configuring nodes", total)
    for line in process.stdout:
        if line.startswith("kaon "):  # the operator's other callbacks may print too
            outcome = Outcome(*json.loads(line.removeprefix("kaon ")))
            outcomes[outcome.hostname] = outcome
            progress.advance()
    return outcomes
