from collections.abc import Collection

from sqlalchemy import Boolean, Column, Table

from kaon.rest.standard import flag_column, json_column, text_column
from kaon.store.schema import metadata
from kaon.store.transaction import Row, Transaction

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
    json_column("bridges"),
    text_column("datapath_type", 64),
    # Its `resource_provider_*` options as text, and what became of them.
    json_column("resource_options"),
    json_column("providers"),
    Column("resources_synced", Boolean),
    json_column("resources_problems"),
)


def of_hosts(tx: Transaction, hosts: Collection[str]) -> dict[str, Row]:
    """A reinstalled host has a new chassis beside its old, dead one. The live one counts."""
    found = sorted(tx.find_among(agents, "host", hosts), key=lambda agent: agent["alive"])
    return {agent["host"]: agent for agent in found}
