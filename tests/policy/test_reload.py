"""A real server's start and reload."""

import os
import signal
import subprocess

import psutil

from tests.support.client import Client
from tests.support.server import KAON, Server, clean_environment
from tests.support.waiting import eventually


def test_a_bad_file_stops_the_start(tmp_path):
    (tmp_path / "neutron.conf").touch()
    (tmp_path / "policy.yaml").write_text("create_network: admin_only")
    arguments = ["--state-dir", tmp_path, "--config-file", tmp_path / "neutron.conf"]
    done = subprocess.run(
        [*KAON, "serve", *arguments, "--listen", "127.0.0.1:0", "--ovn", "off"],
        env=clean_environment(),
        capture_output=True,
        text=True,
        timeout=60,
    )
    assert done.returncode == 1
    assert f"{tmp_path}/policy.yaml: the rule create_network is malformed" in done.stderr
    assert "Traceback" not in done.stderr


def test_a_reload_takes_a_new_file_in_every_worker_and_keeps_it_if_the_next_is_bad():
    with Server("--workers", "2") as server:
        member, supervisor = server.project("member"), psutil.Process(server.process.pid)

        def reload(text):
            before = set(supervisor.children())
            (server.state_dir / "policy.yaml").write_text(text)
            os.kill(supervisor.pid, signal.SIGHUP)
            eventually(lambda: len(before - set(supervisor.children())) == 2, 60)

        def statuses():
            """Each connection may reach either worker."""
            return {Client(server.origin, member.token).post("network").status for _ in range(16)}

        def health():
            return Client(server.origin).request("GET", "/healthz").ok()

        assert statuses() == {201}
        reload("create_network: rule:admin_only\nget_vpnservice: '!'")
        assert (statuses(), health()) == ({403}, {"status": "ready"})
        assert server.log.count("get_vpnservice") == 1

        reload("create_network: rule:admins")
        assert statuses() == {403}
        assert "rule:admins, which is not defined" in server.log
        assert "policy files" in health()["reasons"][0]
        [finding] = server.admin.request("GET", "/v2.0/kaon/findings").ok()["findings"]
        assert finding["check"] == "policy-refused"
        assert "rule:admins, which is not defined" in str(finding)


def test_without_a_file_oslo_policy_is_not_imported():
    program = """
import sys
from kaon.server import app, serve
from kaon.settings import Settings
from kaon.store.database import Database
app.application(Database("sqlite:///unopened"), Settings())
print([name for name in sys.modules if name.startswith(("oslo", "kaon.networking.policy"))])
"""
    assert subprocess.check_output([KAON[0], "-c", program], text=True) == "[]\n"
