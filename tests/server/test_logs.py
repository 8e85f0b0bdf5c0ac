"""What the server writes to stderr, and tells systemd."""

import json
import os
import signal
import socket
import sqlite3
import subprocess
import sys
import uuid
from contextlib import closing

import pytest

from tests.server.test_serve import processes
from tests.support.client import Client
from tests.support.ovn import logged
from tests.support.server import Server
from tests.support.waiting import eventually


@pytest.fixture(scope="module")
def systemd():
    with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as channel:
        channel.bind("")
        yield channel


@pytest.fixture(scope="module")
def verbose(systemd):
    server = Server(config="[DEFAULT]\ndebug = true")
    server.launcher = ["env", f"NOTIFY_SOCKET=@{systemd.getsockname()[1:].decode()}"]
    with server:
        yield server


def test_systemd_is_told_once_it_serves(verbose, systemd):
    assert systemd.recv(100, socket.MSG_DONTWAIT) == b"READY=1"


def lines_of(server, reply):
    wanted = reply.headers["X-OpenStack-Request-ID"]
    lines = map(json.loads, server.log.splitlines())
    return [line for line in lines if line.get("request_id") == wanted]


def test_each_line_of_a_request_has_its_id_and_the_callers(verbose):
    callers = f"req-{uuid.uuid4()}"
    user = {"id": verbose.admin.user_id, "password": "not-the-password"}
    auth = {"auth": {"identity": {"methods": ["password"], "password": {"user": user}}}}
    for given, kept in (callers, callers), ('req-" forged', None):
        headers = {"X-OpenStack-Request-ID": given}
        reply = Client(verbose.origin).request("POST", "/identity/v3/auth/tokens", auth, headers)
        lines = lines_of(verbose, reply)
        assert [line["event"] for line in lines] == ["wrong password", "request"]
        assert [line.get("global_request_id") for line in lines] == [kept, kept]
    assert "not-the-password" not in verbose.log


def test_a_failure_is_logged_with_its_traceback_and_no_secret(verbose):
    with closing(sqlite3.connect(verbose.state_dir / "kaon.db", isolation_level=None)) as database:
        database.execute(
            "CREATE TRIGGER broken BEFORE INSERT ON users BEGIN"
            " SELECT json_extract('{}', NEW.password_hash); END"  # its error quotes the hash
        )
        body = {"user": {"name": "new", "password": "a-new-users-password"}}
        reply = verbose.admin.request("POST", "/identity/v3/users", body)
        [(key,)] = database.execute("SELECT value FROM facts WHERE name LIKE '%key%'")
    assert reply.status == 500
    assert "JSON path" in lines_of(verbose, reply)[0]["exception"]
    password = verbose.openrc["OS_PASSWORD"]
    for secret in "a-new-users-password", "argon2id", key, password, verbose.admin.token:
        assert secret not in verbose.log


def test_the_http_servers_own_lines_have_the_same_form(verbose):
    [chores] = logged(verbose, "chores started")
    [worker] = processes(verbose) - {verbose.process.pid, chores["pid"]}
    os.kill(worker, signal.SIGKILL)
    eventually(lambda: "granian" in verbose.log)
    [line] = [line for line in map(json.loads, verbose.log.splitlines()) if "logger" in line]
    assert (line["logger"], line["level"]) == ("granian", "error")
    assert "worker" not in (verbose.state_dir / "stdout").read_text()


CARELESS = """
import logging, threading, warnings
import structlog
from kaon.server import logs
from kaon.settings import Settings

url = "postgresql://kaon:s3cret%40one@db/kaon"
logs.configure(Settings(database=url, nova={"password": "s3cret two"}, debug=True))
log, library = structlog.get_logger(), logging.getLogger("library")
log.info("kept 1", cause=f"cannot reach {url}", parts=["s3cret@one", {"password": "s3cret"}])
log.info("kept 2", token="s3cret", other="host=db password=s3cret mysql://u:s3c@ret@db/x")
library.warning("kept 3: %s", {"X-Auth-Token": "s3cret", "said": "s3cret two"})
library.error("kept 4 eyJhbGciOiJIUzI1NiJ9.s3cret.x gAAAAABs3cret0123456789abcdefghij")
library.debug("REQ: curl -H s3cret")
warnings.warn("kept 5 Authorization: Bearer s3cret")
thread = threading.Thread(target=float, args=[f"kept 6 {url}"])
thread.start()
thread.join()
raise ValueError(f"kept 7 {url}")
"""


def test_what_an_exception_or_a_library_quotes_loses_its_secrets():
    said = subprocess.run([sys.executable, "-c", CARELESS], capture_output=True, text=True).stderr
    lines = said.splitlines()
    assert [{"level", "timestamp"} <= json.loads(line).keys() for line in lines] == [True] * 7
    assert all(f"kept {number}" in line for number, line in enumerate(lines, 1))
    assert "s3c" not in said
    assert "postgresql://kaon:***@db/kaon" in said
