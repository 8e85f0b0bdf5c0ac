from collections.abc import Collection

from sqlalchemy import Column, Integer, Table

from kaon.networking.networks.tables import networks
from kaon.networking.segments.tables import segments
from kaon.networking.subnet_pools.tables import subnet_pools
from kaon.rest import tags
from kaon.rest.standard import flag_column, json_column, owned_columns, reference, text_column
from kaon.store.schema import metadata, string
from kaon.store.transaction import Row, Transaction

subnets = Table(
    "subnets",
    metadata,
    *owned_columns(),
    text_column("name", index=True),
    reference("network_id", networks, ondelete="CASCADE"),
    # Ports take their addresses from a network's subnets in this order.
    Column("position", Integer, nullable=False),
    reference("segment_id", segments, nullable=True),
    reference("subnetpool_id", subnet_pools, nullable=True),
    Column("ip_version", Integer, nullable=False),
    text_column("cidr", 64),
    Column("gateway_ip", string(64)),
    json_column("allocation_pools"),
    flag_column("enable_dhcp"),
    json_column("dns_nameservers"),
    json_column("host_routes"),
    json_column("service_types"),
    Column("ipv6_ra_mode", string(16)),
    Column("ipv6_address_mode", string(16)),
)
subnet_tags = tags.table_for(subnets)


def of_networks(tx: Transaction, network_ids: Collection[str]) -> dict[str, list[Row]]:
    return tx.group_among(subnets, "network_id", network_ids, order="position")
