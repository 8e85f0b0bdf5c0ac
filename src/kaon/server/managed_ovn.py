"""OVN's two databases and northd, run by Kaon in a directory of its own.

The daemons outlive a server that is killed, so hosts keep their connection; the next server
adopts them. Only `stop` ends them.
"""

import os
import subprocess
import time
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import structlog

from kaon.errors import KaonError
from kaon.host import daemons, programs
from kaon.host.daemons import Daemon
from kaon.server.ovn_listener import OvnListener

log = structlog.get_logger()

REQUIRED = ("ovsdb-server", "ovsdb-tool", "ovn-northd", "ovn-nb.ovsschema", "ovn-sb.ovsschema")
MAX_SOCKET_PATH = 107  # sizeof(sockaddr_un.sun_path) - 1
FIRST_DELAY, MAX_DELAY = 0.5, 30.0
STABLE_AFTER = 10.0
# They share only a quarter of a recompute, so that more would gain nothing.
MOST_NORTHD_THREADS = 4

# northd would add it, but an ovn-controller that connects before then crashes.
_ADD_ROOT_ROW = '["OVN_Southbound", {"op": "insert", "table": "SB_Global", "row": {}}]'


def missing_programs() -> list[str]:
    """What has to be installed before OVN can be managed."""
    return programs.missing(REQUIRED)


class ManagedOvn:
    """Not thread-safe: call `stop` once `ensure_running` is no longer being called."""

    def __init__(self, directory: Path, listener: OvnListener | None = None) -> None:
        if len(bytes(directory / "nb.sock")) > MAX_SOCKET_PATH:
            raise KaonError(
                f"The path {directory / 'nb.sock'} is longer than the {MAX_SOCKET_PATH} bytes "
                "that a unix socket allows. Choose a shorter --state-dir."
            )
        self._directory = directory
        self._listener = listener
        self._southbound = _Supervised(
            Daemon(directory, "sb"), partial(_start_database, listener=listener)
        )
        self._supervised = [
            _Supervised(Daemon(directory, "nb"), _start_database),
            self._southbound,
            _Supervised(Daemon(directory, "northd"), _start_northd),
        ]

    @property
    def northbound(self) -> str:
        return f"unix:{self._directory / 'nb.sock'}"

    @property
    def southbound(self) -> str:
        return f"unix:{self._directory / 'sb.sock'}"

    def prepare(self) -> None:
        """Call first. A southbound database left running is kept if it listens as asked."""
        self._directory.mkdir(mode=0o700, parents=True, exist_ok=True)
        record = self._directory / "sb.listener"
        wanted = self._listener.certify(self._directory) if self._listener else ""
        if wanted != (record.read_text() if record.exists() else ""):
            self._southbound.stop()
            record.write_text(wanted)
        if self._listener and not self._southbound.daemon.pid():
            self._listener.require_free()

    def ensure_running(self) -> None:
        """Start the daemons that are not running, without waiting for them to answer."""
        for supervised in self._supervised:
            supervised.ensure_running()

    def stop(self) -> None:
        for supervised in reversed(self._supervised):
            supervised.stop()


# Relative socket names resolve in the run directory, whatever characters its path holds.
def _start_database(daemon: Daemon, listener: OvnListener | None = None) -> subprocess.Popen[bytes]:
    database = daemon.directory / f"{daemon.name}.db"
    is_new = not database.exists()
    daemons.prepare_database(database, f"ovn-{daemon.name}.ovsschema")
    if is_new and daemon.name == "sb":
        programs.run("ovsdb-tool", "transact", database, _ADD_ROOT_ROW)
    return daemon.spawn(
        "ovsdb-server",
        str(database),
        f"--remote=punix:{daemon.name}.sock",
        f"--unixctl={daemon.name}.ctl",
        *(listener.prepare(database) if listener else ()),
    )


def _start_northd(daemon: Daemon) -> subprocess.Popen[bytes]:
    threads = max(1, min(len(os.sched_getaffinity(0)) // 2, MOST_NORTHD_THREADS))
    # northd recomputes for seconds on a large cloud; API requests must not queue behind it.
    return daemon.spawn(
        "nice",
        programs.find("ovn-northd"),
        "--ovnnb-db=unix:nb.sock",
        "--ovnsb-db=unix:sb.sock",
        "--unixctl=northd.ctl",
        f"--n-threads={threads}",
    )


@dataclass
class _Supervised:
    """A daemon that is restarted at once, and then ever more slowly while it keeps dying."""

    daemon: Daemon
    start: Callable[[Daemon], subprocess.Popen[bytes]]
    child: subprocess.Popen[bytes] | None = None
    started_at: float | None = None
    delay: float = 0.0

    def ensure_running(self) -> None:
        now = time.monotonic()
        if self._pids():
            if self.started_at is None:
                log.info("adopted a running OVN daemon", daemon=self.daemon.name)
                self.started_at = now
            elif now - self.started_at > STABLE_AFTER:
                self.delay = 0.0
            return
        if self.started_at is not None:
            if now < self.started_at + self.delay:
                return
            report = log.error if self.delay else log.warning
            report("restarting an OVN daemon", daemon=self.daemon.name, see=str(self.daemon.log))
            self.delay = min(max(2 * self.delay, FIRST_DELAY), MAX_DELAY)
        self.started_at = now
        try:
            self.daemon.directory.mkdir(mode=0o700, parents=True, exist_ok=True)
            self.child = self.start(self.daemon)
        except (KaonError, OSError) as error:
            log.error("cannot start an OVN daemon", daemon=self.daemon.name, cause=str(error))

    def stop(self) -> None:
        daemons.terminate(self._pids)
        self.started_at, self.delay = None, 0.0

    def _pids(self) -> list[int]:
        # A child has no pidfile in its first moments, and an adopted daemon is no child.
        if self.child is not None and self.child.poll() is None:
            return [self.child.pid]
        pid = self.daemon.pid()
        return [] if pid is None else [pid]
