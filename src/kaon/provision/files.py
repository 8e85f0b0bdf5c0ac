"""Output files. Each is replaced whole or not at all, and only if its content changes."""

import os
from collections.abc import Iterable
from pathlib import Path

from kaon.errors import KaonError
from kaon.state import replacing

NODES_FOLDER = "os-net-config"


def check_writable(paths: Iterable[Path], source: Path) -> None:
    """Before the cloud changes. Folders that are missing will be made."""
    seen = {source.resolve()}
    for path in paths:
        real = path.resolve()
        folder = next(parent for parent in real.parents or [real] if os.path.lexists(parent))
        if real in seen:
            cause = "it is the input, or another output"
        elif os.path.lexists(real) and not real.is_file():
            cause = "it is not a plain file"
        elif not (folder.is_dir() and os.access(folder, os.W_OK | os.X_OK)):
            cause = f"{folder} is not a folder that you may write to"
        else:
            seen.add(real)
            continue
        raise KaonError(f"Nothing was changed. Cannot write {path}: {cause}.")


def write(path: Path, text: str | None) -> None:
    """None removes the file."""
    try:
        if text is None:
            path.unlink(missing_ok=True)
        elif not (path.is_file() and path.read_bytes() == text.encode()):
            path.resolve().parent.mkdir(parents=True, exist_ok=True)
            with replacing(path.resolve(), private=False) as file:
                file.write(text.encode())
    except OSError as error:
        raise KaonError(f"Cannot write {path}: {error.strerror}. Run the command again.") from None
