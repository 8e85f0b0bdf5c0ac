"""The queue of changed objects, filled by each request's own transaction."""

from collections.abc import Collection
from typing import Annotated

from sqlalchemy import Float, Index, Integer, String, bindparam, func, insert, select

from kaon.store.schema import Now, among
from kaon.store.tables import Column, Record, Serial, Table
from kaon.store.transaction import Transaction

# The kind of a mark that stands for many, and so for every object. It is also its project,
# and its ID is their number.
FOLDED = "folded"
# The kind and the ID of the mark for what the cloud has only one of.
CLOUD_KIND, CLOUD_ID = "cloud", "all"


class Mark(Record):
    id: Serial = 0
    kind: Annotated[str, Column(sql_type=String(32))]
    object_id: Annotated[str, Column(sql_type=String(255), index=True)]
    marked_at: Annotated[float, Column(sql_type=Float())] = 0
    # Whose turn it takes. Empty for Kaon's own changes.
    project_id: str = ""
    # Those that changed. Without any, the whole object and its parts may have.
    fields: tuple[str, ...] = ()

    def concerns(self, fields: Collection[str]) -> bool:
        return not self.fields or any(name in fields for name in self.fields)

    @property
    def weight(self) -> int:
        return int(self.object_id) if self.kind == FOLDED else 1


MARKS = Table("marks", Mark, Index(None, "project_id", "id"))

_GIVEN = "kind", "object_id", "project_id", "fields"
_SAVE = (
    insert(MARKS.sql)
    .values({MARKS.c[name]: bindparam(name) for name in _GIVEN} | {MARKS.c.marked_at: Now()})
    .inline()
)
_OLDEST = (
    select(MARKS.sql)
    .where(MARKS.c.project_id == bindparam("project_id"))
    .order_by(MARKS.c.id)
    .limit(bindparam("most", type_=Integer))
)
# From one project to the next along the index, where DISTINCT would read every mark.
_LEAST = select(func.min(MARKS.c.project_id).label("id"))
_found = _LEAST.cte(recursive=True)
_NEXT = select(_LEAST.where(MARKS.c.project_id > _found.c.id).scalar_subquery())
_PROJECTS = select(_found.union_all(_NEXT.where(_found.c.id.is_not(None))))
_SIZE = select(func.count(), Now() - func.min(MARKS.c.marked_at))
_FOLDABLE = select(MARKS.sql).where(~among(MARKS.c.kind, "kept"))


def save(tx: Transaction) -> None:
    tx.run_each(_SAVE, (dict(zip(_GIVEN, mark, strict=True)) for mark in tx.marks))


def pending(tx: Transaction) -> list[Mark]:
    return MARKS.find(tx)


def projects(tx: Transaction) -> set[str]:
    """Those that have marks."""
    return set(tx.scalars(_PROJECTS)) - {None}


def oldest(tx: Transaction, project_id: str, most: int) -> list[Mark]:
    return MARKS.all(tx, _OLDEST, project_id=project_id, most=most)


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
        since, count = min(mark.marked_at for mark in found), sum(mark.weight for mark in found)
        # First, or SQLite would give it an ID that a controller has read and is about to clear.
        folded = Mark(kind=FOLDED, object_id=str(count), marked_at=since, project_id=FOLDED)
        MARKS.insert(tx, [folded])
        clear(tx, found)
