"""The state directory, where the server and the commands beside it find each other's files."""

import hashlib
import os
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO


class StateDir:
    def __init__(self, path: Path) -> None:
        self.path = path
        self.database = path / "kaon.db"
        # Names the server's database, when that is not `database`.
        self.database_url = path / "database-url"
        self.openrc = path / "openrc"
        self.clouds_yaml = path / "clouds.yaml"
        # The key and the certificate with which hosts' certificates are signed.
        self.ovn_authority = path / "ovn-authority.pem"
        # Managed OVN's databases, sockets and logs.
        self.ovn = path / "ovn"

    @property
    def lab_name(self) -> str:
        return f"kaon-{hashlib.sha256(bytes(self.path)).hexdigest()[:8]}"

    def lab_chassis_name(self, host: str) -> str:
        """Also the ID of the host's agent, which tells this lab's agents from others."""
        return str(uuid.uuid5(uuid.NAMESPACE_DNS, f"{host}.{self.lab_name}"))

    @classmethod
    def locate(cls, given: Path | None = None) -> "StateDir":
        """`--state-dir`, else `KAON_STATE_DIR`, else `kaon` in the XDG state home."""
        home = Path(os.environ.get("XDG_STATE_HOME") or "~/.local/state")
        path = given or Path(os.environ.get("KAON_STATE_DIR") or home / "kaon")
        return cls(path.expanduser().resolve())


def write_private(path: Path, text: str) -> None:
    with replacing(path, private=True) as file:
        file.write(text.encode())


@contextmanager
def replacing(path: Path, *, private: bool) -> Iterator[IO[bytes]]:
    """Replace a file, whole or not at all.

    A private one is its owner's alone, and is on the disk when the block ends. Any other keeps the
    mode that it had.
    """
    draft = path.with_name(f".{os.urandom(16).hex()}.draft")
    draft.touch(0o600 if private else 0o666, exist_ok=False)
    try:
        with draft.open("wb") as file:
            if not private and path.exists():
                draft.chmod(path.stat().st_mode)
            yield file
            file.flush()
            os.fsync(file.fileno())
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)
    if private:
        folder = os.open(path.parent, os.O_RDONLY)
        try:
            os.fsync(folder)
        finally:
            os.close(folder)
