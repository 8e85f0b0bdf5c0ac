"""Notifications for other services: those of one request, and those that wait for the broker."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Annotated, NamedTuple

from sqlalchemy import BigInteger, Text

from kaon.store.tables import Column, Record, Serial, Table

Payload = Mapping[str, object]


class Notice(NamedTuple):
    event_type: str
    payload: Payload
    # The first word of the `publisher_id`.
    publisher: str = "network"


@dataclass
class Notices:
    """What a request has done so far, in Neutron's words."""

    request_body: object
    told: list[Notice] = field(default_factory=list)

    def tell(self, event_type: str, payload: Payload, publisher: str = "network") -> None:
        self.told.append(Notice(event_type, payload, publisher))

    def tell_both(self, event: str, start: Payload, end: Payload) -> None:
        self.tell(f"{event}.start", start)
        self.tell(f"{event}.end", end)


class Notification(Record):
    id: Serial = 0
    # In seconds since the epoch.
    queued_at: Annotated[int, Column(sql_type=BigInteger())]
    # JSON, as a listener finds it inside the envelope.
    message: Annotated[str, Column(sql_type=Text())]


NOTIFICATIONS = Table("notifications", Notification)
