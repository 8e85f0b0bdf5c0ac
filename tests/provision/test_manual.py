"""The commands of docs/provisioning.md, run as they stand."""

import os
import sys

from tests.provision.helpers import ROOT
from tests.support import manual


def test_the_first_fleet(bare, tmp_path):
    (tmp_path / ".venv").symlink_to(sys.prefix)
    (tmp_path / "examples").symlink_to(ROOT / "examples")
    page = (ROOT / "docs/provisioning.md").read_text()
    first, edited, released = manual.run_blocks(page, os.environ)

    assert "Done: create 4 networks, create 5 subnets." in first
    assert "Done: create 20 ports." in first
    assert "ip_netmask: 172.17.2.2/24" in first
    assert "move port controller-0_External: 203.0.113.11 to 203.0.113.12" in edited
    assert "Done: move 1 port, create 3 ports." in edited
    assert "Done: delete 23 ports." in released
    assert all(name.endswith("_virtual_ip") for name in bare.addresses())
