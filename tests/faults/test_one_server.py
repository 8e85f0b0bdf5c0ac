"""One server on SQLite, killed, out of disk space, or without its OVN."""

import errno
import json
import random
import signal
import subprocess
import time
from contextlib import closing, contextmanager
from pathlib import Path

import pytest

from kaon.ovn.chassis import HEARTBEAT
from kaon.ovn.controller import SLICE
from kaon.ovn.state import MARKS_WHILE_IDLE
from kaon.store import marks
from kaon.store.database import Database
from tests.faults.load import SOAK, Workload
from tests.faults.processes import crash, frozen
from tests.support.needs import unavailable
from tests.support.ovn import Ovn, OwnOvn
from tests.support.server import Server
from tests.support.waiting import eventually


@pytest.fixture(scope="module")
def own(ovn_tools):
    with OwnOvn(northd=False) as own:
        yield own


@pytest.fixture(scope="module")
def workload(own):
    with own.served(config="[kaon]\nfull_pass_interval = 1\n") as ovn:
        yield Workload(ovn)
        assert "Traceback" not in ovn.server.log


def test_the_server_is_killed_at_random_moments(workload):
    server, chance = workload.ovn.server, random.Random(0)
    with workload.running(servers_die=True) as load:
        for _ in range(3 * SOAK):
            time.sleep(chance.uniform(0, 0.3))
            crash(server)
            server.start()
            load.progress()
    assert load.count("cut off")


def test_full_passes_repeat_and_write_nothing(workload):
    ovn = workload.ovn
    ovn.admin.create_many("address_group", [{}] * (2 * SLICE))
    ovn.wait_until(pending=0, trouble=None)
    with ovn.writes() as transactions:
        started = time.monotonic()

        def passed_since():
            elapsed, status = time.monotonic() - started, ovn.status()
            return status["full_pass_seconds_ago"] + status["full_pass_seconds"] < elapsed

        eventually(passed_since)
    assert [operations for operations in transactions if operations != [HEARTBEAT]] == []


def test_ovn_is_down_from_the_start_and_then_back(own, workload):
    ovn = workload.ovn
    ovn.server.stop()
    own.stop()
    ovn.server.start()
    with workload.running() as load:
        load.progress(more=30 * SOAK)
        eventually(lambda: "Cannot reach OVN_Northbound" in str(ovn.status()["trouble"]))
        ovn.admin.create_many("address_group", [{}] * MARKS_WHILE_IDLE)
        with closing(Database(ovn.server.database)) as database:
            eventually(lambda: database.read(marks.stored) < MARKS_WHILE_IDLE)
        shown = ovn.server.kaon("ovn", "status", "--json")
        status = json.loads(shown.stdout)
        assert (shown.returncode, status["leader"]) == (1, None)
        assert status["pending"] > MARKS_WHILE_IDLE
        assert status["lag_seconds"] > 0
        own.start()
    assert load.count("refused") == 0
    shown = ovn.server.kaon("ovn", "status")
    assert (shown.returncode, "Waiting:    0 changes\n" in shown.stdout) == (0, True)


def test_ovn_freezes(workload):
    ovn = workload.ovn
    with workload.running() as load, frozen(ovn.pid("nb")):
        refusal = ovn.admin.request("GET", "/v2.0/kaon/ovn-diff")
        assert (*refusal.refusal, refusal.headers["Retry-After"]) == (503, "OvnUnreachable", "1")
        eventually(lambda: "OVN_Northbound does not answer" in str(ovn.status()["trouble"]))
    assert load.count("refused") == 0


@contextmanager
def small_disk(folder):
    """A file system of its own over `folder`, in a mount namespace. Yields a process in that."""
    script = 'mount -t tmpfs -o size=24m tmpfs "$0" && echo mounted && exec cat'
    command = ["unshare", "--map-root-user", "--mount", "sh", "-c", script, folder]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as holder:
        if not holder.stdout.readline():
            unavailable("cannot mount a tmpfs in a namespace")
        yield holder.pid


@contextmanager
def served_on_a_small_disk():
    """With the database, managed OVN and the log all on it."""
    server = Server(ovn="managed")
    folder = server.state_dir
    try:
        with small_disk(folder) as pid:
            server.launcher = ["nsenter", f"-t{pid}", "--user", "--mount", "--preserve-credentials"]
            server.state_dir = Path(f"/proc/{pid}/root{folder}")
            server.config_file = server.state_dir / "neutron.conf"
            server.config_file.touch()
            try:
                server.start()
                yield Ovn(server)
            finally:
                server.stop(signal.SIGTERM)
    finally:
        (folder / "neutron.conf").unlink()
        folder.rmdir()


def fill(path):
    with path.open("ab", buffering=0) as file:
        try:
            while True:
                file.write(bytes(1 << 16))
        except OSError as error:
            if error.errno != errno.ENOSPC:
                raise


def test_the_disk_fills_up_and_is_cleared(ovn_tools):
    with served_on_a_small_disk() as ovn:
        workload, ballast = Workload(ovn), ovn.server.state_dir / "ballast"
        with workload.running() as load:
            for _ in range(SOAK):
                fill(ballast)
                fill(ovn.server.state_dir / "stderr")
                load.progress("refused", 40)
                assert ovn.admin.show("network", workload.network)
                ballast.unlink()
                load.progress()
        assert "Traceback" not in ovn.server.log
