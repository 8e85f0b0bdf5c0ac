import json
import os
import signal
import subprocess
import tempfile
from pathlib import Path

import pytest
from structlog.testing import capture_logs

from kaon.errors import KaonError
from kaon.host import programs
from kaon.host.daemons import Daemon
from kaon.server import managed_ovn
from kaon.server.managed_ovn import ManagedOvn
from tests.support.server import Server
from tests.support.waiting import eventually

NAMES = ("nb", "sb", "northd")

pytestmark = pytest.mark.usefixtures("ovn_tools")


@pytest.fixture
def directory():
    with tempfile.TemporaryDirectory(prefix="kaon-") as short_path:
        yield Path(short_path)


@pytest.fixture
def ovn(directory):
    ovn = ManagedOvn(directory)
    yield ovn
    ovn.stop()


def pids(directory):
    return {name: Daemon(directory, name).pid() for name in NAMES}


def running(directory):
    """The daemons' pids, once a change has gone through all three."""
    eventually(lambda: all(pids(directory).values()))
    nbctl = ["ovn-nbctl", f"--db=unix:{directory}/nb.sock", "--timeout=30", "--wait=sb", "sync"]
    eventually(lambda: subprocess.run(nbctl, capture_output=True).returncode == 0)
    return pids(directory)


def test_a_killed_daemon_is_restarted():
    with Server(ovn="managed") as server:
        directory = server.state_dir / "ovn"
        for name in NAMES:
            before = running(directory)
            os.kill(before[name], signal.SIGKILL)
            eventually(lambda: pids(directory)[name] not in (None, before[name]))  # noqa: B023
            after = running(directory)
            assert [other for other in NAMES if after[other] != before[other]] == [name]
        assert os.getpriority(os.PRIO_PROCESS, after["northd"]) > os.nice(0)


def test_the_daemons_outlive_a_killed_server_and_the_next_one_adopts_them():
    with Server(ovn="managed") as server:
        directory = server.state_dir / "ovn"
        before = running(directory)
        server.stop(signal.SIGKILL)
        assert running(directory) == before
        server.start()
        assert running(directory) == before
        assert server.stop() == 0
        assert not any(pids(directory).values())


def test_a_new_southbound_database_has_its_root_row_without_northd(directory, monkeypatch):
    monkeypatch.setattr(managed_ovn, "_start_northd", lambda _: subprocess.Popen(["true"]))
    ovn = ManagedOvn(directory)
    ovn.ensure_running()
    ovn.stop()
    query = '["OVN_Southbound", {"op": "select", "table": "SB_Global", "where": []}]'
    [found] = json.loads(programs.run("ovsdb-tool", "query", directory / "sb.db", query))
    assert len(found["rows"]) == 1


def test_a_pidfile_that_names_another_process_is_not_believed(ovn, directory):
    with subprocess.Popen(["cat"], stdin=subprocess.PIPE) as bystander:
        (directory / "nb.pid").write_text(f"{bystander.pid}\n")
        ovn.stop()
        ovn.ensure_running()
        assert running(directory)["nb"] != bystander.pid
        assert bystander.poll() is None


def test_a_database_of_an_older_ovn_is_converted(ovn, directory):
    schema = json.loads(Path(programs.find("ovn-nb.ovsschema")).read_text())
    del schema["tables"]["Meter"], schema["tables"]["Meter_Band"], schema["cksum"]
    (directory / "old.ovsschema").write_text(json.dumps(schema | {"version": "1.0.0"}))
    programs.run("ovsdb-tool", "create", directory / "nb.db", directory / "old.ovsschema")
    insert = {"op": "insert", "table": "Logical_Switch", "row": {"name": "kept"}}
    programs.run(
        "ovsdb-tool", "transact", directory / "nb.db", json.dumps([schema["name"], insert])
    )

    ovn.ensure_running()
    running(directory)
    assert "kept" in programs.run("ovn-nbctl", f"--db={ovn.northbound}", "ls-list")
    assert "Meter" in programs.run("ovsdb-client", "list-tables", ovn.northbound)


def test_a_daemon_that_cannot_start_is_reported_and_tried_again(ovn, directory):
    (directory / "nb.db").write_text("damaged")
    with capture_logs() as logs:
        ovn.ensure_running()
    assert [(log["log_level"], log["daemon"]) for log in logs] == [("error", "nb")]
    assert "nb.db" in logs[0]["cause"]

    (directory / "nb.db").unlink()
    eventually(lambda: ovn.ensure_running() or pids(directory)["nb"])
    running(directory)


def test_a_path_too_long_for_a_socket_is_refused(directory):
    with pytest.raises(KaonError, match="shorter --state-dir"):
        ManagedOvn(directory / ("x" * 100))
