"""A private PostgreSQL in a temporary folder, reached by a unix socket."""

import os
import shutil
import subprocess
import tempfile
import uuid
from contextlib import contextmanager
from pathlib import Path

import psycopg

from tests.support.needs import unavailable


class Postgres:
    def __init__(self, folder, programs, user, durable):
        self.folder = folder
        self._durable = durable
        self._programs, self._user = programs, user

    @property
    def pid(self):
        return int(Path(self.folder, "data/postmaster.pid").read_text().split()[0])

    def run(self, program, *arguments):
        command = [self._programs / program, "-D", f"{self.folder}/data", *arguments]
        options = {"user": self._user, "cwd": self.folder, "stdout": subprocess.DEVNULL}
        subprocess.run(command, check=True, **options)

    def start(self):
        options = f"-k {self.folder} -c listen_addresses= -c max_connections=300"
        options += f" -c fsync={self._durable}"
        self.run("pg_ctl", "start", "-l", f"{self.folder}/log", "-o", options)

    def stop(self):
        """As in a crash."""
        self.run("pg_ctl", "stop", "-m", "immediate")

    def new_database(self):
        name = f"kaon_{uuid.uuid4().hex}"
        with psycopg.connect(host=str(self.folder), user="kaon", dbname="postgres") as connection:
            connection.autocommit = True
            connection.execute(f"CREATE DATABASE {name}")
        return f"postgresql://kaon@/{name}?host={self.folder}"


@contextmanager
def running_postgres(durable=True):
    """Unless `durable`, it never waits for the disk, which halves the time to make the tables."""
    debian = sorted(Path("/usr/lib/postgresql").glob("*/bin/initdb"))
    initdb = debian[-1] if debian else shutil.which("initdb")
    if not initdb:
        unavailable("PostgreSQL is not installed")
    # PostgreSQL refuses to run as root.
    user = "nobody" if os.geteuid() == 0 else None
    with tempfile.TemporaryDirectory(prefix="kaon-pg-") as folder:
        if user:
            shutil.chown(folder, user)
        postgres = Postgres(folder, Path(initdb).parent, user, durable)
        postgres.run(
            "initdb", "-U", "kaon", "-A", "trust", "-E", "UTF8", "--no-locale", "--no-sync"
        )
        postgres.start()
        try:
            yield postgres
        finally:
            postgres.stop()
