from sqlalchemy import Table

from kaon.networking.ports.tables import ports
from kaon.rest import tags
from kaon.rest.standard import flag_column, owned_columns, reference, text_column
from kaon.store.schema import metadata

# Its ports point here too, by their `trunk_id`.
trunks = Table(
    "trunks",
    metadata,
    *owned_columns(),
    text_column("name"),
    flag_column("admin_state_up"),
    reference("port_id", ports, unique=True),
)
trunk_tags = tags.table_for(trunks)
