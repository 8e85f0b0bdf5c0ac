from sqlalchemy import Column, Index, Integer, Table, UniqueConstraint

from kaon.networking.networks.tables import networks
from kaon.networking.ports.tables import ports
from kaon.networking.qos.tables import policy_column
from kaon.rest import tags
from kaon.rest.standard import flag_column, json_column, owned_columns, reference, text_column
from kaon.store.schema import metadata, string

routers = Table(
    "routers",
    metadata,
    *owned_columns(),
    text_column("name", index=True),
    flag_column("admin_state_up"),
    flag_column("enable_snat"),
    flag_column("enable_default_route_ecmp"),
    flag_column("enable_default_route_bfd"),
    json_column("routes"),
)
router_tags = tags.table_for(routers)

router_ports = Table(
    "router_ports",
    metadata,
    reference("port_id", ports, ondelete="CASCADE", primary_key=True, index=False),
    reference("router_id", routers),
    flag_column("is_gateway"),
    Column("position", Integer, nullable=False),
    # What the controller last saw of a gateway: each next hop's BFD status, and their sum for IPv4.
    json_column("bfd"),
    flag_column("uplink_answers"),
)

# The hosts that may carry a gateway port. The first that lives does.
gateway_hosts = Table(
    "gateway_hosts",
    metadata,
    reference("port_id", ports, ondelete="CASCADE", primary_key=True, index=False),
    Column("rank", Integer, primary_key=True),
    text_column("agent_id"),
    Index(None, "agent_id", "rank"),
)

floating_ips = Table(
    "floating_ips",
    metadata,
    *owned_columns(),
    reference("floating_network_id", networks),
    reference("floating_port_id", ports),
    text_column("floating_ip_address", 64, index=True),
    reference("port_id", ports, nullable=True, index=False),
    Column("fixed_ip_address", string(64)),
    reference("router_id", routers, nullable=True),
    text_column("dns_name"),
    text_column("dns_domain"),
    policy_column(),
    UniqueConstraint("port_id", "fixed_ip_address", "floating_network_id"),
)
floating_ip_tags = tags.table_for(floating_ips)
