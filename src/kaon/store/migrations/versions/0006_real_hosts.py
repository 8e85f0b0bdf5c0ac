"""What hosts say that they enforce, which gateway hosts OVN may use, and failed logins."""

from alembic import op
from sqlalchemy import (
    JSON,
    BigInteger,
    Boolean,
    Column,
    Double,
    ForeignKey,
    Integer,
    Text,
    UniqueConstraint,
    text,
)

from kaon.store.schema import string

revision = "0006"
down_revision = "0005"


def upgrade() -> None:
    op.add_column("agents", Column("enforcement", JSON, nullable=False, server_default="{}"))
    op.add_column("agents", Column("held_slots", JSON, nullable=False, server_default="[]"))
    op.add_column("agents", Column("standing", string(16), nullable=False, server_default="listed"))
    op.add_column("agents", Column("watched_peers", JSON, nullable=False, server_default="[]"))
    # A router's gateways are found without going through its interfaces.
    op.drop_index("ix_router_ports_router_id", "router_ports")
    op.create_index(
        "ix_router_ports_router_id_is_gateway_position",
        "router_ports",
        ["router_id", "is_gateway", "position"],
    )
    op.add_column("marks", Column("project_id", string(), nullable=False, server_default=""))
    op.add_column("marks", Column("fields", JSON, nullable=False, server_default="[]"))
    op.execute("UPDATE marks SET project_id = kind WHERE kind = 'folded'")
    op.create_index(None, "marks", ["project_id", "id"])
    op.create_index(None, "marks", ["object_id"])
    op.create_table(
        "failed_logins",
        Column("id", string(64), primary_key=True),
        Column("empty_at", Double, nullable=False, index=True),
    )
    _extend_placement()
    _add_zones()
    _add_nic_choice()
    _add_guests_tags()
    _add_distributed_floating_ips()
    _add_projects_defaults()
    _add_notifications()
    _add_port_forwardings()
    _add_logs()
    _add_inheritance()
    _index_failed_ports()
    _index_autoconfigured_subnets()


def _index_autoconfigured_subnets() -> None:
    condition = text("coalesce(ipv6_address_mode, ipv6_ra_mode) IN ('slaac', 'dhcpv6-stateless')")
    op.create_index(
        "ix_subnets_autoconfigured",
        "subnets",
        ["network_id", "position"],
        sqlite_where=condition,
        postgresql_where=condition,
    )


def _index_failed_ports() -> None:
    failed = text("binding_vif_type = 'binding_failed'")
    op.create_index(
        "ix_ports_failed",
        "ports",
        ["binding_host_id"],
        sqlite_where=failed,
        postgresql_where=failed,
    )


def _add_zones() -> None:
    for table in "networks", "routers":
        hints = Column("availability_zone_hints", JSON, nullable=False, server_default="[]")
        op.add_column(table, hints)
    op.add_column("routers", Column("host_choice", JSON, nullable=False, server_default="{}"))


def _add_guests_tags() -> None:
    for name in "vlan_transparent", "qinq":
        op.add_column("networks", Column(name, Boolean, nullable=False, server_default="0"))


def _add_distributed_floating_ips() -> None:
    op.add_column("router_ports", Column("announces", Boolean, nullable=False, server_default="1"))
    distributed = Column("distributed", Boolean, nullable=False, server_default="0")
    op.add_column("floating_ips", distributed)
    op.add_column("floating_ips", Column("centralized_reason", string()))


def _add_nic_choice() -> None:
    op.add_column("ports", Column("numa_affinity_policy", string(16)))
    op.add_column("ports", Column("device_profile", string()))
    op.add_column("ports", Column("hardware_offload_type", string(16)))
    op.add_column("ports", Column("trusted", Boolean))
    # The functions of existing ports have their links forced up, and stay so.
    propagates = Column("propagate_uplink_status", Boolean, nullable=False, server_default="0")
    op.add_column("ports", propagates)


def _add_projects_defaults() -> None:
    op.create_table(
        "default_statefulness",
        Column("id", string(36), primary_key=True),
        Column("project_id", string(), nullable=False, unique=True),
        Column("stateful", Boolean, nullable=False),
    )
    network = ForeignKey("networks.id", ondelete="CASCADE")
    op.create_table(
        "auto_topologies",
        Column("project_id", string(), primary_key=True),
        Column("network_id", string(36), network, nullable=False, index=True),
        Column("router_id", string(36), nullable=False),
    )


def _add_logs() -> None:
    group, port = (ForeignKey(f"{t}.id", ondelete="CASCADE") for t in ("security_groups", "ports"))
    op.create_table(
        "logs",
        Column("id", string(36), primary_key=True),
        Column("description", string(), nullable=False),
        Column("created_at", string(20), nullable=False),
        Column("updated_at", string(20), nullable=False),
        Column("revision_number", Integer, nullable=False),
        Column("project_id", string(), nullable=False, index=True),
        Column("name", string(), nullable=False),
        Column("resource_type", string(36), nullable=False),
        Column("resource_id", string(36), group, index=True),
        Column("target_id", string(36), port, index=True),
        Column("event", string(8), nullable=False),
        Column("enabled", Boolean, nullable=False),
    )


def _add_port_forwardings() -> None:
    op.create_table(
        "port_forwardings",
        Column("id", string(36), primary_key=True),
        Column("floatingip_id", string(36), ForeignKey("floating_ips.id"), nullable=False),
        Column("protocol", string(8), nullable=False),
        Column("external_port_start", Integer, nullable=False),
        Column("external_port_end", Integer, nullable=False),
        Column("internal_port_id", string(36), ForeignKey("ports.id"), nullable=False, index=True),
        Column("internal_ip_address", string(64), nullable=False),
        Column("internal_port_start", Integer, nullable=False),
        Column("internal_port_end", Integer, nullable=False),
        Column("description", string(), nullable=False),
        UniqueConstraint("floatingip_id", "external_port_start", "protocol"),
    )


def _add_notifications() -> None:
    op.create_table(
        "notifications",
        Column("id", BigInteger().with_variant(Integer(), "sqlite"), primary_key=True),
        Column("queued_at", BigInteger, nullable=False),
        Column("message", Text, nullable=False),
    )


def _extend_placement() -> None:
    op.add_column("consumers", Column("id_as_sent", string(36)))
    op.create_table(
        "published_segments",
        Column("id", string(36), primary_key=True),
        Column("hosts", JSON, nullable=False),
    )


def _add_inheritance() -> None:
    op.add_column("subnets", Column("dhcp_server_mac", string(17)))
    op.create_table(
        "neutron_rows",
        Column("uuid", string(36), primary_key=True),
        Column("table_name", string(64), nullable=False),
        Column("owner", string(), nullable=False),
        Column("stands_for", string(36)),
        Column("content", Text, nullable=False),
    )
    op.create_table(
        "adopted_objects",
        Column("collection", string(64), primary_key=True),
        Column("id", string(), primary_key=True),
        Column("name", string(), nullable=False),
        Column("digests", Text, nullable=False),
    )
