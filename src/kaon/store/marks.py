"""The queue of changed objects, filled by each request's own transaction."""

from sqlalchemy import (
    BigInteger,
    Column,
    Float,
    Integer,
    String,
    Table,
    bindparam,
    func,
    insert,
    select,
)

from kaon.store.schema import Now, among, metadata
from kaon.store.transaction import Row, Transaction

# The kind of a mark that stands for many, and so for every object. Its ID is their number.
FOLDED = "folded"

marks = Table(
    "marks",
    metadata,
    Column("id", BigInteger().with_variant(Integer(), "sqlite"), primary_key=True),
    Column("kind", String(32), nullable=False),
    Column("object_id", String(255), nullable=False),
    Column("marked_at", Float, nullable=False, server_default="0"),
)

_SAVE = (
    insert(marks)
    .values(kind=bindparam("kind"), object_id=bindparam("object_id"), marked_at=Now())
    .inline()
)
_PENDING = select(*marks.c["id", "kind", "object_id"])
_SIZE = select(func.count(), Now() - func.min(marks.c.marked_at))
_FOLDABLE = select(marks).where(~among(marks.c.kind, "kept"))


def save(tx: Transaction) -> None:
    tx.run_each(_SAVE, ({"kind": kind, "object_id": object_id} for kind, object_id in tx.marks))


def pending(tx: Transaction) -> list[Row]:
    return tx.all(_PENDING)


def clear(tx: Transaction, handled: list[Row]) -> None:
    """By ID, not up to one: on PostgreSQL a lower ID can commit after a higher one was read."""
    tx.delete_among(marks, "id", [mark["id"] for mark in handled])


def stored(tx: Transaction) -> int:
    return int(tx.scalar(_SIZE))


def backlog(tx: Transaction) -> tuple[int, float]:
    """How many changes wait, and for how many seconds the oldest has."""
    [(count, age)] = tx.tuples(_SIZE)
    folded = sum(_weight(mark) - 1 for mark in tx.find(marks, kind=FOLDED))
    return count + folded, max(age or 0.0, 0.0)


def fold(tx: Transaction, kept: list[str]) -> None:
    """Replace the marks, but those of the `kept` kinds, with one that asks for a full pass."""
    tx.lock_name(FOLDED)
    if rows := tx.all(_FOLDABLE, kept=kept):
        oldest, count = min(row["marked_at"] for row in rows), sum(map(_weight, rows))
        # First, or SQLite would give it an ID that a controller has read and is about to clear.
        tx.insert(marks, [{"kind": FOLDED, "object_id": str(count), "marked_at": oldest}])
        clear(tx, rows)


def _weight(mark: Row) -> int:
    return int(mark["object_id"]) if mark["kind"] == FOLDED else 1
