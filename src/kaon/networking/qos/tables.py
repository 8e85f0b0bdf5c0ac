from sqlalchemy import Column, Integer, Table, UniqueConstraint

from kaon.rest import tags
from kaon.rest.standard import flag_column, id_column, owned_columns, reference, text_column
from kaon.store.schema import metadata

qos_policies = Table(
    "qos_policies", metadata, *owned_columns(), text_column("name"), flag_column("is_default")
)
qos_policy_tags = tags.table_for(qos_policies)

# Each type of rule fills its own.
AMOUNTS = ("min_kbps", "max_kbps", "max_burst_kbps", "min_kpps", "dscp_mark")

qos_rules = Table(
    "qos_rules",
    metadata,
    id_column(),
    reference("qos_policy_id", qos_policies, ondelete="CASCADE", index=False),
    text_column("type", 32),
    text_column("direction", 8),
    *(Column(name, Integer) for name in AMOUNTS),
    UniqueConstraint("qos_policy_id", "type", "direction"),
)


def policy_column() -> Column[str]:
    return reference("qos_policy_id", qos_policies, nullable=True)
