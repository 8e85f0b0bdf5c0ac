"""Starts Kaon, two lab hosts and a real Nova once, for all the scenarios.

Nova and every log are kept in $INTEROP_STATE, by default .interop/.
"""

import os
import signal
from contextlib import ExitStack
from functools import partial
from pathlib import Path

import pytest

from benchmarks import upstream
from interop import deployments
from interop.cloud import FLAVOR, HOSTS, Cloud, placement, providers, until
from interop.libvirt_stack import LibvirtNova
from interop.nova_stack import Nova
from tests.outside.cloud import exported_by
from tests.support.lab import succeeded

STATE = Path(os.environ.get("INTEROP_STATE") or Path(__file__).parents[1] / ".interop").resolve()


def pytest_addoption(parser):
    parser.addoption("--agent", action="store_true", help="the hosts run `kaon agent ovs`")
    parser.addoption("--libvirt", action="store_true", help="boot a real guest, in qemu")
    parser.addoption("--outside", action="store_true", help="start a real Keystone and Placement")
    parser.addoption("--openrc", type=Path, help="an admin's: use its Keystone and Placement")


def pytest_configure(config):
    if config.getoption("libvirt") and (config.getoption("outside") or config.getoption("openrc")):
        raise pytest.UsageError("--libvirt runs with Kaon's own identity service and Placement.")
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # so that the servers are stopped


def pytest_ignore_collect(collection_path, config):
    """A real guest takes minutes to boot, so it has scenarios of its own."""
    if collection_path.match("interop/test_*.py"):
        return (collection_path.name == "test_guest.py") != config.getoption("libvirt")
    return None


@pytest.fixture(scope="session")
def outside_login(pytestconfig):
    """An admin's in the cloud that Kaon is to join, or None."""
    if pytestconfig.getoption("outside"):
        with upstream.running(neutron=False) as real:
            yield real.login
    else:
        openrc = pytestconfig.getoption("openrc")
        yield openrc and exported_by(openrc)


@pytest.fixture(scope="session")
def shared_cloud(lab_tools, outside_login, pytestconfig):
    kind = LibvirtNova if pytestconfig.getoption("libvirt") else Nova
    nova, placeholders = kind(STATE / "venv", STATE / "logs"), dict.fromkeys(HOSTS)
    nova.install()
    with ExitStack() as stack:
        if outside_login:
            kaon = deployments.inside(stack, nova, outside_login)
        else:
            kaon = deployments.alone(stack, nova)
        server, admin = kaon.lab.server, kaon.admin
        stack.callback(lambda: (STATE / "kaon.log").write_text(server.log))
        how = ["--agent"] if pytestconfig.getoption("agent") else []
        how += nova.lab_options(server.state_dir)
        succeeded(server.kaon("lab", "up", "--hosts", str(len(HOSTS)), *how))
        for host in () if outside_login else HOSTS:
            [root] = until(partial(providers, admin, name=host), f"{host}'s placeholder")
            placeholders[host] = root["uuid"]
        network_endpoint = kaon.endpoints.get("network")
        stack.enter_context(nova.running(kaon.service_login, kaon.lab, network_endpoint))
        until(lambda: all(is_ready(admin, host) for host in HOSTS), "the hosts' providers")
        admin.compute.create_flavor(id=FLAVOR, name=FLAVOR, ram=256, vcpus=1, disk=1)
        yield Cloud(kaon, nova, placeholders)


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
