"""Finding and running the programs of Open vSwitch, OVN and the base system."""

import os
import shutil
import subprocess
from collections.abc import Iterable, Mapping
from pathlib import Path

from kaon.errors import KaonError

# A normal user's PATH lacks the sbin directories, where ovsdb-server lives.
SYSTEM_PATH = ("/usr/local/sbin", "/usr/local/bin", "/usr/sbin", "/usr/bin", "/sbin", "/bin")
# Each schema, with its folder under share/ and the program whose version it must match.
SCHEMAS = {
    "ovn-nb.ovsschema": ("ovn", "ovn-northd"),
    "ovn-sb.ovsschema": ("ovn", "ovn-northd"),
    "vswitch.ovsschema": ("openvswitch", "ovs-vswitchd"),
}
SYSTEM_PREFIXES = (Path("/usr/local"), Path("/usr"))
TIMEOUT = 60


def search_path() -> str:
    return os.pathsep.join([*os.get_exec_path(), *SYSTEM_PATH])


def _locate(name: str) -> str | None:
    if name in SCHEMAS:
        return _locate_schema(name)
    return shutil.which(name, path=search_path())


def _locate_schema(name: str) -> str | None:
    """Under its program's own prefix, or else the system's, as for a program that is a wrapper."""
    folder, owner = SCHEMAS[name]
    program = _locate(owner)
    prefixes = [*(Path(program).resolve().parents if program else ()), *SYSTEM_PREFIXES]
    paths = (prefix / "share" / folder / name for prefix in prefixes)
    return next((str(path) for path in paths if os.access(path, os.R_OK)), None)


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
