"""A private PostgreSQL, its standby and its pooler, in temporary folders, on unix sockets."""

import os
import re
import shutil
import socket
import subprocess
import tempfile
import uuid
from contextlib import contextmanager
from pathlib import Path

import psycopg

from tests.support.needs import unavailable
from tests.support.waiting import eventually

# PostgreSQL and PgBouncer refuse to run as root.
USER = "nobody" if os.geteuid() == 0 else None
RUNNING = []


class Postgres:
    def __init__(self, folder, programs, durable):
        self.folder = folder
        self._durable = durable
        self._programs = programs
        self._log_read = 0

    @property
    def pid(self):
        return int(Path(self.folder, "data/postmaster.pid").read_text().split()[0])

    def run(self, program, *arguments):
        command = [self._programs / program, "-D", f"{self.folder}/data", *arguments]
        options = {"user": USER, "cwd": self.folder, "stdout": subprocess.DEVNULL}
        subprocess.run(command, check=True, **options)

    def start(self):
        options = f"-k {self.folder} -c listen_addresses= -c max_connections=300"
        options += f" -c fsync={self._durable}"
        self.run("pg_ctl", "start", "-l", f"{self.folder}/log", "-o", options)

    def stop(self):
        """As in a crash."""
        self.run("pg_ctl", "stop", "-m", "immediate")

    def sql(self, statement):
        """As the superuser. Gives the first column."""
        login = {"host": self.folder, "user": "postgres", "dbname": "postgres"}
        with psycopg.connect(**login, autocommit=True) as connection:
            cursor = connection.execute(statement)
            return [row[0] for row in cursor] if cursor.description else []

    def configure(self, name, value):
        self.sql(f"ALTER SYSTEM SET {name} = '{value}'")
        self.sql("SELECT pg_reload_conf()")
        eventually(lambda: self.sql(f"SHOW {name}") == [value])

    def take_deadlocks(self):
        """What it has logged of each since the last call, with the statements."""
        with Path(self.folder, "log").open("rb") as log:
            log.seek(self._log_read)
            news, self._log_read = log.read().decode(errors="replace"), log.tell()
        return re.findall(r"ERROR: +deadlock detected\n(.*?)\n[^\n]*HINT:", news, re.DOTALL)

    def new_database(self):
        name = f"kaon_{uuid.uuid4().hex}"
        self.sql(f"CREATE DATABASE {name} OWNER kaon")
        return f"postgresql://kaon@/{name}?host={self.folder}"

    @contextmanager
    def standby(self):
        """A streaming replica, for which each commit waits."""
        with _folder() as folder:
            standby = Postgres(folder, self._programs, self._durable)
            source = ["-h", self.folder, "-U", "postgres", "--checkpoint=fast"]
            standby.run("pg_basebackup", *source, "--write-recovery-conf", "--no-sync")
            with standby.running():
                self.configure("synchronous_standby_names", "*")
                eventually(
                    lambda: self.sql("SELECT sync_state FROM pg_stat_replication") == ["sync"]
                )
                yield standby

    @contextmanager
    def running(self):
        self.start()
        RUNNING.append(self)
        try:
            yield self
        finally:
            RUNNING.remove(self)
            if Path(self.folder, "data/postmaster.pid").exists():
                self.stop()


@contextmanager
def _folder():
    with tempfile.TemporaryDirectory(prefix="kaon-pg-") as folder:
        if USER:
            shutil.chown(folder, USER)
        yield folder


@contextmanager
def running_postgres(durable=True):
    """Unless `durable`, it never waits for the disk, which halves the time to make the tables."""
    debian = sorted(Path("/usr/lib/postgresql").glob("*/bin/initdb"))
    initdb = debian[-1] if debian else shutil.which("initdb")
    if not initdb:
        unavailable("PostgreSQL is not installed")
    with _folder() as folder:
        postgres = Postgres(folder, Path(initdb).parent, durable)
        postgres.run(
            "initdb", "-U", "postgres", "-A", "trust", "-E", "UTF8", "--no-locale", "--no-sync"
        )
        with postgres.running():
            postgres.sql("CREATE USER kaon")  # with no privilege, as in the manual
            yield postgres


def _listens(path):
    with socket.socket(socket.AF_UNIX) as line:
        return line.connect_ex(path) == 0


@contextmanager
def running_pgbouncer(postgres, url, pool_mode):
    """With its defaults but for the mode. Gives the URL that leads through it."""
    program = shutil.which("pgbouncer", path=f"{os.environ['PATH']}:/usr/sbin")
    if not program:
        unavailable("PgBouncer is not installed")
    with _folder() as folder:
        Path(folder, "users").write_text('"kaon" ""\n')
        Path(folder, "pgbouncer.ini").write_text(
            f"[databases]\n* = host={postgres.folder}\n"
            f"[pgbouncer]\nunix_socket_dir = {folder}\nlisten_port = 5432\nlogfile = log\n"
            f"auth_type = trust\nauth_file = users\npool_mode = {pool_mode}\n"
        )
        command = [program, "--quiet", "pgbouncer.ini"]
        with subprocess.Popen(command, user=USER, cwd=folder) as pooler:
            try:
                eventually(lambda: _listens(f"{folder}/.s.PGSQL.5432"))
                yield url.replace(postgres.folder, folder)
            finally:
                pooler.kill()
