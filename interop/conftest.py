"""Starts Kaon, two lab hosts and a real Nova once, for all the scenarios.

Nova and every log are kept in $INTEROP_STATE, by default .interop/.
"""

import os
import shutil
import signal
from contextlib import ExitStack
from functools import partial
from pathlib import Path

import pytest

from interop import deployments
from interop.cloud import FLAVOR, HOSTS, Cloud, placement, providers, until
from interop.nova_stack import PACKAGES, Nova
from kaon.lab import nodes
from kaon.state import StateDir
from tests.support import venvs
from tests.support.lab import succeeded

STATE = Path(os.environ.get("INTEROP_STATE") or Path(__file__).parents[1] / ".interop").resolve()


def pytest_addoption(parser):
    parser.addoption("--agent", action="store_true", help="the hosts run `kaon agent ovs`")
    parser.addoption("--openrc", type=Path, help="an admin's: use its Keystone and Placement")


def pytest_configure():
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # so that the servers are stopped


@pytest.fixture(scope="session")
def nova(pytestconfig):
    """Installed, and not started yet."""
    with pytestconfig.pluginmanager.getplugin("capturemanager").global_and_fixture_disabled():
        venvs.install(STATE / "venv", PACKAGES)
    shutil.rmtree(STATE / "logs", ignore_errors=True)
    (STATE / "logs").mkdir()
    return Nova(STATE / "venv", STATE / "logs")


@pytest.fixture(scope="session")
def shared_cloud(lab_tools, nova, pytestconfig):
    openrc, how = pytestconfig.getoption("openrc"), ["--agent"] * pytestconfig.getoption("agent")
    with ExitStack() as stack:
        at = deployments.inside(stack, nova, openrc) if openrc else deployments.alone(stack, nova)
        server, admin, placeholders = at.lab.server, at.admin, dict.fromkeys(HOSTS)
        stack.callback(lambda: (nova.logs / "kaon.log").write_text(server.log))
        succeeded(server.kaon("lab", "up", "--hosts", str(len(HOSTS)), *how))
        for host in () if openrc else HOSTS:
            [root] = until(partial(providers, admin, name=host), f"{host}'s placeholder")
            placeholders[host] = root["uuid"]
        stack.enter_context(nova)
        hosts = nodes.Lab(StateDir.locate(server.state_dir)).hosts()
        nova.start(at.service_login, hosts, at.endpoints.get("network"))
        nova.wait_for("the hosts' providers", lambda: all(is_ready(admin, host) for host in HOSTS))
        admin.compute.create_flavor(id=FLAVOR, name=FLAVOR, ram=256, vcpus=1, disk=1)
        yield Cloud(at, nova, placeholders)


@pytest.fixture
def cloud(shared_cloud):
    """Each scenario ends with its servers deleted, which must leave no bandwidth in use."""
    yield shared_cloud
    for server in list(shared_cloud.member.compute.servers()):
        shared_cloud.delete(server)
    until(lambda: not shared_cloud.bandwidth_in_use(), "all bandwidth to be free")
    shared_cloud.lab.wait_for_ovn()
    assert "Traceback" not in shared_cloud.lab.server.log


def is_ready(admin, host):
    """Nova has described the host, and Kaon's providers are under Nova's."""
    return any(
        "COMPUTE_NODE" in placement(admin, f"/resource_providers/{root['uuid']}/traits")["traits"]
        and any(":br-" in each["name"] for each in providers(admin, in_tree=root["uuid"]))
        for root in providers(admin, name=host)
    )
