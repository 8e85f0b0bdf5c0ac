"""Runs the shell blocks of a page of the manual, in one shell."""

import os
import re
import shlex
import subprocess
import sys
from pathlib import Path

from tests.support.lab import succeeded
from tests.support.server import clean_environment

ROOT = Path(__file__).parents[2]
SEPARATOR = "end-of-a-step"


def run_blocks(text, environment, cwd=None, first=""):
    """The output of each block."""
    steps = re.findall(r"```sh\n(.*?)```", text, re.DOTALL)
    done = subprocess.run(
        ["bash", "-e", "-c", first + f"echo {SEPARATOR}\n".join(steps)],
        cwd=cwd,
        env=environment,
        stdin=subprocess.DEVNULL,
        capture_output=True,
        text=True,
        timeout=300,
    )
    return succeeded(done).split(SEPARATOR)


def follow(server, page):
    """As a reader who has Kaon on the PATH, and has sourced this server's `openrc`."""
    environment = clean_environment() | {
        "PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}",
        "KAON_STATE_DIR": str(server.state_dir),
    }
    source = f". {shlex.quote(str(server.state_dir / 'openrc'))}\n"
    return run_blocks((ROOT / page).read_text(), environment, first=source)
