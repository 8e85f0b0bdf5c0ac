"""`scripts/install-packages`, over empty system folders and with a stand-in for apt-get."""

import shutil
import subprocess
from pathlib import Path

import pytest

from tests.support.lab import succeeded

SCRIPT = Path(__file__).parents[1] / "scripts/install-packages"
# As Debian's packages do, it enables a unit whether or not systemd runs.
APT_GET = """#!/bin/sh
for unit in ovn-central ovn-host; do
    printf '[Install]\\nWantedBy=multi-user.target\\n' >/lib/systemd/system/$unit.service
    ln -sf /lib/systemd/system/$unit.service /etc/systemd/system/multi-user.target.wants/
done
"""
# This machine's operator has ovn-host already, and means it to run.
ON_A_NEW_MACHINE = """
for folder in /etc/systemd/system /lib/systemd/system /etc/init.d /usr/sbin /run; do
    mount -t tmpfs none $folder
done
mkdir /etc/systemd/system/multi-user.target.wants
touch /lib/systemd/system/ovn-host.service
PATH=$1 $2 lab >&2
ls /etc/systemd/system/multi-user.target.wants /usr/sbin
"""


@pytest.mark.usefixtures("lab_tools")  # for root
@pytest.mark.parametrize("extra", [["systemctl"], []], ids=["systemctl", "no systemctl"])
def test_new_units_stay_off_where_systemd_does_not_run(tmp_path, extra):
    for name in "id", "rm", "ln", "tee", "chmod", "env", *extra:
        (tmp_path / name).symlink_to(shutil.which(name))
    (tmp_path / "apt-get").write_text(APT_GET)
    (tmp_path / "apt-get").chmod(0o755)
    command = ["unshare", "--mount", "sh", "-ec", ON_A_NEW_MACHINE, "-", tmp_path, SCRIPT]
    listed = succeeded(subprocess.run(command, capture_output=True, text=True)).split()
    assert [name for name in listed if not name.endswith(":")] == ["ovn-host.service"]
