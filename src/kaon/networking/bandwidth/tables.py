from sqlalchemy import Column, Double, Integer, Table

from kaon.rest.standard import flag_column, id_column, json_column, text_column
from kaon.store.schema import metadata

# What a consumer may hold too much of in an outside Placement. `outside/debts.py` has the rules.
placement_debts = Table(
    "placement_debts",
    metadata,
    id_column(),
    text_column("consumer_id", 36, index=True),
    # Amounts by provider and resource class.
    json_column("allocations"),
    # A request is under way that means to keep them.
    flag_column("is_pending"),
    # While it is unknown whether a write landed: the consumer's generation that it named.
    Column("doubted_generation", Integer),
    Column("attempts", Integer, nullable=False),
    # In seconds since 1970, by the database's clock.
    Column("made_at", Double, nullable=False),
    Column("due_at", Double, nullable=False, index=True),
)

# Providers of deleted agents that an outside Placement may still have.
withdrawn_agents = Table(
    "withdrawn_agents",
    metadata,
    id_column(),
    text_column("host"),
    # Parents first.
    json_column("provider_ids"),
    Column("due_at", Double, nullable=False),
)
