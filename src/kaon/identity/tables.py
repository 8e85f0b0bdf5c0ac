"""The tables of identity.

`extra` holds the attributes that Keystone stores without knowing them, such as a user's email.
`folded_name` keeps names unique whatever their case. `kaon.identity.tokens` explains `stamp`.
"""

import secrets
import uuid

from sqlalchemy import JSON, BigInteger, Boolean, Column, ForeignKey, Table, Text

from kaon.store.schema import metadata, string


def new_id() -> str:
    return uuid.uuid4().hex


def new_stamp() -> str:
    """Random, not a counter: restoring a backup must not make an old stamp come round again."""
    return secrets.token_hex(8)


projects = Table(
    "projects",
    metadata,
    Column("id", string(32), primary_key=True),
    Column("name", string(64), nullable=False),
    Column("folded_name", Text, nullable=False, unique=True),
    Column("description", Text),
    Column("enabled", Boolean, nullable=False),
    Column("tags", JSON, nullable=False),
    Column("extra", JSON, nullable=False),
)

users = Table(
    "users",
    metadata,
    Column("id", string(32), primary_key=True),
    Column("name", string(), nullable=False),
    Column("folded_name", Text, nullable=False, unique=True),
    Column("enabled", Boolean, nullable=False),
    Column("default_project_id", string(64)),
    Column("password_hash", string()),
    Column("stamp", string(16), nullable=False),
    Column("extra", JSON, nullable=False),
)

roles = Table(
    "roles",
    metadata,
    Column("id", string(32), primary_key=True),
    Column("name", string(), nullable=False),
    Column("folded_name", Text, nullable=False, unique=True),
    Column("description", Text),
    Column("extra", JSON, nullable=False),
)

assignments = Table(
    "role_assignments",
    metadata,
    Column("user_id", ForeignKey(users.c.id, ondelete="CASCADE"), primary_key=True),
    Column(
        "project_id", ForeignKey(projects.c.id, ondelete="CASCADE"), primary_key=True, index=True
    ),
    Column("role_id", ForeignKey(roles.c.id), primary_key=True),
    Column("stamp", string(16), nullable=False),
)

revoked_tokens = Table(
    "revoked_tokens",
    metadata,
    Column("audit_id", string(32), primary_key=True),
    Column("expires_at", BigInteger, nullable=False, index=True),
)

regions = Table(
    "regions",
    metadata,
    Column("id", string(), primary_key=True),
    Column("description", Text),
    Column("extra", JSON, nullable=False),
)

services = Table(
    "services",
    metadata,
    Column("id", string(32), primary_key=True),
    Column("type", string(), nullable=False),
    Column("name", string()),
    Column("enabled", Boolean, nullable=False),
    Column("extra", JSON, nullable=False),
)

endpoints = Table(
    "endpoints",
    metadata,
    Column("id", string(32), primary_key=True),
    Column("service_id", ForeignKey(services.c.id, ondelete="CASCADE"), nullable=False),
    Column("region_id", ForeignKey(regions.c.id)),
    Column("interface", string(8), nullable=False),
    Column("url", Text, nullable=False),
    Column("enabled", Boolean, nullable=False),
    Column("extra", JSON, nullable=False),
)
