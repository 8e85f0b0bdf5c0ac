"""Brings a database to this release's format, in one transaction."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING

from sqlalchemy import Column, Connection, MetaData, String, Table, inspect
from sqlalchemy.exc import DBAPIError

from kaon.errors import KaonError
from kaon.store.database import Database

if TYPE_CHECKING:
    from alembic.config import Config

_HERE = Path(__file__).parent
_MIGRATION_LOCK = 0x6B616F6E
# Alembic's version table.
FORMAT_TABLE = "kaon_format"
_FORMAT = Table(FORMAT_TABLE, MetaData(), Column("version_num", String(32), primary_key=True))


def formats() -> list[str]:
    """The formats that this release opens, oldest first. A script's name starts with its own."""
    return sorted(script.name.partition("_")[0] for script in _HERE.glob("versions/[0-9]*.py"))


def alembic_config(connection: Connection) -> "Config":
    from alembic.config import Config

    config = Config(attributes={"connection": connection})
    config.set_main_option("script_location", str(_HERE).replace("%", "%%"))
    return config


def upgrade(database: Database, complete: MetaData | None = None) -> None:
    """Given all of this release's tables, an empty database gets them without the scripts."""
    with exclusively(database, "open") as connection:
        found, newest = format_of(connection, database.name), formats()[-1]
        if complete and not inspect(connection).get_table_names():
            complete.create_all(connection, checkfirst=False)
            _FORMAT.create(connection)
            connection.execute(_FORMAT.insert().values(version_num=newest))
        elif found != newest:
            run_scripts(connection, newest)


@contextmanager
def exclusively(database: Database, purpose: str) -> Iterator[Connection]:
    """A transaction that may change the tables."""
    try:
        with database.engine.connect() as connection:
            # Servers that start together wait here for the first.
            if connection.dialect.name == "sqlite":
                # To alter a table, SQLite copies and drops it, which would cascade to its children.
                connection.exec_driver_sql("PRAGMA foreign_keys = OFF")
                connection.exec_driver_sql("BEGIN IMMEDIATE")
            else:
                connection.exec_driver_sql("BEGIN")
                connection.exec_driver_sql(f"SELECT pg_advisory_xact_lock({_MIGRATION_LOCK})")
            try:
                yield connection
                connection.exec_driver_sql("COMMIT")
            finally:
                connection.invalidate()  # which also rolls back after a failure
    except DBAPIError as error:
        raise KaonError(f"Cannot {purpose} the database {database.name}: {cause(error)}") from error


def cause(error: DBAPIError) -> str:
    """The driver's words in one line, without the statement and its values."""
    return " ".join(str(error.orig).partition("\nDETAIL")[0].split())


def format_of(connection: Connection, name: str) -> str | None:
    """None for an empty database. One that this release cannot open is refused."""
    tables = inspect(connection).get_table_names()
    found: str | None = None
    if _FORMAT.name in tables:
        found = connection.scalar(_FORMAT.select())
    elif tables:
        raise KaonError(f"The database {name} holds another program's tables. Use an empty one.")
    known = formats()
    if found is not None and found not in known:
        raise KaonError(
            f"The database {name} was written by a newer Kaon: it has format {found}, and this"
            f" release knows formats up to {known[-1]}. Upgrade Kaon, or restore a backup."
        )
    return found


def run_scripts(connection: Connection, up_to: str) -> None:
    from alembic import command  # costs 0.3 s and 10 MB, which most starts can skip

    command.upgrade(alembic_config(connection), up_to)
