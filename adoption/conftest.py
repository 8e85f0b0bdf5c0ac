"""Starts a real Neutron with two lab hosts and fills it, once for all the scenarios.

Every log is kept in $ADOPTION_STATE, by default .adoption/.
"""

import os
import shutil
import signal
from pathlib import Path

import pytest

from adoption.stack import Stack

STATE = Path(os.environ.get("ADOPTION_STATE") or Path(__file__).parents[1] / ".adoption").resolve()


def pytest_addoption(parser):
    parser.addoption("--keep", action="store_true", help="leave the cloud for the next run")
    parser.addoption("--as-is", action="store_true", help="do not reset a cloud that was kept")


def pytest_configure():
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # so that the servers are stopped


@pytest.fixture(scope="session")
def stack(lab_tools, pytestconfig):
    stack = Stack(STATE)
    try:
        if not stack.is_built:
            stack.remove()
            shutil.rmtree(stack.services.logs)
            stack = Stack(STATE)
            stack.build()
        yield stack
    finally:
        if not pytestconfig.getoption("keep"):
            stack.remove()


@pytest.fixture(scope="module")
def cloud(stack, pytestconfig):
    """Each file begins with Neutron running, and with the cloud as the fill left it."""
    if not pytestconfig.getoption("as_is"):
        stack.take()
    yield stack
    stack.remove_kaons()
