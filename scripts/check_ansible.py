"""Run the example play twice against a new server. The second run must change nothing.

Usage: check_ansible.py ANSIBLE_PLAYBOOK
"""

import re
import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
sys.path.insert(0, str(ROOT))

from tests.support.server import Server, clean_environment  # noqa: E402


def changes(program, server):
    clouds = {"OS_CLIENT_CONFIG_FILE": str(server.state_dir / "clouds.yaml"), "OS_CLOUD": "kaon"}
    done = subprocess.run(
        [program, ROOT / "examples/routed-network.yml"],
        env=clean_environment() | clouds,
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
        timeout=600,
    )
    print(done.stdout)
    if done.returncode:
        sys.exit("The play failed.")
    return int(re.search(r"changed=(\d+)", done.stdout)[1])


def main(program):
    with Server() as server:
        first, second = changes(program, server), changes(program, server)
    print(f"The first run made {first} changes, and the second {second}.")
    return int(not first or second > 0)


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
