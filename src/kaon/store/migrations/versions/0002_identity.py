"""Projects, users, roles, revoked tokens and the catalog."""

from alembic import op
from sqlalchemy import JSON, BigInteger, Boolean, Column, ForeignKey, Text

from kaon.store.schema import string

revision = "0002"
down_revision = "0001"


def upgrade() -> None:
    _create_accounts()
    _create_access()
    _create_catalog()


def _create_accounts() -> None:
    op.create_table(
        "projects",
        Column("id", string(32), primary_key=True),
        Column("name", string(64), nullable=False),
        Column("folded_name", Text, nullable=False, unique=True),
        Column("description", Text),
        Column("enabled", Boolean, nullable=False),
        Column("tags", JSON, nullable=False),
        Column("extra", JSON, nullable=False),
    )
    op.create_table(
        "users",
        Column("id", string(32), primary_key=True),
        Column("name", string(), nullable=False),
        Column("folded_name", Text, nullable=False, unique=True),
        Column("enabled", Boolean, nullable=False),
        Column("default_project_id", string(64)),
        Column("password_hash", string()),
        Column("stamp", string(16), nullable=False),
        Column("extra", JSON, nullable=False),
    )


def _create_access() -> None:
    op.create_table(
        "roles",
        Column("id", string(32), primary_key=True),
        Column("name", string(), nullable=False),
        Column("folded_name", Text, nullable=False, unique=True),
        Column("description", Text),
        Column("extra", JSON, nullable=False),
    )
    op.create_table(
        "role_assignments",
        Column("user_id", string(32), ForeignKey("users.id", ondelete="CASCADE"), primary_key=True),
        Column(
            "project_id",
            string(32),
            ForeignKey("projects.id", ondelete="CASCADE"),
            primary_key=True,
            index=True,
        ),
        Column("role_id", string(32), ForeignKey("roles.id"), primary_key=True),
        Column("stamp", string(16), nullable=False),
    )
    op.create_table(
        "revoked_tokens",
        Column("audit_id", string(32), primary_key=True),
        Column("expires_at", BigInteger, nullable=False, index=True),
    )


def _create_catalog() -> None:
    op.create_table(
        "regions",
        Column("id", string(), primary_key=True),
        Column("description", Text),
        Column("extra", JSON, nullable=False),
    )
    op.create_table(
        "services",
        Column("id", string(32), primary_key=True),
        Column("type", string(), nullable=False),
        Column("name", string()),
        Column("enabled", Boolean, nullable=False),
        Column("extra", JSON, nullable=False),
    )
    op.create_table(
        "endpoints",
        Column("id", string(32), primary_key=True),
        Column(
            "service_id", string(32), ForeignKey("services.id", ondelete="CASCADE"), nullable=False
        ),
        Column("region_id", string(), ForeignKey("regions.id")),
        Column("interface", string(8), nullable=False),
        Column("url", Text, nullable=False),
        Column("enabled", Boolean, nullable=False),
        Column("extra", JSON, nullable=False),
    )
