"""Runs on a node: finds its entry of `net_config_data_lookup`, and writes the mapping file."""

from __future__ import annotations

import base64
import json
import subprocess
import sys
from pathlib import Path
from typing import Any

MAPPING_FILE = Path("/etc/os-net-config/mapping.yaml")


def is_mine(entry: dict[str, Any], macs: set[str]) -> bool:
    if macs & set(entry["nics"].values()):
        return True
    if not (entry["dmi_string"] and entry["id"]):
        return False
    value = subprocess.check_output(["dmidecode", "--string", entry["dmi_string"]], text=True)
    return bool(value.strip().lower() == entry["id"].lower())


def main() -> None:
    lookup = json.loads(base64.b64decode(sys.argv[1]))
    macs = {path.read_text().strip() for path in Path("/sys/class/net").glob("*/address")}
    matches = (entry["nics"] for entry in lookup["entries"] if is_mine(entry, macs))
    if mapping := next(matches, lookup["otherwise"]):
        MAPPING_FILE.write_text(json.dumps({"interface_mapping": mapping}, indent=2) + "\n")


if __name__ == "__main__":
    main()
