"""`kaon backup` and `kaon restore`: which database is meant, and the file's safety."""

import os
from contextlib import closing
from pathlib import Path

from sqlalchemy import URL

from kaon.errors import KaonError
from kaon.state import StateDir, replacing, write_private
from kaon.store import backup
from kaon.store.database import Database


def remember_database(state: StateDir, database: Database) -> None:
    """So that a backup finds what the server uses, and never a SQLite file that it has left."""
    url = database.engine.url
    if url.get_backend_name() == "sqlite":
        url = url.set(database=str(Path(str(url.database)).absolute()))
    if url.database == str(state.database):
        state.database_url.unlink(missing_ok=True)
    else:
        write_private(state.database_url, url.render_as_string(hide_password=False) + "\n")


def existing_database(state: StateDir, url: str | None) -> Database:
    """That one or, without a URL, the one that the state directory's server last used."""
    database = _database(state, url)
    if (source := file_of(database)) and not source.exists():
        database.close()
        raise KaonError(f"There is no database at {source}. Give the server's --state-dir.")
    return database


def take(state: StateDir, url: str | None, path: Path) -> tuple[str, backup.Summary]:
    """Returns the database's name, and what the file now holds."""
    try:
        with closing(existing_database(state, url)) as database:
            if not _may_replace(path):
                raise KaonError(f"{path} exists and is no backup of Kaon's. Choose another name.")
            keys = {key.name: key.read_text("ascii") for key in _key_files(state) if key.exists()}
            with replacing(path.resolve(), private=True) as file:
                return database.name, backup.write(database, file, keys)
    except OSError as error:
        raise KaonError(f"Cannot back up {state.path} to {path}: {error.strerror}.") from None


def restore(state: StateDir, url: str | None, path: Path) -> tuple[str, backup.Summary]:
    mask = os.umask(0o077)  # the database holds the key that signs tokens
    try:
        with path.open("rb") as file, closing(_database(state, url)) as database:
            if not file.seekable():
                raise KaonError(f"{path} is a pipe, and a restore reads its file twice.")
            summary, keys = backup.verify(file, str(path))
            texts = {key: keys[key.name] for key in _key_files(state) if key.name in keys}
            for key, text in texts.items():
                if key.exists() and key.read_bytes() != text.encode():
                    raise KaonError(f"{key} is not the backup's. Give a new --state-dir.")
            if texts or file_of(database) == state.database:
                state.path.mkdir(parents=True, exist_ok=True)
            with backup.restoring(file, str(path), database):
                for key, text in texts.items():
                    write_private(key, text)
            return database.name, summary
    except OSError as error:
        raise KaonError(f"Cannot restore: {error.filename or path}: {error.strerror}.") from None
    finally:
        os.umask(mask)


def _database(state: StateDir, url: str | None) -> Database:
    if not url and state.database_url.exists():
        url = state.database_url.read_text(encoding="utf-8").strip()
    return Database(url or URL.create("sqlite", database=str(state.database)))


def _key_files(state: StateDir) -> list[Path]:
    """Not `openrc`: the database has the password's hash, and a start adds an admin if need be."""
    return [state.ovn_authority]


def file_of(database: Database) -> Path | None:
    return Path(str(database.engine.url.database)) if database.engine.name == "sqlite" else None


def _may_replace(path: Path) -> bool:
    if not path.is_file():
        return not path.exists()
    with path.open("rb") as file:
        return file.read(len(backup.MAGIC)) in (b"", backup.MAGIC)
