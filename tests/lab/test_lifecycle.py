import os
import signal
import subprocess
import sys
from pathlib import Path

from kaon.host import programs
from tests.support.lab import refused, succeeded
from tests.support.server import KAON, Server, clean_environment
from tests.support.waiting import eventually


def machine_network():
    return [programs.run("ip", "-brief", "link"), programs.run("ip", "route")]


def is_running(pid):
    try:
        return Path(f"/proc/{pid}/cmdline").read_bytes() != b""  # a zombie's is empty
    except OSError:
        return False


def daemon_pids(directory):
    return [int(pidfile.read_text()) for pidfile in directory.rglob("*.pid")]


def assert_gone(directory, pids):
    assert not directory.exists()
    assert directory.name not in programs.run("ip", "netns", "list")
    assert not any(map(is_running, pids))


def test_down_leaves_nothing_and_spares_another_lab(lab, own_lab):
    before = machine_network()
    own_lab.up()
    admin = own_lab.admin
    agents = [(agent["host"], agent["alive"]) for agent in admin.list("agent")]
    assert sorted(agents) == [("host1", True), ("host2", True)]
    network = admin.network("10.0.0.0/24")
    bound_by_lab = own_lab.guest(network, "host1")
    bound_by_user = own_lab.guest(network, "host2", **{"binding:host_id": "host2"})
    assert machine_network() == before
    directory = own_lab.run_dir("host1").parent
    pids = daemon_pids(directory)
    assert len(pids) == 8

    with own_lab.background(bound_by_lab, "sh", "-c", "echo started; exec sleep 600") as process:
        assert process.stdout.readline() == "started\n"
        own_lab.down()
        assert process.wait(30) == -signal.SIGTERM

    assert_gone(directory, pids)
    assert machine_network() == before
    assert admin.list("agent") == []
    assert own_lab.sbctl("list", "Chassis", "--", "list", "Chassis_Private").strip() == ""
    assert admin.show("port", bound_by_lab)["binding:host_id"] == ""
    assert admin.show("port", bound_by_user)["binding:host_id"] == "host2"
    own_lab.wait_for_status(bound_by_user, "DOWN")
    lab.guest(lab.admin.network("10.0.0.0/24"), "host1")


def test_down_works_without_the_server_and_finishes_once_it_is_back(own_lab):
    own_lab.up(hosts=1)
    own_lab.guest(own_lab.admin.network("10.0.0.0/24"), "host1")
    directory = own_lab.run_dir("host1").parent
    pids = daemon_pids(directory)
    own_lab.server.stop()

    done = own_lab.kaon("lab", "down")
    succeeded(done)
    assert "still lists the lab's agents" in done.stderr
    assert_gone(directory, pids)
    assert "Is `kaon serve` running?" in refused(own_lab.kaon("lab", "up"))

    own_lab.server.start()
    own_lab.down()
    assert own_lab.admin.list("agent") == []


def test_up_again_revives_a_host_and_adds_one(own_lab):
    own_lab.up(hosts=1)
    network = own_lab.admin.network("10.0.0.0/24")
    one = own_lab.guest(network, "host1")
    pids = daemon_pids(own_lab.run_dir("host1"))
    for pid in pids:
        os.kill(pid, signal.SIGKILL)
    eventually(lambda: not any(map(is_running, pids)))
    assert "kaon lab up" in refused(own_lab.kaon("lab", "vm", one["id"], "--host", "host1"))

    own_lab.up(hosts=2)
    two = own_lab.guest(network, "host2")
    eventually(lambda: own_lab.pings(one, two))


def test_down_clears_up_after_an_up_that_failed(own_lab, tmp_path, monkeypatch):
    broken = tmp_path / "ovn-controller"
    broken.write_text("#!/bin/sh\necho out of order >&2\nexit 1\n")
    broken.chmod(0o755)
    monkeypatch.setenv("PATH", str(tmp_path), prepend=os.pathsep)
    assert "out of order" in refused(own_lab.kaon("lab", "up"))
    directory = own_lab.run_dir("host1").parent
    pids = daemon_pids(directory)
    assert len(pids) == 2

    own_lab.down()
    assert_gone(directory, pids)


def test_a_server_without_ovn_is_named(lab_tools):
    with Server() as server:
        assert "without OVN" in refused(server.kaon("lab", "up"))
        assert "kaon lab up" in refused(server.kaon("lab", "exec", "web", "--", "true"))


def test_missing_credentials_are_named(lab_tools, tmp_path):
    command = [*KAON, "lab", "up", "--state-dir", tmp_path]
    done = subprocess.run(command, env=clean_environment(), capture_output=True, text=True)
    assert f"{tmp_path}/clouds.yaml does not exist" in refused(done)


def test_a_normal_user_is_given_the_sudo_command(lab_tools, tmp_path):
    # Files are still read as root, since another user may not be able to read root's Python.
    become = "import ctypes, os; libc = ctypes.CDLL(None); os.seteuid(65534); libc.setfsuid(0)"
    as_nobody = f"{become}; import kaon.__main__"
    command = [sys.executable, "-c", as_nobody, "lab", "up"]
    environment = clean_environment() | {"KAON_STATE_DIR": str(tmp_path)}
    done = subprocess.run(command, env=environment, capture_output=True, text=True)
    assert f"sudo env KAON_STATE_DIR={tmp_path} {sys.executable} -m kaon lab up" in refused(done)
