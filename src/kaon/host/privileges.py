"""Commands that need root, beside a server that a normal user runs.

sudo resets HOME and PATH, which hides both that user's state directory and the `kaon` command.
"""

import os
import shlex
import sys
from pathlib import Path

from kaon.errors import KaonError
from kaon.state import StateDir


def require_root(state_dir: Path | None) -> StateDir:
    """The state directory to use as root; anyone else is told the command to type."""
    state = StateDir.locate(state_dir)
    if os.geteuid() != 0:
        command = [f"KAON_STATE_DIR={state.path}", sys.executable, "-m", "kaon", *sys.argv[1:]]
        raise KaonError(
            f"This command works on network devices, so it needs root. Run:\n"
            f"  sudo env {shlex.join(command)}"
        )
    user = os.environ.get("SUDO_USER")
    if user and not (state_dir or os.environ.get("KAON_STATE_DIR") or state.path.exists()):
        return StateDir.locate(Path(f"~{user}/.local/state/kaon"))
    return state
