from sqlalchemy import Column, Double, Index, Integer, Table, UniqueConstraint

from kaon.networking.networks.tables import networks
from kaon.networking.qos.tables import policy_column
from kaon.networking.security.tables import security_groups
from kaon.networking.segments.tables import segments
from kaon.networking.subnets.tables import subnets
from kaon.rest import tags
from kaon.rest.standard import flag_column, json_column, owned_columns, reference, text_column
from kaon.store.schema import metadata, string

ports = Table(
    "ports",
    metadata,
    *owned_columns(),
    text_column("name", index=True),
    reference("network_id", networks),
    # The segment that the port is bound to or addressed on, once that is known.
    reference("segment_id", segments, nullable=True),
    text_column("mac_address", 17),
    flag_column("admin_state_up"),
    text_column("status", 16),
    text_column("device_id", index=True),
    text_column("device_owner"),
    text_column("ip_allocation", 16),
    flag_column("port_security_enabled"),
    json_column("allowed_address_pairs"),
    json_column("extra_dhcp_opts"),
    text_column("dns_name"),
    text_column("dns_domain"),
    policy_column(),
    text_column("binding:host_id", index=True),
    text_column("binding:vnic_type", 64),
    json_column("binding:profile"),
    text_column("binding:vif_type", 64),
    json_column("binding:vif_details"),
    text_column("binding:failure_reason", 1024),
    # What it holds in Placement.
    json_column("claims"),
    # In seconds since the epoch.
    Column("bound_at", Double),
    # Set on a trunk's parent and on its subports, which also have a tag.
    Column("trunk_id", string(36)),
    Column("vlan_tag", Integer),
    UniqueConstraint("mac_address", "network_id"),
)
_IN_A_TRUNK = ports.c.trunk_id.is_not(None)
Index(
    None,
    *ports.c["trunk_id", "vlan_tag"],
    unique=True,
    sqlite_where=_IN_A_TRUNK,
)
port_tags = tags.table_for(ports)

inactive_bindings = Table(
    "inactive_bindings",
    metadata,
    reference("port_id", ports, ondelete="CASCADE", primary_key=True, index=False),
    text_column("binding:host_id", primary_key=True, index=True),
    text_column("binding:vnic_type", 64),
    json_column("binding:profile"),
    text_column("binding:vif_type", 64),
    json_column("binding:vif_details"),
    reference("segment_id", segments, ondelete="CASCADE", nullable=True),
)

fixed_ips = Table(
    "fixed_ips",
    metadata,
    reference("port_id", ports, ondelete="CASCADE", primary_key=True, index=False),
    Column("position", Integer, primary_key=True),
    reference("subnet_id", subnets),
    text_column("ip_address", 64),
    UniqueConstraint("ip_address", "subnet_id"),
    sqlite_with_rowid=False,
)

port_groups = Table(
    "port_security_groups",
    metadata,
    reference("port_id", ports, ondelete="CASCADE", primary_key=True, index=False),
    reference("security_group_id", security_groups, primary_key=True),
    sqlite_with_rowid=False,
)

# The single addresses among each port's allowed pairs, so that their holders can be found.
paired_addresses = Table(
    "paired_addresses",
    metadata,
    reference("port_id", ports, ondelete="CASCADE", primary_key=True, index=False),
    text_column("ip_address", 64, primary_key=True),
    text_column("network_id", 36),
    Index(None, "ip_address", "network_id"),
)
