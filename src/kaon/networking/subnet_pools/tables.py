from sqlalchemy import BigInteger, Column, Integer, Table

from kaon.rest import tags
from kaon.rest.standard import (
    flag_column,
    id_column,
    json_column,
    owned_columns,
    reference,
    text_column,
)
from kaon.store.schema import metadata

address_scopes = Table(
    "address_scopes",
    metadata,
    id_column(),
    text_column("project_id", index=True),
    text_column("name"),
    Column("ip_version", Integer, nullable=False),
)

subnet_pools = Table(
    "subnet_pools",
    metadata,
    *owned_columns(),
    text_column("name"),
    Column("ip_version", Integer, nullable=False),
    json_column("prefixes"),
    Column("min_prefixlen", Integer, nullable=False),
    Column("default_prefixlen", Integer, nullable=False),
    Column("max_prefixlen", Integer, nullable=False),
    Column("default_quota", BigInteger),
    flag_column("is_default"),
    reference("address_scope_id", address_scopes, nullable=True),
)
subnet_pool_tags = tags.table_for(subnet_pools)
