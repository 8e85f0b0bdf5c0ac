"""What follows when a port changes: events for Nova, and the times that ports took to come up."""

from typing import Annotated

from sqlalchemy import BigInteger

from kaon.store.tables import Column, Record, Serial, Table

_BIG = Column(sql_type=BigInteger())


class NovaEvent(Record):
    id: Serial = 0
    name: Annotated[str, Column(32)]
    server_id: Annotated[str, Column(36)]
    port_id: Annotated[str, Column(36)]
    # In seconds since the epoch.
    queued_at: Annotated[int, _BIG]
    due_at: Annotated[int, _BIG]
    attempts: int = 0


NOVA_EVENTS = Table("nova_events", NovaEvent)


class ActivationBucket(Record):
    bucket: Annotated[int, Column(primary_key=True)]
    count: Annotated[int, _BIG]
    seconds: float


ACTIVATION_BUCKETS = Table("port_activations", ActivationBucket)
