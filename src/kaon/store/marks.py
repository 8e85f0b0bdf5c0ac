"""The queue of changed objects, filled by each request's own transaction."""

from typing import Annotated

from sqlalchemy import BigInteger, Float, Integer, String, bindparam, func, insert, select

from kaon.store.schema import Now, among
from kaon.store.tables import Column, Record, Table
from kaon.store.transaction import Transaction

# The kind of a mark that stands for many, and so for every object. Its ID is their number.
FOLDED = "folded"

_SERIAL = Column(
    sql_type=BigInteger().with_variant(Integer(), "sqlite"), primary_key=True, is_serial=True
)


class Mark(Record):
    id: Annotated[int, _SERIAL] = 0
    kind: Annotated[str, Column(sql_type=String(32))]
    object_id: Annotated[str, Column(sql_type=String(255))]
    marked_at: Annotated[float, Column(sql_type=Float())]

    @property
    def weight(self) -> int:
        return int(self.object_id) if self.kind == FOLDED else 1


MARKS = Table("marks", Mark)

_SAVE = (
    insert(MARKS.sql)
    .values(kind=bindparam("kind"), object_id=bindparam("object_id"), marked_at=Now())
    .inline()
)
_SIZE = select(func.count(), Now() - func.min(MARKS.c.marked_at))
_FOLDABLE = select(MARKS.sql).where(~among(MARKS.c.kind, "kept"))


def save(tx: Transaction) -> None:
    tx.run_each(_SAVE, ({"kind": kind, "object_id": object_id} for kind, object_id in tx.marks))


def pending(tx: Transaction) -> list[Mark]:
    return MARKS.find(tx)


def clear(tx: Transaction, handled: list[Mark]) -> None:
    """By ID, not up to one: on PostgreSQL a lower ID can commit after a higher one was read."""
    MARKS.delete_among(tx, "id", [mark.id for mark in handled])


def stored(tx: Transaction) -> int:
    return int(tx.scalar(_SIZE))


def backlog(tx: Transaction) -> tuple[int, float]:
    """How many changes wait, and for how many seconds the oldest has."""
    [(count, age)] = tx.tuples(_SIZE)
    folded = sum(mark.weight - 1 for mark in MARKS.find(tx, kind=FOLDED))
    return count + folded, max(age or 0.0, 0.0)


def fold(tx: Transaction, kept: list[str]) -> None:
    """Replace the marks, but those of the `kept` kinds, with one that asks for a full pass."""
    tx.lock_name(FOLDED)
    if found := MARKS.all(tx, _FOLDABLE, kept=kept):
        oldest, count = min(mark.marked_at for mark in found), sum(mark.weight for mark in found)
        # First, or SQLite would give it an ID that a controller has read and is about to clear.
        MARKS.insert(tx, [Mark(kind=FOLDED, object_id=str(count), marked_at=oldest)])
        clear(tx, found)
