"""What Kaon has yet to undo in an outside Placement. Times are the database's, in seconds."""

from collections.abc import Mapping
from typing import Annotated

from kaon.networking.model.base import Identified
from kaon.store.tables import Column, Table


class Debt(Identified):
    """What a consumer may hold too much of."""

    consumer_id: Annotated[str, Column(36, index=True)]
    # Amounts by provider and resource class.
    allocations: Mapping[str, Mapping[str, int]]
    # A request is under way that means to keep them.
    is_pending: bool
    # While it is unknown whether a write landed: the consumer's generation that it named.
    doubted_generation: int | None
    attempts: int = 0
    made_at: float
    due_at: Annotated[float, Column(index=True)]


DEBTS = Table("placement_debts", Debt)


class WithdrawnAgent(Identified):
    """A deleted agent, whose providers may still be there."""

    host: str
    # Parents first.
    provider_ids: tuple[str, ...]
    due_at: float = 0


WITHDRAWN_AGENTS = Table("withdrawn_agents", WithdrawnAgent)
