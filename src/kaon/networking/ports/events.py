"""What Nova must hear of its servers' ports, queued in the transaction that makes it true."""

import time
from collections.abc import Iterable

from sqlalchemy import BigInteger, Column, Integer, Table

from kaon.networking.ports import owners
from kaon.networking.ports.tables import ports
from kaon.rest.standard import text_column
from kaon.store.schema import metadata
from kaon.store.transaction import Row, Transaction

PLUGGED = "network-vif-plugged"
UNPLUGGED = "network-vif-unplugged"
CHANGED = "network-changed"
DELETED = "network-vif-deleted"

nova_events = Table(
    "nova_events",
    metadata,
    Column("id", BigInteger().with_variant(Integer(), "sqlite"), primary_key=True),
    text_column("name", 32),
    text_column("server_id", 36),
    text_column("port_id", 36),
    # In seconds since the epoch.
    Column("queued_at", BigInteger, nullable=False),
    Column("due_at", BigInteger, nullable=False),
    Column("attempts", Integer, nullable=False),
)


def queue(tx: Transaction, name: str, about: Iterable[Row]) -> None:
    """Ports that are no server's are passed over."""
    now = int(time.time())
    common = {"name": name, "queued_at": now, "due_at": now, "attempts": 0}
    rows = [
        common | {"server_id": server_id, "port_id": port["id"]}
        for port in about
        if (server_id := owners.server_of(port))
    ]
    if rows:
        tx.insert(nova_events, rows)


def queue_changed(tx: Transaction, port_ids: Iterable[str | None]) -> None:
    queue(tx, CHANGED, tx.by_id(ports, port_ids).values())
