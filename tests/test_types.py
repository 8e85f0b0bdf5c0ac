import subprocess
import sys
from pathlib import Path

MISTAKES = [
    "port.mac_adress",
    'replace(port, mac_adress="")',
    "replace(port, mac_address=1)",
    'PortPatch(mac_adress="")',
    'PORTS.find(tx, mac_adress="")',
    'PORTS.set_fields(tx, port.id, mac_adress="")',
    'PORTS.group_by(tx, "mac_adress", [])',
]
START = """\
from kaon.networking.model.ports import PORTS, Port, PortPatch
from kaon.store.tables import replace
from kaon.store.transaction import Transaction
def use(tx: Transaction, port: Port) -> None:
    PORTS.find(tx, mac_address=replace(port, mac_address="").mac_address)
"""


def test_a_misspelt_field_is_a_type_error(tmp_path):
    sample = tmp_path / "sample.py"
    sample.write_text(START + "".join(f"    {line}\n" for line in MISTAKES))
    checked = subprocess.run(
        [sys.executable, "-m", "mypy", sample],
        cwd=Path(__file__).parent.parent,
        capture_output=True,
        text=True,
    )
    refused = [int(line.split(":")[1]) for line in checked.stdout.splitlines() if ": error" in line]
    assert refused == [START.count("\n") + 1 + n for n in range(len(MISTAKES))], checked.stdout
