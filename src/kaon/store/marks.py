"""The queue of changed objects, filled by each request's own transaction."""

from sqlalchemy import BigInteger, Column, Integer, String, Table

from kaon.store.schema import metadata
from kaon.store.transaction import Row, Transaction

marks = Table(
    "marks",
    metadata,
    Column("id", BigInteger().with_variant(Integer(), "sqlite"), primary_key=True),
    Column("kind", String(32), nullable=False),
    Column("object_id", String(255), nullable=False),
)


def save(tx: Transaction) -> None:
    tx.insert(marks, ({"kind": kind, "object_id": object_id} for kind, object_id in tx.marks))


def pending(tx: Transaction) -> list[Row]:
    return tx.find(marks)


def clear(tx: Transaction, handled: list[Row]) -> None:
    """By ID, not up to one: on PostgreSQL a lower ID can commit after a higher one was read."""
    tx.delete_among(marks, "id", [mark["id"] for mark in handled])
