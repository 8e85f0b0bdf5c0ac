"""Finding and running the programs of Open vSwitch, OVN and the base system."""

import os
import shutil
import subprocess
from collections.abc import Iterable, Mapping
from pathlib import Path

from kaon.errors import KaonError

# A normal user's PATH lacks the sbin directories, where ovsdb-server lives.
SYSTEM_PATH = ("/usr/local/sbin", "/usr/local/bin", "/usr/sbin", "/usr/bin", "/sbin", "/bin")
SCHEMA_PATH = (
    "/usr/local/share/ovn",
    "/usr/local/share/openvswitch",
    "/usr/share/ovn",
    "/usr/share/openvswitch",
)
TIMEOUT = 60


def search_path() -> str:
    return os.pathsep.join([*os.get_exec_path(), *SYSTEM_PATH])


def _locate(name: str) -> str | None:
    if name.endswith(".ovsschema"):
        return shutil.which(name, os.R_OK, os.pathsep.join(SCHEMA_PATH))
    return shutil.which(name, path=search_path())


def missing(names: Iterable[str]) -> list[str]:
    """Those of the programs and `.ovsschema` files that are not installed."""
    return [name for name in names if _locate(name) is None]


def find(name: str) -> str:
    """The path of a program or an `.ovsschema` file."""
    path = _locate(name)
    if path is None:
        raise KaonError(f"{name} is not installed.")
    return path


def run(program: str, *arguments: str | Path, env: Mapping[str, str] | None = None) -> str:
    """Run a program to its end and return what it printed. `env` adds to the environment."""
    command = [find(program), *map(str, arguments)]
    try:
        done = subprocess.run(
            command,
            env={**os.environ, **(env or {})},
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
            errors="replace",
            timeout=TIMEOUT,
        )
    except subprocess.TimeoutExpired:
        raise KaonError(f"`{' '.join(command)}` did not end within {TIMEOUT} s.") from None
    if done.returncode != 0:
        cause = done.stderr.strip() or f"exit status {done.returncode}"
        raise KaonError(f"`{' '.join(command)}` failed: {cause}")
    return done.stdout
