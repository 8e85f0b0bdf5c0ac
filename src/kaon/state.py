"""The state directory, where the server and the commands beside it find each other's files."""

import os
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import IO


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
    def database_url(self) -> Path:
        """Names the server's database, when that is not `database`."""
        return self.path / "database-url"

    @property
    def openrc(self) -> Path:
        return self.path / "openrc"

    @property
    def clouds_yaml(self) -> Path:
        return self.path / "clouds.yaml"

    @property
    def ovn_authority(self) -> Path:
        """The key and the certificate with which hosts' certificates are signed."""
        return self.path / "ovn-authority.pem"

    @property
    def ovn(self) -> Path:
        """Managed OVN's databases, sockets and logs."""
        return self.path / "ovn"


def write_private(path: Path, text: str) -> None:
    with private_file(path) as file:
        file.write(text.encode())


@contextmanager
def private_file(path: Path) -> Iterator[IO[bytes]]:
    """Replace a file, whole or not at all, with one that only its owner can read."""
    with tempfile.TemporaryDirectory(dir=path.parent) as scratch:
        draft = Path(scratch, path.name)
        draft.touch(mode=0o600)
        with draft.open("wb") as file:
            yield file
            file.flush()
            os.fsync(file.fileno())
        draft.replace(path)
    folder = os.open(path.parent, os.O_RDONLY)
    try:
        os.fsync(folder)
    finally:
        os.close(folder)
