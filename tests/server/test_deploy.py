"""The files in deploy/, and the config in the deployment page."""

import re
import shutil
import subprocess
import sys
from pathlib import Path

from kaon.server import config
from tests.support.needs import unavailable

ROOT = Path(__file__).parents[2]


def test_systemd_finds_no_fault_in_the_units(tmp_path):
    if not shutil.which("systemd-analyze"):
        unavailable("systemd-analyze is not installed")
    for unit in [*ROOT.glob("deploy/*.service"), *ROOT.glob("deploy/*.timer")]:
        installed = unit.read_text().replace("/opt/kaon/bin", str(Path(sys.executable).parent))
        (tmp_path / unit.name).write_text(installed)
    command = ["systemd-analyze", "verify", "--man=no", *tmp_path.iterdir()]
    done = subprocess.run(command, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    assert "kaon" not in done.stderr


def test_kaon_knows_every_option_that_the_page_sets(tmp_path):
    page = (ROOT / "docs/deployment.md").read_text()
    (tmp_path / "kaon.conf").write_text("".join(re.findall(r"(?s)```ini\n(.*?)```", page)))
    settings, ignored = config.load([tmp_path / "kaon.conf"])
    assert ignored == []
    assert settings.use_tls
    assert len(settings.ovn_tls) == 6
