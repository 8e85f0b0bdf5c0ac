"""Resource providers, their inventories, and what is allocated from those."""

from typing import Any

from alembic import op
from sqlalchemy import (
    BigInteger,
    Boolean,
    Column,
    Double,
    ForeignKey,
    ForeignKeyConstraint,
    Index,
    Integer,
    Text,
)

from kaon.store.schema import string

revision = "0004"
down_revision = "0003"


def upgrade() -> None:
    _create_providers()
    _create_ledger()


def _create_providers() -> None:
    for name in ("custom_traits", "custom_resource_classes"):
        op.create_table(
            name,
            Column("id", string(255), primary_key=True),
            Column("updated_at", BigInteger, nullable=False),
        )
    op.create_table(
        "resource_providers",
        Column("id", string(36), primary_key=True),
        Column("name", string(255), nullable=False, unique=True),
        _provider("parent_id", index=True),
        _provider("root_id", nullable=False, index=True),
        Column("generation", BigInteger, nullable=False),
        Column("placeholder", Boolean, nullable=False),
        Column("created_at", BigInteger, nullable=False),
        Column("updated_at", BigInteger, nullable=False),
        Column("traits", Text, nullable=False),
        Column("aggregates", Text, nullable=False),
    )
    for name in ("provider_traits", "provider_aggregates"):
        op.create_table(
            name,
            _provider("provider_id", "CASCADE", primary_key=True),
            Column("label", string(255), primary_key=True, index=True),
            sqlite_with_rowid=False,
        )


def _create_ledger() -> None:
    op.create_table(
        "inventories",
        _provider("provider_id", "CASCADE", primary_key=True),
        Column("resource_class", string(255), primary_key=True, index=True),
        *(
            Column(name, Integer, nullable=False)
            for name in ("total", "reserved", "min_unit", "max_unit", "step_size")
        ),
        Column("allocation_ratio", Double, nullable=False),
        Column("used", BigInteger, nullable=False),
        sqlite_with_rowid=False,
    )
    op.create_table(
        "consumers",
        Column("id", string(255), primary_key=True),
        Column("project_id", string(255), nullable=False, index=True),
        Column("user_id", string(255), nullable=False),
        Column("consumer_type", string(255), nullable=False),
        Column("generation", BigInteger, nullable=False),
        Column("updated_at", BigInteger, nullable=False),
    )
    op.create_table(
        "allocations",
        Column("consumer_id", string(255), ForeignKey("consumers.id"), primary_key=True),
        Column("provider_id", string(36), primary_key=True),
        Column("resource_class", string(255), primary_key=True),
        Column("amount", BigInteger, nullable=False),
        ForeignKeyConstraint(
            ["provider_id", "resource_class"],
            ["inventories.provider_id", "inventories.resource_class"],
            onupdate="CASCADE",
        ),
        Index(None, "provider_id", "resource_class"),
        sqlite_with_rowid=False,
    )


def _provider(name: str, ondelete: str | None = None, **options: Any) -> Column[str]:
    target = ForeignKey("resource_providers.id", onupdate="CASCADE", ondelete=ondelete)
    return Column(name, string(36), target, **options)
