"""Other projects' daemons, run from a temporary folder and ended together."""

import getpass
import os
import shutil
import signal
import subprocess
import tempfile
import time
from contextlib import suppress
from pathlib import Path

from kaon.errors import KaonError
from kaon.host import programs
from tests.support.server import clean_environment

START_SECONDS = 900
QUIET_SECONDS = 2
QUIET_CORES = 0.1


def ini(sections):
    """The text of a config file."""
    return "".join(
        f"[{section}]\n" + "".join(f"{option} = {value}\n" for option, value in options.items())
        for section, options in sections.items()
    )


class Services:
    """A context manager. Each service leads a process group, and writes NAME.log in `logs`."""

    def __init__(self, logs):
        self.logs = logs
        self.variables = {}
        self._processes = {}

    def __enter__(self):
        shutil.rmtree(self.logs, ignore_errors=True)
        self.logs.mkdir(parents=True)
        # Not beside the logs: the path must be short enough for unix sockets.
        self.folder = Path(tempfile.mkdtemp(prefix="kaon-upstream-"))
        return self

    def __exit__(self, *_):
        for process in self._processes.values():
            with suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)
            process.wait()
        shutil.rmtree(self.folder)

    def spawn(self, name, *command):
        variables = {"PATH": programs.search_path(), "TMPDIR": self.folder, **self.variables}
        with (self.logs / f"{name}.log").open("a") as log:
            self._processes[name] = subprocess.Popen(
                list(map(str, command)),
                env=clean_environment() | {key: str(value) for key, value in variables.items()},
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                start_new_session=True,
            )

    def finish(self, name):
        """Wait for a command that was spawned to succeed."""
        if self._processes[name].wait(START_SECONDS):
            raise KaonError(f"{name} failed. See {self.logs / name}.log")
        del self._processes[name]

    def run(self, *command):
        self.spawn("setup", *command)
        self.finish("setup")

    def wait_for(self, what, probe):
        """Gives up at once if a service has failed."""
        deadline = time.monotonic() + START_SECONDS
        while not probe():
            if dead := [name for name, process in self._processes.items() if process.poll()]:
                raise KaonError(f"{', '.join(dead)} ended. See {self.logs}")
            if time.monotonic() > deadline:
                raise KaonError(f"Gave up waiting for {what}. See {self.logs}")
            time.sleep(0.2)

    def wait_until_quiet(self):
        """Until they have done the work that follows a start."""

        def quiet():
            before = self._cpu_seconds()
            time.sleep(QUIET_SECONDS)
            return self._cpu_seconds() - before < QUIET_SECONDS * QUIET_CORES

        self.wait_for("the services to be idle", quiet)

    def start_mariadb(self, *databases):
        data = ["--no-defaults", f"--datadir={self.folder}/db", f"--user={getpass.getuser()}"]
        at = f"--socket={self.folder}/db.sock"
        self.run("mariadb-install-db", *data, "--auth-root-authentication-method=normal")
        room = ["--innodb-buffer-pool-size=256M", "--max-connections=500"]
        self.spawn("mariadb", "mariadbd", *data, at, "--skip-networking", *room)
        log = self.logs / "mariadb.log"
        self.wait_for("MariaDB", lambda: "ready for connections" in log.read_text())
        create = ";".join(f"CREATE DATABASE {name} CHARSET utf8" for name in databases)
        self.run_sql("mysql", create)

    def run_sql(self, database, statements):
        script = self.folder / "script.sql"
        script.write_text(statements)
        login = ["--no-defaults", f"--socket={self.folder}/db.sock", "--user=root", database]
        self.run("mariadb", *login, "--abort-source-on-error", "--execute", f"source {script}")

    def database_url(self, name):
        socket_path = self.folder / "db.sock"
        return f"mysql+pymysql://root@localhost/{name}?unix_socket={socket_path}&charset=utf8"

    def _cpu_seconds(self):
        groups, ticks = {process.pid for process in self._processes.values()}, 0
        for stat in Path("/proc").glob("[0-9]*/stat"):
            with suppress(OSError):  # the process has ended
                fields = stat.read_bytes().rpartition(b")")[2].split()
                if int(fields[2]) in groups:
                    ticks += int(fields[11]) + int(fields[12])
        return ticks / os.sysconf("SC_CLK_TCK")
