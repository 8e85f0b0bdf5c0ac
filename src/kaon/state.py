"""The state directory, where the server and the commands beside it find each other's files."""

import os
import tempfile
from dataclasses import dataclass
from pathlib import Path


@dataclass(frozen=True)
class StateDir:
    path: Path

    @classmethod
    def locate(cls, given: Path | None = None) -> "StateDir":
        """`--state-dir`, else `KAON_STATE_DIR`, else `kaon` in the XDG state home."""
        home = Path(os.environ.get("XDG_STATE_HOME") or "~/.local/state")
        path = given or Path(os.environ.get("KAON_STATE_DIR") or home / "kaon")
        return cls(path.expanduser().resolve())

    @property
    def database(self) -> Path:
        return self.path / "kaon.db"

    @property
    def openrc(self) -> Path:
        return self.path / "openrc"

    @property
    def clouds_yaml(self) -> Path:
        return self.path / "clouds.yaml"

    @property
    def ovn(self) -> Path:
        """Managed OVN's databases, sockets and logs."""
        return self.path / "ovn"


def write_private(path: Path, text: str) -> None:
    """Replace a file, whole or not at all, with one that only its owner can read."""
    with tempfile.NamedTemporaryFile("w", encoding="utf-8", dir=path.parent, delete=False) as file:
        file.write(text)
        file.flush()
        os.fsync(file.fileno())
    Path(file.name).replace(path)
