"""The daemons of Open vSwitch and OVN, each known by its name in a run directory.

Such a daemon holds a POSIX lock on its pidfile for as long as it lives. Asking the kernel who
holds that lock, instead of reading the file, is never fooled by a reused pid or a zombie.
"""

import fcntl
import os
import signal
import struct
import subprocess
import time
from collections.abc import Callable, Iterable
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from kaon.host import programs

FLOCK = struct.Struct("hhqqi4x")  # Linux's struct flock: type, whence, start, length, pid
GRACE = 5.0


def environment(directory: Path) -> dict[str, str]:
    """The variables that keep the daemons, and point their tools, at one directory."""
    names = ("RUNDIR", "LOGDIR", "DBDIR", "SYSCONFDIR")
    return {f"{suite}_{name}": str(directory) for suite in ("OVS", "OVN") for name in names}


def prepare_database(path: Path, schema_name: str) -> None:
    """Create a database, or convert it after an upgrade. No server may have it open."""
    schema = programs.find(schema_name)
    if not path.exists():
        programs.run("ovsdb-tool", "create", path, schema)
    elif programs.run("ovsdb-tool", "needs-conversion", path, schema).strip() == "yes":
        programs.run("ovsdb-tool", "convert", path, schema)


def wait_until(condition: Callable[[], object], timeout: float, interval: float = 0.02) -> bool:
    """Whether the condition came true in time."""
    deadline = time.monotonic() + timeout
    while not condition():
        if time.monotonic() > deadline:
            return False
        time.sleep(interval)
    return True


def terminate(living: Callable[[], Iterable[int]]) -> None:
    """End the processes that `living` lists: politely first, then by force."""
    for number in (signal.SIGTERM, signal.SIGKILL):
        for pid in living():
            with suppress(ProcessLookupError):
                os.kill(pid, number)
        if wait_until(lambda: not list(living()), GRACE):
            return


def lock_holder(path: Path) -> int | None:
    try:
        with path.open("rb") as file:
            lock = fcntl.fcntl(file, fcntl.F_GETLK, FLOCK.pack(fcntl.F_WRLCK, 0, 0, 0, 0))
    except FileNotFoundError:
        return None
    kind, *_, pid = FLOCK.unpack(lock)
    return pid if kind != fcntl.F_UNLCK and pid > 0 else None


@dataclass(frozen=True)
class Daemon:
    directory: Path
    name: str

    @property
    def pidfile(self) -> Path:
        return self.directory / f"{self.name}.pid"

    @property
    def log(self) -> Path:
        return self.directory / f"{self.name}.log"

    @property
    def options(self) -> list[str]:
        """What every daemon's command line needs for this class to find it."""
        return [f"--pidfile={self.pidfile}", f"--log-file={self.log}", "-vsyslog:off"]

    def pid(self) -> int | None:
        """The daemon's process, if it runs."""
        return lock_holder(self.pidfile)

    def start(self, program: str, *arguments: str) -> None:
        """Start the daemon in the background unless it runs, and return once it is ready."""
        if self.pid() is None:
            options = [*self.options, "-vconsole:err", "--detach"]
            programs.run(program, *arguments, *options, env=environment(self.directory))

    def spawn(self, program: str, *arguments: str) -> subprocess.Popen[bytes]:
        """Start the daemon as a child without waiting. Its own session lets it outlive us."""
        with self.log.open("ab") as log:
            return subprocess.Popen(
                [programs.find(program), *arguments, *self.options, "-vconsole:off"],
                cwd=self.directory,
                env={**os.environ, **environment(self.directory)},
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                start_new_session=True,
            )
