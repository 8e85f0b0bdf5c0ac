from sqlalchemy import Boolean, Column, Table

from kaon.rest.standard import flag_column, id_column, json_column, text_column
from kaon.store.schema import metadata, string
from kaon.store.transaction import Row

GATEWAY_AGENT = "OVN Controller Gateway agent"
# A gateway host's standing: OVN is told of it; it was left out as dead, and has yet to get its
# tunnels back; it was left out because it lives and has none.
LISTED, ABSENT, CUT_OFF = "listed", "absent", "cut off"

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
    # For each physnet its bridge or, with commas, its NICs.
    json_column("bridges"),
    text_column("datapath_type", 64),
    # Its `resource_provider_*` options as text, and what became of them.
    json_column("resource_options"),
    json_column("providers"),
    Column("resources_synced", Boolean),
    json_column("resources_problems"),
    Column("sync_due", Boolean, nullable=False, index=True),
    # For a gateway host; see `standing`.
    text_column("standing", 16),
    json_column("watched_peers"),
    # These three are empty for a chassis. `devices` lists the ports that are up on the host, and
    # `slots` gives the NIC of each virtual function's PCI address.
    Column("started_at", string(32)),
    json_column("devices"),
    json_column("slots"),
    # An `Enforcement`, from a chassis's shaper or an SR-IOV agent. Empty if none has spoken.
    json_column("enforcement"),
    # The functions that an SR-IOV agent has given a port's settings, kept for its next run.
    json_column("held_slots"),
)

NEW: Row = {
    "description": "",
    "admin_state_up": True,
    "bridges": {},
    "resource_options": {},
    "providers": {},
    "resources_synced": None,
    "resources_problems": [],
    "sync_due": False,
    "standing": LISTED,
    "watched_peers": [],
    "started_at": None,
    "devices": [],
    "slots": {},
    "enforcement": {},
    "held_slots": [],
}

host_tokens = Table(
    "host_tokens",
    metadata,
    id_column(),
    text_column("host", index=True),
    text_column("digest", 64, unique=True),
    text_column("created_at", 20),
)
