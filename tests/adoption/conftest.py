"""The newest stored database has rows in every table, so Neutron's stand-in serves that cloud."""

import json
import subprocess
import sys
from collections import defaultdict
from contextlib import closing
from copy import deepcopy

import pytest

import kaon.server.app  # noqa: F401 (it imports every table)
from kaon.server import backup
from kaon.state import StateDir
from kaon.store import migrations
from kaon.store.database import Database
from kaon.store.schema import metadata
from tests.formats import stored
from tests.support import neutron
from tests.support.ovn import OwnOvn

# Nothing listens there, and the import does not ask.
PLACEMENT = "[placement]\nauth_type = none\nendpoint_override = http://127.0.0.1:9\n"
CONFIG = f"{stored.CONFIG}[DEFAULT]\nauth_strategy = noauth\n"


def rows_in(url):
    with closing(Database(url)) as database:
        return database.read(lambda tx: {n: tx.find(t) for n, t in metadata.tables.items()})


@pytest.fixture(scope="session")
def original():
    """Its answers, and its rows by table."""
    server = stored.new_server()
    backup.restore(StateDir(server.state_dir), None, stored.backup_of(migrations.formats()[-1]))
    with server:
        answers, rows = neutron.answers_of(server.admin), rows_in(server.database)
    agents = answers["/agents"]["agents"]
    agents[:] = [agent for agent in agents if agent["binary"] == "ovn-controller"]
    return answers, rows


@pytest.fixture(scope="session")
def neutrons_ovn(ovn_tools, original):
    answers, rows = original
    hosts = defaultdict(list)
    for row in rows["gateway_hosts"]:
        hosts[row["port_id"]].append(row["agent_id"])
    with OwnOvn(northd=False) as ovn:
        neutron.write_rows(ovn, answers, hosts)
        yield ovn


@pytest.fixture
def source(original):
    with neutron.StandIn(deepcopy(original[0]), page_limit=3) as source:
        yield source


class Adopter:
    def __init__(self, source, ovn, folder):
        self.state_dir, self.config_file = folder / "state", folder / "neutron.conf"
        self.config_file.write_text(CONFIG + PLACEMENT)
        self.addresses = ["--ovn-nb", ovn.address("nb"), "--ovn-sb", ovn.address("sb")]
        self.environment = source.environment

    def start(self, *arguments, python=("-m", "kaon")):
        files = "--state-dir", self.state_dir, "--config-file", self.config_file
        pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
        command = [sys.executable, *python, "adopt", *files, *self.addresses, *arguments]
        return subprocess.Popen(command, env=self.environment, text=True, **pipes)

    def run(self, *arguments, status=0, answer=""):
        """Its stdout and stderr."""
        with self.start(*arguments) as process:
            output, errors = process.communicate(answer, timeout=120)
        assert "Traceback" not in errors
        assert process.returncode == status, output + errors
        return output, errors

    def report(self, *arguments, status=0):
        return json.loads(self.run("--json", *arguments, status=status)[0])


@pytest.fixture
def adopter(source, neutrons_ovn, tmp_path):
    return Adopter(source, neutrons_ovn, tmp_path)
