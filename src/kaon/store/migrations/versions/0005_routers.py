"""Routers, their ports and floating IPs."""

from typing import Any

from alembic import op
from sqlalchemy import (
    JSON,
    Boolean,
    Column,
    ForeignKey,
    Index,
    Integer,
    UniqueConstraint,
)

from kaon.store.schema import string

revision = "0005"
down_revision = "0004"


def upgrade() -> None:
    op.create_table(
        "routers",
        Column("id", string(36), primary_key=True),
        _required("project_id", string(255), index=True),
        *_history(),
        _required("name", string(255), index=True),
        _required("admin_state_up", Boolean),
        _required("enable_snat", Boolean),
        _required("enable_default_route_ecmp", Boolean),
        _required("enable_default_route_bfd", Boolean),
        _required("routes", JSON),
    )
    _create_tags("routers")
    op.create_table(
        "floating_ips",
        Column("id", string(36), primary_key=True),
        _required("project_id", string(255), index=True),
        *_history(),
        _required("floating_network_id", string(36), ForeignKey("networks.id"), index=True),
        _required("floating_port_id", string(36), ForeignKey("ports.id"), index=True),
        _required("floating_ip_address", string(64), index=True),
        Column("port_id", string(36), ForeignKey("ports.id")),
        Column("fixed_ip_address", string(64)),
        Column("router_id", string(36), ForeignKey("routers.id"), index=True),
        _required("dns_name", string(255)),
        _required("dns_domain", string(255)),
        UniqueConstraint("port_id", "fixed_ip_address", "floating_network_id"),
    )
    op.create_table(
        "gateway_hosts",
        Column("port_id", string(36), ForeignKey("ports.id", ondelete="CASCADE"), primary_key=True),
        Column("rank", Integer, primary_key=True),
        _required("agent_id", string(255)),
        Index(None, "agent_id", "rank"),
    )
    op.create_table(
        "router_ports",
        Column("port_id", string(36), ForeignKey("ports.id", ondelete="CASCADE"), primary_key=True),
        _required("router_id", string(36), ForeignKey("routers.id"), index=True),
        _required("is_gateway", Boolean),
        _required("position", Integer),
        _required("bfd", JSON),
        _required("uplink_answers", Boolean),
    )
    _create_tags("floating_ips")


def _required(*arguments: Any, **options: Any) -> Column[Any]:
    return Column(*arguments, nullable=False, **options)


def _history() -> list[Column[Any]]:
    return [
        _required("description", string(255)),
        _required("created_at", string(20)),
        _required("updated_at", string(20)),
        _required("revision_number", Integer),
    ]


def _create_tags(owner: str) -> None:
    op.create_table(
        f"{owner}_tags",
        Column(
            "object_id", string(36), ForeignKey(f"{owner}.id", ondelete="CASCADE"), primary_key=True
        ),
        Column("tag", string(255), primary_key=True, index=True),
    )
