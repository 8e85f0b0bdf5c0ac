from sqlalchemy import Table, UniqueConstraint

from kaon.rest.standard import id_column, text_column
from kaon.store.schema import metadata

rbac_policies = Table(
    "rbac_policies",
    metadata,
    id_column(),
    text_column("project_id", index=True),
    text_column("object_type", 32),
    text_column("object_id", 36),
    text_column("action", 32),
    text_column("target_tenant", index=True),
    UniqueConstraint("object_id", "action", "target_tenant"),
)
