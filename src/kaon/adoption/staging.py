"""The import is built in memory, where a plan ends and a failure leaves nothing.

From there it reaches the real database as a backup would: with its tables, in one transaction.
"""

import os
import tempfile
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager

from sqlalchemy import URL, inspect
from sqlalchemy.exc import DBAPIError

from kaon.errors import KaonError
from kaon.server.backup import file_of, remember_database
from kaon.server.serve import sole_use_of
from kaon.settings import Settings
from kaon.state import StateDir
from kaon.store import backup, migrations
from kaon.store.channels import Direct
from kaon.store.database import Database
from kaon.store.schema import metadata
from kaon.store.transaction import Transaction


@contextmanager
def in_memory() -> Iterator[Database]:
    name = f"file:/kaon-{os.urandom(8).hex()}?vfs=memdb"
    database = Database(URL.create("sqlite", database=name))
    # It lasts for as long as a connection to it does.
    with closing(database), closing(database.engine.raw_connection()):
        migrations.upgrade(database, metadata)
        yield database


def target(state: StateDir, settings: Settings) -> Database:
    """The one that `kaon serve` would use."""
    return Database(settings.database or URL.create("sqlite", database=str(state.database)))


def check_writable(state: StateDir, database: Database) -> None:
    """Before a long read, and without making anything."""
    folders = [next(path for path in (state.path, *state.path.parents) if path.exists())]
    if (file := file_of(database)) and file != state.database:
        folders.append(file.parent)
    for folder in folders:
        if not (folder.is_dir() and os.access(folder, os.W_OK)):
            raise KaonError(f"{folder} is not a directory that this user can write to.")


def check_empty(database: Database) -> None:
    if (file := file_of(database)) and not file.exists():
        return
    try:
        with database.engine.connect() as connection:
            is_empty = not inspect(connection).get_table_names()
    except DBAPIError as error:
        cause = migrations.cause(error)
        raise KaonError(f"Cannot open the database {database.name}: {cause}") from error
    if not is_empty:
        raise KaonError(
            f"The database {database.name} is not empty, and an import overwrites nothing."
            " Give a new --state-dir or --database."
        )


def publish(
    staged: Database, database: Database, state: StateDir, check: Callable[[Transaction], None]
) -> None:
    """`check` sees the real database just before the commit, which it can stop by raising."""
    mask = os.umask(0o077)
    try:
        with sole_use_of(state), tempfile.TemporaryFile() as file:
            check_empty(database)
            backup.write(staged, file, {})
            with backup.restoring(file, "The import", database) as connection:
                channel = Direct(connection.connection.cursor())
                check(Transaction(channel, database.engine.dialect))
                remember_database(state, database)
    except OSError as error:
        raise KaonError(f"Cannot write the import: {error}.") from None
    finally:
        os.umask(mask)
