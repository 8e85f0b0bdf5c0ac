"""Everything behind the Networking API."""

from typing import Any

from alembic import op
from sqlalchemy import (
    JSON,
    BigInteger,
    Boolean,
    Column,
    ForeignKey,
    Index,
    Integer,
    LargeBinary,
    UniqueConstraint,
)

from kaon.store.schema import string

revision = "0003"
down_revision = "0002"


def upgrade() -> None:
    op.create_table(
        "address_groups",
        Column("id", string(36), primary_key=True),
        _required("project_id", string(255), index=True),
        *_history(),
        _required("name", string(255)),
    )
    op.create_table(
        "address_scopes",
        Column("id", string(36), primary_key=True),
        _required("project_id", string(255), index=True),
        _required("name", string(255)),
        _required("ip_version", Integer),
    )
    op.create_table(
        "agents",
        Column("id", string(255), primary_key=True),
        _required("agent_type", string(64)),
        _required("binary", string(64)),
        _required("host", string(255), index=True),
        _required("availability_zone", string(255)),
        _required("description", string(255)),
        _required("admin_state_up", Boolean),
        _required("alive", Boolean),
        _required("heartbeat_timestamp", string(20)),
        _required("configurations", JSON),
        _required("physnets", JSON),
        _required("bridges", JSON),
        _required("datapath_type", string(64)),
        _required("resource_options", JSON),
        _required("providers", JSON),
        Column("resources_synced", Boolean),
        _required("resources_problems", JSON),
    )
    op.create_table(
        "qos_policies",
        Column("id", string(36), primary_key=True),
        _required("project_id", string(255), index=True),
        *_history(),
        _required("name", string(255)),
        _required("is_default", Boolean),
    )
    op.create_table(
        "quotas",
        Column("project_id", string(255), primary_key=True),
        Column("resource", string(64), primary_key=True),
        _required("limit", Integer),
    )
    op.create_table(
        "rbac_policies",
        Column("id", string(36), primary_key=True),
        _required("project_id", string(255), index=True),
        _required("object_type", string(32)),
        _required("object_id", string(36)),
        _required("action", string(32)),
        _required("target_tenant", string(255), index=True),
        UniqueConstraint("object_id", "action", "target_tenant"),
    )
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
    op.create_table(
        "security_groups",
        Column("id", string(36), primary_key=True),
        _required("project_id", string(255), index=True),
        *_history(),
        _required("name", string(255)),
        _required("stateful", Boolean),
        Column("default_for", string(255), unique=True),
    )
    op.create_table(
        "segment_ranges",
        Column("id", string(36), primary_key=True),
        *_history(),
        _required("name", string(255)),
        _required("default", Boolean),
        _required("shared", Boolean),
        Column("project_id", string(255)),
        _required("network_type", string(16)),
        _required("physical_network", string(64)),
        _required("minimum", BigInteger),
        _required("maximum", BigInteger),
    )
    op.create_table(
        "taken_runs",
        Column("space", string(80), primary_key=True),
        Column("last", LargeBinary, primary_key=True),
        _required("first", LargeBinary),
        sqlite_with_rowid=False,
    )
    op.create_table(
        "address_group_entries",
        Column(
            "address_group_id",
            string(36),
            ForeignKey("address_groups.id", ondelete="CASCADE"),
            primary_key=True,
        ),
        Column("cidr", string(64), primary_key=True),
    )
    op.create_table(
        "default_security_group_rules",
        Column("id", string(36), primary_key=True),
        _required("description", string(255)),
        _required("direction", string(8)),
        _required("ethertype", string(4)),
        Column("protocol", string(16)),
        Column("port_range_min", Integer),
        Column("port_range_max", Integer),
        Column("remote_ip_prefix", string(64)),
        Column("remote_address_group_id", string(36), ForeignKey("address_groups.id"), index=True),
        _required("signature", string(255)),
        Column("remote_group_id", string(36)),
        _required("used_in_default_sg", Boolean),
        _required("used_in_non_default_sg", Boolean),
    )
    op.create_table(
        "networks",
        Column("id", string(36), primary_key=True),
        _required("project_id", string(255), index=True),
        *_history(),
        _required("name", string(255), index=True),
        _required("admin_state_up", Boolean),
        _required("port_security_enabled", Boolean),
        _required("is_default", Boolean),
        _required("mtu", Integer),
        _required("dns_domain", string(255)),
        Column("qos_policy_id", string(36), ForeignKey("qos_policies.id"), index=True),
    )
    _create_tags("qos_policies")
    op.create_table(
        "qos_rules",
        Column("id", string(36), primary_key=True),
        _required("qos_policy_id", string(36), ForeignKey("qos_policies.id", ondelete="CASCADE")),
        _required("type", string(32)),
        _required("direction", string(8)),
        Column("min_kbps", Integer),
        Column("max_kbps", Integer),
        Column("max_burst_kbps", Integer),
        Column("min_kpps", Integer),
        Column("dscp_mark", Integer),
        UniqueConstraint("qos_policy_id", "type", "direction"),
    )
    _create_tags("routers")
    op.create_table(
        "security_group_rules",
        Column("id", string(36), primary_key=True),
        _required("project_id", string(255), index=True),
        *_history(),
        _required(
            "security_group_id", string(36), ForeignKey("security_groups.id", ondelete="CASCADE")
        ),
        _required("direction", string(8)),
        _required("ethertype", string(4)),
        Column("protocol", string(16)),
        Column("port_range_min", Integer),
        Column("port_range_max", Integer),
        Column("remote_ip_prefix", string(64)),
        Column("remote_address_group_id", string(36), ForeignKey("address_groups.id"), index=True),
        _required("signature", string(255)),
        Column("normalized_cidr", string(64)),
        Column(
            "remote_group_id",
            string(36),
            ForeignKey("security_groups.id", ondelete="CASCADE"),
            index=True,
        ),
        UniqueConstraint("security_group_id", "signature"),
    )
    _create_tags("security_groups")
    _create_tags("segment_ranges")
    op.create_table(
        "subnet_pools",
        Column("id", string(36), primary_key=True),
        _required("project_id", string(255), index=True),
        *_history(),
        _required("name", string(255)),
        _required("ip_version", Integer),
        _required("prefixes", JSON),
        _required("min_prefixlen", Integer),
        _required("default_prefixlen", Integer),
        _required("max_prefixlen", Integer),
        Column("default_quota", BigInteger),
        _required("is_default", Boolean),
        Column("address_scope_id", string(36), ForeignKey("address_scopes.id"), index=True),
    )
    _create_tags("networks")
    op.create_table(
        "segments",
        Column("id", string(36), primary_key=True),
        *_history(),
        _required(
            "network_id", string(36), ForeignKey("networks.id", ondelete="CASCADE"), index=True
        ),
        _required("position", Integer),
        Column("name", string(255)),
        _required("network_type", string(16)),
        Column("physical_network", string(64)),
        Column("segmentation_id", BigInteger),
        _required("space", string(80)),
        _required("number", BigInteger),
        UniqueConstraint("space", "number"),
    )
    _create_tags("subnet_pools")
    op.create_table(
        "ports",
        Column("id", string(36), primary_key=True),
        _required("project_id", string(255), index=True),
        *_history(),
        _required("name", string(255), index=True),
        _required("network_id", string(36), ForeignKey("networks.id"), index=True),
        Column("segment_id", string(36), ForeignKey("segments.id"), index=True),
        _required("mac_address", string(17)),
        _required("admin_state_up", Boolean),
        _required("status", string(16)),
        _required("device_id", string(255), index=True),
        _required("device_owner", string(255)),
        _required("ip_allocation", string(16)),
        _required("port_security_enabled", Boolean),
        _required("allowed_address_pairs", JSON),
        _required("extra_dhcp_opts", JSON),
        _required("dns_name", string(255)),
        _required("dns_domain", string(255)),
        Column("qos_policy_id", string(36), ForeignKey("qos_policies.id"), index=True),
        _required("binding_host_id", string(255), index=True),
        _required("binding_vnic_type", string(64)),
        _required("binding_profile", JSON),
        _required("binding_vif_type", string(64)),
        _required("binding_vif_details", JSON),
        _required("binding_failure_reason", string(1024)),
        _required("claims", JSON),
        UniqueConstraint("mac_address", "network_id"),
    )
    op.create_table(
        "subnets",
        Column("id", string(36), primary_key=True),
        _required("project_id", string(255), index=True),
        *_history(),
        _required("name", string(255), index=True),
        _required(
            "network_id", string(36), ForeignKey("networks.id", ondelete="CASCADE"), index=True
        ),
        _required("position", Integer),
        Column("segment_id", string(36), ForeignKey("segments.id"), index=True),
        Column("subnetpool_id", string(36), ForeignKey("subnet_pools.id"), index=True),
        _required("ip_version", Integer),
        _required("cidr", string(64)),
        Column("gateway_ip", string(64)),
        _required("allocation_pools", JSON),
        _required("enable_dhcp", Boolean),
        _required("dns_nameservers", JSON),
        _required("host_routes", JSON),
        _required("service_types", JSON),
        Column("ipv6_ra_mode", string(16)),
        Column("ipv6_address_mode", string(16)),
    )
    op.create_table(
        "fixed_ips",
        Column("port_id", string(36), ForeignKey("ports.id", ondelete="CASCADE"), primary_key=True),
        Column("position", Integer, primary_key=True),
        _required("subnet_id", string(36), ForeignKey("subnets.id"), index=True),
        _required("ip_address", string(64)),
        UniqueConstraint("ip_address", "subnet_id"),
        sqlite_with_rowid=False,
    )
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
        Column("qos_policy_id", string(36), ForeignKey("qos_policies.id"), index=True),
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
        "paired_addresses",
        Column("port_id", string(36), ForeignKey("ports.id", ondelete="CASCADE"), primary_key=True),
        Column("ip_address", string(64), primary_key=True),
        _required("network_id", string(36)),
        Index(None, "ip_address", "network_id"),
    )
    op.create_table(
        "port_security_groups",
        Column("port_id", string(36), ForeignKey("ports.id", ondelete="CASCADE"), primary_key=True),
        Column(
            "security_group_id",
            string(36),
            ForeignKey("security_groups.id"),
            primary_key=True,
            index=True,
        ),
        sqlite_with_rowid=False,
    )
    _create_tags("ports")
    op.create_table(
        "router_ports",
        Column("port_id", string(36), ForeignKey("ports.id", ondelete="CASCADE"), primary_key=True),
        _required("router_id", string(36), ForeignKey("routers.id"), index=True),
        _required("is_gateway", Boolean),
        _required("position", Integer),
        _required("bfd", JSON),
        _required("uplink_answers", Boolean),
    )
    _create_tags("subnets")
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
