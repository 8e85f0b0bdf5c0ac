"""A pytest plugin that chooses the tests for `make test-newer` and `make test-kernel`.

A test has the marker `ovn` if it or a fixture of its takes `ovn_tools`, and cannot start OVN
otherwise. Tests in tests/kernel have the marker `kernel`, and run only under scripts/in-kernel.
"""

import os
import re
from pathlib import Path

import pytest

from kaon.host import programs
from kaon.server.managed_ovn import missing_programs
from tests.support.needs import unavailable

KERNEL_TESTS = Path(__file__).parents[1] / "kernel"
ON_KERNEL_DATAPATH = os.environ.get("KAON_LAB_DATAPATH") == "kernel"

_may_start_ovn = True  # as the benchmarks may, outside any test


def require_ovn():
    assert _may_start_ovn, "A test or a fixture that starts OVN must take the fixture `ovn_tools`."
    if missing := missing_programs():
        unavailable(f"OVN is not installed: {missing}")


def release_in(version):
    """Such as 25.03, from what a program of OVN says of its version."""
    return re.search(r"\d+\.\d+", version)[0]


def installed_release():
    return None if missing_programs() else release_in(programs.run("ovn-northd", "--version"))


@pytest.fixture(scope="session")
def ovn_tools():
    require_ovn()


def pytest_addoption(parser):
    parser.addoption("--ovn-release", help="Refuse to run on any other OVN than, say, 25.03.")


def pytest_configure(config):
    config.addinivalue_line("markers", "ovn: uses OVN, so `make test-newer` runs it too")
    config.addinivalue_line("markers", "kernel: `make test-kernel` runs it")
    wanted = config.getoption("ovn_release")
    if wanted and wanted != installed_release():
        raise pytest.UsageError(f"The OVN on PATH is {installed_release()}, and not {wanted}.")


def pytest_report_header():
    datapath = "kernel" if ON_KERNEL_DATAPATH else "userspace"
    return f"OVN: {installed_release()}, datapath: {datapath}"


@pytest.hookimpl(tryfirst=True)  # before `-m` reads the markers
def pytest_collection_modifyitems(config, items):
    for item in items:
        if "ovn_tools" in getattr(item, "fixturenames", ()):
            item.add_marker(pytest.mark.ovn)
    own = [item for item in items if item.path.is_relative_to(KERNEL_TESTS)]
    for item in own:
        item.add_marker(pytest.mark.kernel)
    if not ON_KERNEL_DATAPATH:
        config.hook.pytest_deselected(items=own)
        items[:] = [item for item in items if item not in own]


@pytest.hookimpl(tryfirst=True)
def pytest_runtest_setup(item):
    global _may_start_ovn
    _may_start_ovn = item.get_closest_marker("ovn") is not None
