"""The README's tour, run as it stands."""

import re
import sys

from tests.support import manual
from tests.support.server import clean_environment


def test_the_tour(own_lab, tmp_path):
    # The reader's checkout and home directory, as `make run` leaves them.
    (tmp_path / ".venv").symlink_to(sys.prefix)
    (tmp_path / ".local/state").mkdir(parents=True)
    (tmp_path / ".local/state/kaon").symlink_to(own_lab.server.state_dir)
    environment = {k: v for k, v in clean_environment().items() if not k.startswith("XDG_")}

    tour = (manual.ROOT / "README.md").read_text().split("\n## Tour\n")[1].split("\n## ")[0]
    steps = manual.run_blocks(tour, environment | {"HOME": str(tmp_path)}, tmp_path)
    hosts, guests, ping, stranger, vlan, _ = steps

    for host in ("host1", "host2"):
        assert re.search(rf"\| {host} .*:-\)", hosts)
    assert "10.0.0.11/24 (DHCP)" in guests
    assert "10.0.0.12/24 (DHCP)" in guests
    assert sorted(re.findall(r"\| (\w+) +\| ACTIVE", guests)) == ["db", "web"]
    assert "bytes from 10.0.0.12" in ping
    assert "10.0.0.13/24 (DHCP)" in stranger
    assert " 0 received" in stranger
    assert re.search(r"vlan 100, .*10\.0\.1\.11 > 10\.0\.1\.12: ICMP echo request", vlan)
    assert own_lab.admin.list("agent") == []
