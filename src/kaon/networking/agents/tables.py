from sqlalchemy import Table

from kaon.rest.standard import flag_column, json_column, text_column
from kaon.store.schema import metadata

GATEWAY_AGENT = "OVN Controller Gateway agent"

agents = Table(
    "agents",
    metadata,
    text_column("id", primary_key=True),
    text_column("agent_type", 64),
    text_column("binary", 64),
    text_column("host", index=True),
    text_column("availability_zone"),
    text_column("description"),
    flag_column("admin_state_up"),
    flag_column("alive"),
    text_column("heartbeat_timestamp", 20),
    json_column("configurations"),
    json_column("physnets"),
    text_column("datapath_type", 64),
)
