from sqlalchemy import Column, Integer, Table

from kaon.networking.qos.tables import policy_column
from kaon.rest import tags
from kaon.rest.standard import flag_column, owned_columns, text_column
from kaon.store.schema import metadata

networks = Table(
    "networks",
    metadata,
    *owned_columns(),
    text_column("name", index=True),
    flag_column("admin_state_up"),
    flag_column("port_security_enabled"),
    flag_column("is_default"),
    Column("mtu", Integer, nullable=False),
    text_column("dns_domain"),
    policy_column(),
)
network_tags = tags.table_for(networks)
