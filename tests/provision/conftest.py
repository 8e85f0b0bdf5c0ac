import os

import pytest

from tests.provision.helpers import NETWORKS, Operator
from tests.support.server import Server


@pytest.fixture(scope="session")
def undercloud():
    """Not the shared server: networks are found by name, and each takes a physical network."""
    with Server() as server:
        yield server


@pytest.fixture
def terminal(undercloud, tmp_path, monkeypatch):
    for name in [name for name in os.environ if name.startswith(("OS_", "OVERCLOUD_"))]:
        monkeypatch.delenv(name)
    monkeypatch.setenv("KAON_STATE_DIR", str(undercloud.state_dir))
    monkeypatch.chdir(tmp_path)
    return Operator(undercloud)


@pytest.fixture
def bare(terminal):
    """An operator whose cloud is empty."""
    terminal.clear("port", "network")
    terminal.server.has_networks = False
    return terminal


@pytest.fixture
def operator(terminal):
    """One whose cloud has NETWORKS, which the test leaves as they are, and no ports."""
    terminal.clear("port")
    if not getattr(terminal.server, "has_networks", False):
        terminal.clear("network")
        terminal.do("networks", NETWORKS)
        terminal.server.has_networks = True
    return terminal
