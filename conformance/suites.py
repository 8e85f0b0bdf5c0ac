"""The outside suites. Each has a virtual environment, and a runner for it in `in_suite`."""

import os
import sys
from pathlib import Path
from types import ModuleType
from typing import NamedTuple

from conformance import clients_setup, placement_setup, tempest_setup

HERE = Path(__file__).resolve().parent
STATE = Path(os.environ.get("CONFORMANCE_STATE") or HERE.parent / ".conformance").resolve()


class Suite(NamedTuple):
    name: str
    # How the names of its tests start.
    prefixes: tuple[str, ...]
    # With `PACKAGES`, and a `configure` that prepares a server and gives the runner's variables.
    setup: ModuleType
    venv: str
    runner: str = "run_unittests.py"


SUITES = (
    Suite("tempest", ("tempest.", "neutron_tempest_plugin."), tempest_setup, "tempest-venv"),
    Suite("placement", ("placement.",), placement_setup, "placement-venv", "run_gabbits.py"),
    Suite("sdk", ("openstack.",), clients_setup, "clients-venv"),
    Suite("client", ("openstackclient.",), clients_setup, "clients-venv", "run_client_tests.py"),
)


def suite_of(test):
    for suite in SUITES:
        if test.startswith(suite.prefixes):
            return suite
    sys.exit(f"No suite has the listed test {test}.")
