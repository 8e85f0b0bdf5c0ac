"""A host's Open vSwitch."""

import json
import os
import socket
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

from kaon.errors import KaonError
from kaon.host import programs
from kaon.host.daemons import GRACE, Daemon, wait_until

SYSTEM_RUN_DIR = Path("/var/run/openvswitch")


@dataclass(frozen=True)
class Switch:
    """`run_dir` holds the switch's sockets and pidfiles; None is the system's own."""

    run_dir: Path | None

    @classmethod
    def local(cls) -> "Switch":
        if programs.missing(["ovs-vsctl"]):
            raise KaonError(
                "Open vSwitch is not installed. On Debian: apt install openvswitch-switch ovn-host"
            )
        run_dir = os.environ.get("OVS_RUNDIR")
        switch = cls(Path(run_dir) if run_dir else None)
        try:
            switch.vsctl("list-br")
        except KaonError as error:
            raise KaonError(
                f"Open vSwitch does not answer. Start it, or set OVS_RUNDIR.\n{error}"
            ) from None
        return switch

    @property
    def database(self) -> str:
        return f"unix:{self.run_dir or SYSTEM_RUN_DIR}/db.sock"

    def vsctl(self, *arguments: str) -> str:
        return self._run("ovs-vsctl", *arguments)

    def appctl(self, *arguments: str) -> str:
        return self._run("ovs-appctl", *arguments)

    def ofctl(self, *arguments: str) -> str:
        return self._run("ovs-ofctl", *arguments)

    def get(self, table: str, record: str, column: str) -> str:
        """A string column or `column:key`; empty if the record or the value is missing."""
        value = self.vsctl("--if-exists", "get", table, record, column)
        if value.startswith('"'):
            return str(json.loads(value))
        return "" if value == "[]" else value

    def hostname(self) -> str:
        """The name by which ovn-controller announces this host."""
        return self.get("Open_vSwitch", ".", "external_ids:hostname") or socket.gethostname()

    def namespace(self) -> Path | None:
        """Where the switch's devices live. A lab host's are not where the API can be reached."""
        pid = Daemon(self.run_dir, "ovs-vswitchd").pid() if self.run_dir else None
        return Path(f"/proc/{pid}/ns/net") if pid else None

    def foreign_namespace(self) -> Path | None:
        """Where the switch's devices are, if not here. That is so for a lab host."""
        if self.run_dir and not wait_until(self.namespace, GRACE):
            raise KaonError(f"ovs-vswitchd does not run in {self.run_dir}.")
        namespace = self.namespace()
        try:
            return namespace if namespace and not namespace.samefile("/proc/self/ns/net") else None
        except PermissionError:
            raise KaonError(
                f"With OVS_RUNDIR, the agent must be able to read {namespace}."
            ) from None

    def _run(self, tool: str, *arguments: str) -> str:
        env = {"OVS_RUNDIR": str(self.run_dir)} if self.run_dir else {}
        return programs.run(tool, "--timeout=15", *arguments, env=env).strip()


def external_ids(values: Mapping[str, str]) -> list[str]:
    """The arguments with which `ovs-vsctl set` writes these keys."""
    return [f"external_ids:{key}={json.dumps(value)}" for key, value in values.items()]
