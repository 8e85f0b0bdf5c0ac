"""`kaon serve` as a process: starting, refusing to, stopping and being killed."""

import itertools
import json
import os
import re
import signal
import socket
import sqlite3
import stat
import subprocess
import sys
import threading
from contextlib import closing, suppress
from pathlib import Path

import psutil
import pytest

from kaon.server.serve import _Wakeful
from tests.api.helpers import addresses
from tests.support.client import Client
from tests.support.ovn import logged
from tests.support.server import KAON, Server, clean_environment
from tests.support.waiting import eventually


def processes(server):
    """The server and its workers: whatever has its state directory on the command line."""
    found = set()
    for command in Path("/proc").glob("[0-9]*/cmdline"):
        with suppress(OSError):
            if bytes(server.state_dir) in command.read_bytes().split(b"\0"):
                found.add(int(command.parent.name))
    return found


def workers(server):
    chores = {record["pid"] for record in logged(server, "chores started")}
    return processes(server) - {server.process.pid} - chores if chores else set()


def answers(server):
    with suppress(ConnectionError):
        return Client(server.origin).request("GET", "/healthz").status == 200


def refusal(state_dir, *arguments):
    """The one line with which a start fails."""
    command = [*KAON, "serve", "--state-dir", state_dir, "--listen", "127.0.0.1:0", "--ovn", "off"]
    result = subprocess.run(
        [*command, *arguments],
        cwd=state_dir,
        env=clean_environment(),
        capture_output=True,
        text=True,
        timeout=60,
    )
    assert (result.returncode, result.stdout) == (1, "")
    assert result.stderr.startswith("kaon: "), result.stderr
    assert len(result.stderr.splitlines()) == 1, result.stderr
    return result.stderr


@pytest.fixture(scope="module")
def running():
    server = Server("--workers", "2", config="[DEFAULT]\nverbose = true")
    server.listen = "127.0.0.1:0"
    with server:
        yield server


def test_it_says_where_it_listens_what_to_type_next_and_what_it_ignores(running):
    said = (running.state_dir / "stdout").read_text()
    assert f"listening on {running.origin}\n" in said
    assert re.search(rf"\. {running.state_dir}/openrc && \S*openstack network list", said)
    assert running.openrc["OS_PASSWORD"] not in said + running.log
    assert f"{running.config_file}: [DEFAULT] ignored: verbose\n" in running.log


@pytest.mark.parametrize("name", ["openrc", "clouds.yaml", "kaon.db", "kaon.db-wal"])
def test_files_with_secrets_are_for_their_owner_only(running, name):
    assert stat.S_IMODE((running.state_dir / name).stat().st_mode) == 0o600


def test_a_port_in_use_is_refused(running, tmp_path):
    assert f"{running.listen}: Address already in use" in refusal(
        tmp_path, "--listen", running.listen
    )


def test_a_second_server_on_one_state_directory_is_refused_and_disturbs_nothing(running):
    before = running.openrc
    assert f"Another `kaon serve` is using {running.state_dir}" in refusal(running.state_dir)
    assert running.openrc == before
    assert answers(running)


def test_a_killed_worker_is_replaced(running):
    eventually(lambda: len(workers(running)) == 2)
    victim = min(workers(running))
    os.kill(victim, signal.SIGKILL)
    eventually(lambda: len(workers(running) - {victim}) == 2)
    eventually(lambda: answers(running))


@pytest.mark.parametrize("how", [signal.SIGTERM, signal.SIGINT], ids=lambda how: how.name)
def test_a_signal_stops_it_cleanly_though_a_client_stays_connected(how):
    with Server("--workers", "2") as server:
        eventually(lambda: len(workers(server)) == 2)
        host, port = server.listen.split(":")
        with socket.create_connection((host, port)):
            assert server.stop(how) == 0
        assert processes(server) == set()
        assert [json.loads(line)["event"] for line in server.log.splitlines()] == ["chores started"]


def test_a_signal_stops_it_whichever_thread_receives_it():
    with Server() as server:
        eventually(lambda: workers(server))
        threads = {thread.id for thread in psutil.Process(server.process.pid).threads()}
        for thread in threads - {server.process.pid}:
            with suppress(ProcessLookupError):
                os.kill(thread, signal.SIGTERM)
        assert server.process.wait(30) == 0


@pytest.mark.parametrize("moment", range(1, 9))
def test_a_signals_handler_may_run_at_any_moment_of_the_main_threads_wait(moment):
    interrupt, lines = _Wakeful(), itertools.count(1)

    def handle(_frame, event, _):
        if event == "line" and next(lines) == moment:
            interrupt.set()
        return handle

    def wait():
        sys.settrace(handle)
        interrupt.wait()

    waiting = threading.Thread(target=wait, daemon=True)
    waiting.start()
    waiting.join(20)
    assert not waiting.is_alive()


def test_what_was_acknowledged_survives_kill_9_and_so_do_tokens(new_database):
    with Server("--workers", "2", database=new_database()) as server:
        admin = server.admin
        network = admin.network("10.0.0.0/24")
        port = admin.port(network)
        for pid in server.process.pid, *workers(server):
            with suppress(ProcessLookupError):
                os.kill(pid, signal.SIGKILL)
        server.process.wait(30)
        server.start()
        assert admin.list("port") == [port]
        assert addresses(admin.port(network)) == ["10.0.0.3"]
        server.stop(signal.SIGKILL)
        eventually(lambda: not processes(server), what="the orphaned workers to end")


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ("--database kaon.db", "sqlite:////PATH/kaon.db or postgresql://"),
        ("--database mysql://kaon:s3cret@/kaon", "cannot keep its data in mysql://kaon:***@"),
        ("--database sqlite:///missing/kaon.db", "missing/kaon.db"),
        ("--database postgresql://kaon:s3cret@/kaon?host={folder}", "No such file or directory"),
        ("--listen 9696", "is not HOST:PORT"),
        ("--listen 127.0.0..1:0", "127.0.0..1"),
        ("--ovn auto --ovn-nb unix:nb.sock", "--ovn-sb is missing"),
        ("--ovn auto --ovn-nb nb.sock --ovn-sb unix:sb.sock", "'nb.sock' is not an OVSDB address"),
        ("--config-file missing.ini", "Cannot read missing.ini"),
    ],
)
def test_a_bad_argument_gives_one_clear_line(tmp_path, arguments, cause):
    line = refusal(tmp_path, *(word.format(folder=tmp_path) for word in arguments.split()))
    assert cause in line
    assert "s3cret" not in line


def test_a_database_from_a_newer_kaon_is_refused_by_name(tmp_path):
    with closing(sqlite3.connect(tmp_path / "kaon.db")) as connection:
        connection.execute("CREATE TABLE kaon_format AS SELECT '9999' AS version_num")
    assert f"{tmp_path}/kaon.db was written by a newer Kaon" in refusal(tmp_path)
