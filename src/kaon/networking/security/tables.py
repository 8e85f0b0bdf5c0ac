from typing import Any

from sqlalchemy import Column, Integer, Table, UniqueConstraint

from kaon.rest import tags
from kaon.rest.standard import flag_column, id_column, owned_columns, reference, text_column
from kaon.store.schema import metadata, string

security_groups = Table(
    "security_groups",
    metadata,
    *owned_columns(),
    text_column("name"),
    flag_column("stateful"),
    # The project, on its one default group.
    Column("default_for", string(), unique=True),
)
security_group_tags = tags.table_for(security_groups)

address_groups = Table("address_groups", metadata, *owned_columns(), text_column("name"))

address_group_entries = Table(
    "address_group_entries",
    metadata,
    reference(
        "address_group_id", address_groups, ondelete="CASCADE", primary_key=True, index=False
    ),
    text_column("cidr", 64, primary_key=True),
)


def _traffic_columns() -> list[Column[Any]]:
    return [
        text_column("direction", 8),
        text_column("ethertype", 4),
        Column("protocol", string(16)),
        Column("port_range_min", Integer),
        Column("port_range_max", Integer),
        Column("remote_ip_prefix", string(64)),
        reference("remote_address_group_id", address_groups, nullable=True),
        # The same for all rules that let the same traffic through.
        text_column("signature"),
    ]


security_group_rules = Table(
    "security_group_rules",
    metadata,
    *owned_columns(),
    reference("security_group_id", security_groups, ondelete="CASCADE", index=False),
    *_traffic_columns(),
    Column("normalized_cidr", string(64)),
    reference("remote_group_id", security_groups, ondelete="CASCADE", nullable=True),
    UniqueConstraint("security_group_id", "signature"),
)

default_rules = Table(
    "default_security_group_rules",
    metadata,
    id_column(),
    text_column("description"),
    *_traffic_columns(),
    Column("remote_group_id", string(36)),
    flag_column("used_in_default_sg"),
    flag_column("used_in_non_default_sg"),
)
