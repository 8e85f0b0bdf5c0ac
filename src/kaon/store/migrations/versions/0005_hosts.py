"""Hosts' agents and tokens, further bindings, trunks, Nova's events and the controller's state."""

from typing import Any

from alembic import op
from sqlalchemy import (
    JSON,
    BigInteger,
    Boolean,
    Column,
    Double,
    Float,
    ForeignKey,
    Integer,
    String,
    Text,
    false,
    text,
)

from kaon.store.schema import string

revision = "0005"
down_revision = "0004"


def upgrade() -> None:
    _agents()
    _bindings()
    _trunks()
    _controller()
    _outside_placement()


def _agents() -> None:
    op.add_column("agents", _required("sync_due", Boolean, server_default=false(), index=True))
    op.add_column("agents", Column("started_at", string(32)))
    op.add_column("agents", _required("devices", JSON, server_default="[]"))
    op.add_column("agents", _required("slots", JSON, server_default="{}"))
    op.create_table(
        "host_tokens",
        Column("id", string(36), primary_key=True),
        _required("host", string(255), index=True),
        _required("digest", string(64), unique=True),
        _required("created_at", string(20)),
    )


def _bindings() -> None:
    op.add_column("ports", Column("bound_at", Double))
    op.create_table(
        "port_activations",
        Column("bucket", Integer, primary_key=True, autoincrement=False),
        _required("count", BigInteger),
        _required("seconds", Double),
    )
    op.create_table(
        "inactive_bindings",
        Column("port_id", string(36), ForeignKey("ports.id", ondelete="CASCADE"), primary_key=True),
        Column("binding_host_id", string(255), primary_key=True, index=True),
        _required("binding_vnic_type", string(64)),
        _required("binding_profile", JSON),
        _required("binding_vif_type", string(64)),
        _required("binding_vif_details", JSON),
        Column("segment_id", string(36), ForeignKey("segments.id", ondelete="CASCADE"), index=True),
    )
    op.create_table(
        "nova_events",
        Column("id", BigInteger().with_variant(Integer(), "sqlite"), primary_key=True),
        _required("name", string(32)),
        _required("server_id", string(36)),
        _required("port_id", string(36)),
        _required("queued_at", BigInteger),
        _required("due_at", BigInteger),
        _required("attempts", Integer),
    )


def _trunks() -> None:
    op.create_table(
        "trunks",
        Column("id", string(36), primary_key=True),
        _required("project_id", string(255), index=True),
        _required("description", string(255)),
        _required("created_at", string(20)),
        _required("updated_at", string(20)),
        _required("revision_number", Integer),
        _required("name", string(255)),
        _required("admin_state_up", Boolean),
        _required("port_id", string(36), ForeignKey("ports.id"), index=True, unique=True),
    )
    op.create_table(
        "trunks_tags",
        Column(
            "object_id", string(36), ForeignKey("trunks.id", ondelete="CASCADE"), primary_key=True
        ),
        Column("tag", string(255), primary_key=True, index=True),
    )
    op.add_column("ports", Column("trunk_id", string(36)))
    op.add_column("ports", Column("vlan_tag", Integer))
    in_a_trunk = text("trunk_id IS NOT NULL")
    op.create_index(
        "ix_ports_trunk_id_vlan_tag",
        "ports",
        ["trunk_id", "vlan_tag"],
        unique=True,
        sqlite_where=in_a_trunk,
    )


def _controller() -> None:
    op.add_column("marks", _required("marked_at", Float, server_default="0"))
    op.create_table(
        "ovn_leader",
        Column("id", Integer, primary_key=True, autoincrement=False),
        _required("term", String(36)),
        Column("name", String(255)),
        Column("heard_at", Float),
        Column("trouble", Text),
        _required("repaired_rows", BigInteger),
        Column("repaired_at", Float),
        Column("full_pass_at", Float),
        Column("full_pass_seconds", Float),
    )
    op.create_table(
        "ovn_refusals",
        Column("kind", String(32), primary_key=True),
        Column("object_id", String(255), primary_key=True),
        _required("cause", Text),
    )


def _outside_placement() -> None:
    op.create_table(
        "placement_debts",
        Column("id", string(36), primary_key=True),
        _required("consumer_id", string(36), index=True),
        _required("allocations", JSON),
        _required("is_pending", Boolean),
        Column("doubted_generation", Integer),
        _required("attempts", Integer),
        _required("made_at", Double),
        _required("due_at", Double, index=True),
    )
    op.create_table(
        "withdrawn_agents",
        Column("id", string(36), primary_key=True),
        _required("host", string(255)),
        _required("provider_ids", JSON),
        _required("due_at", Double),
    )


def _required(*arguments: Any, **options: Any) -> Column[Any]:
    return Column(*arguments, nullable=False, **options)
