"""The tables of Placement.

Standard traits and resource classes have no rows, so their names are no foreign keys. A provider's
ID may change, when it takes over from a placeholder, and every reference follows. Times are
nanoseconds since 1970.
"""

from typing import Any

from sqlalchemy import (
    BigInteger,
    Boolean,
    Column,
    Double,
    ForeignKey,
    ForeignKeyConstraint,
    Index,
    Integer,
    Table,
    Text,
)

from kaon.store.schema import metadata, string


def _custom_names(name: str) -> Table:
    return Table(
        name,
        metadata,
        Column("id", string(), primary_key=True),
        Column("updated_at", BigInteger, nullable=False),
    )


def _provider(name: str, ondelete: str | None = None, **options: Any) -> Column[str]:
    target = ForeignKey("resource_providers.id", onupdate="CASCADE", ondelete=ondelete)
    return Column(name, string(36), target, **options)


def _labels(name: str) -> Table:
    return Table(
        name,
        metadata,
        _provider("provider_id", "CASCADE", primary_key=True),
        Column("label", string(), primary_key=True, index=True),
        sqlite_with_rowid=False,
    )


custom_traits = _custom_names("custom_traits")
custom_classes = _custom_names("custom_resource_classes")

providers = Table(
    "resource_providers",
    metadata,
    Column("id", string(36), primary_key=True),
    Column("name", string(), nullable=False, unique=True),
    _provider("parent_id", index=True),
    _provider("root_id", nullable=False, index=True),
    Column("generation", BigInteger, nullable=False),
    Column("placeholder", Boolean, nullable=False),
    Column("created_at", BigInteger, nullable=False),
    Column("updated_at", BigInteger, nullable=False),
    # Joined by commas: a host has dozens of traits, and a search reads a thousand hosts.
    Column("traits", Text, nullable=False),
    Column("aggregates", Text, nullable=False),
)

# The same again, to find providers by. Aggregates are canonical here, and as they were sent above.
provider_traits = _labels("provider_traits")
provider_aggregates = _labels("provider_aggregates")

inventories = Table(
    "inventories",
    metadata,
    _provider("provider_id", "CASCADE", primary_key=True),
    Column("resource_class", string(), primary_key=True, index=True),
    *(
        Column(name, Integer, nullable=False)
        for name in ("total", "reserved", "min_unit", "max_unit", "step_size")
    ),
    Column("allocation_ratio", Double, nullable=False),
    # The sum of its allocations, so that a search never has to read those.
    Column("used", BigInteger, nullable=False),
    sqlite_with_rowid=False,
)

consumers = Table(
    "consumers",
    metadata,
    Column("id", string(), primary_key=True),
    Column("project_id", string(), nullable=False, index=True),
    Column("user_id", string(), nullable=False),
    Column("consumer_type", string(), nullable=False),
    Column("generation", BigInteger, nullable=False),
    Column("updated_at", BigInteger, nullable=False),
    Column("id_as_sent", string(36)),
)

allocations = Table(
    "allocations",
    metadata,
    Column("consumer_id", ForeignKey(consumers.c.id), primary_key=True),
    Column("provider_id", string(36), primary_key=True),
    Column("resource_class", string(), primary_key=True),
    Column("amount", BigInteger, nullable=False),
    ForeignKeyConstraint(
        ["provider_id", "resource_class"],
        [inventories.c.provider_id, inventories.c.resource_class],
        onupdate="CASCADE",
    ),
    Index(None, "provider_id", "resource_class"),
    sqlite_with_rowid=False,
)
