"""What the controller tells every server about itself, through the database.

One row says who leads and how it is doing. Its `term` is also the fence: each write of a leader
checks it, and the next leader replaces it.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from sqlalchemy import (
    BigInteger,
    Column,
    Float,
    Integer,
    String,
    Table,
    Text,
    bindparam,
    func,
    select,
    update,
)

from kaon.errors import KaonError
from kaon.ovn.rows import Owner
from kaon.settings import Settings
from kaon.store import marks
from kaon.store.schema import Now, metadata
from kaon.store.transaction import Row, Transaction

LOCK = "kaon_controller"
# A leader that has not been heard for this long is no longer reported as one.
GONE_SECONDS = 5
# A change that waits longer is worth an operator's attention.
LAG_SECONDS = 10
LISTED_REFUSALS = 100
MARKS_WHILE_IDLE = 1000
STARTING = "The controller has not finished its first pass yet."

leaders = Table(
    "ovn_leader",
    metadata,
    Column("id", Integer, primary_key=True, autoincrement=False),
    Column("term", String(36), nullable=False),
    Column("name", String(255)),
    Column("heard_at", Float),
    Column("trouble", Text),
    Column("repaired_rows", BigInteger, nullable=False),
    Column("repaired_at", Float),
    Column("full_pass_at", Float),
    Column("full_pass_seconds", Float),
)
refusals = Table(
    "ovn_refusals",
    metadata,
    Column("kind", String(32), primary_key=True),
    Column("object_id", String(255), primary_key=True),
    Column("cause", Text, nullable=False),
)

_NOBODY = dict.fromkeys(leaders.c.keys()) | {"id": 1, "term": "", "repaired_rows": 0}
_LEADER = select(leaders, Now().label("now"))
_BEAT = update(leaders).values(heard_at=Now(), trouble=bindparam("cause"))
_REPAIRED = update(leaders).values(
    repaired_rows=leaders.c.repaired_rows + bindparam("count"), repaired_at=Now()
)
_PASSED = update(leaders).values(full_pass_at=Now(), full_pass_seconds=bindparam("seconds"))
_REFUSED = (
    select(refusals, func.count().over().label("total"))
    .order_by(*refusals.primary_key)
    .limit(LISTED_REFUSALS)
)


class Deposed(KaonError):
    pass


@dataclass(frozen=True)
class State:
    leader: str | None
    heard_seconds_ago: float | None
    # Why OVN is not being kept in step.
    trouble: str | None
    # Changes that have not reached OVN, and the age of the oldest.
    pending: int
    lag_seconds: float
    # Rows that were put right after others disturbed them, ever.
    repaired_rows: int
    repaired_seconds_ago: float | None
    full_pass_seconds_ago: float | None
    full_pass_seconds: float | None
    refused_count: int
    refused: list[dict[str, Any]]


def read(tx: Transaction) -> State:
    row, refused = _row(tx), tx.all(_REFUSED)
    leader = row["name"] if _is_led(row) else None
    # What a leader last said is old news once it has gone.
    said = row["trouble"] if leader or not row["name"] else None
    pending, lag = marks.backlog(tx)
    return State(
        leader=leader,
        heard_seconds_ago=_age(row, "heard_at"),
        trouble=said or (None if leader else "No controller leads."),
        pending=pending,
        lag_seconds=round(lag, 3),
        repaired_rows=row["repaired_rows"],
        repaired_seconds_ago=_age(row, "repaired_at"),
        full_pass_seconds_ago=_age(row, "full_pass_at"),
        full_pass_seconds=row["full_pass_seconds"],
        refused_count=refused[0]["total"] if refused else 0,
        refused=[{"type": r["kind"], "id": r["object_id"], "cause": r["cause"]} for r in refused],
    )


def is_in_use(state: State, settings: Settings) -> bool:
    """Whether this server, or another on its database, has OVN."""
    others_have = settings.database and state.heard_seconds_ago is not None
    return bool(settings.ovn_northbound or others_have)


def last_beat(tx: Transaction) -> tuple[str, float | None]:
    row = _row(tx)
    return row["term"], row["heard_at"]


def begin_term(tx: Transaction, term: str, name: str) -> None:
    tx.seize_name(LOCK)  # the last leader may have been paused in the middle of a write
    row = _row(tx)
    _save(tx, term=term, name=name)
    # After a term that failed, its cause stands until this one proves it gone.
    beat(tx, (None if row["name"] else row["trouble"]) or STARTING)


def check_term(tx: Transaction, term: str) -> None:
    """Until the transaction ends, no other term begins."""
    tx.lock_name(LOCK, shared=True)
    if _row(tx)["term"] != term:
        raise Deposed(
            "Another controller has taken over. If this repeats, the servers that share this"
            " database do not share one OVN: give them the same --ovn-nb and --ovn-sb."
        )


def beat(tx: Transaction, trouble: str | None) -> None:
    """Without a `trouble`, all is well."""
    tx.run(_BEAT, cause=trouble)


def cannot_lead(tx: Transaction, term: str | None, cause: str) -> None:
    """`term` is the one that has just ended, if any. It says nothing while another leads."""
    if _is_others(row := _row(tx), term) or (row["name"], row["trouble"]) == (None, cause):
        return
    tx.lock_name(LOCK)
    if not _is_others(_row(tx), term):
        _save(tx, name=None, trouble=cause)


def note_repairs(tx: Transaction, count: int) -> None:
    tx.run(_REPAIRED, count=count)


def note_full_pass(tx: Transaction, seconds: float) -> None:
    tx.run(_PASSED, seconds=round(seconds, 3))


def note_refusals(tx: Transaction, causes: Mapping[Owner, str]) -> None:
    tx.delete(refusals)
    # Others can write anything as a row's owner.
    rows = {(owner.kind[:32], owner.id[:255]): cause for owner, cause in causes.items()}
    tx.insert(refusals, ({"kind": k, "object_id": i, "cause": c} for (k, i), c in rows.items()))


def has_idle_marks(tx: Transaction) -> bool:
    """Whether marks are piling up with no leader to take them."""
    return not _is_led(_row(tx)) and marks.stored(tx) > MARKS_WHILE_IDLE


def _row(tx: Transaction) -> Row:
    return tx.first(_LEADER) or _NOBODY


def _save(tx: Transaction, **columns: Any) -> None:
    if not tx.update(leaders, columns):
        tx.insert(leaders, [_NOBODY | columns])


def _age(row: Row, column: str) -> float | None:
    return None if row[column] is None else round(max(row["now"] - row[column], 0.0), 3)


def _is_led(row: Row) -> bool:
    return bool(row["name"]) and row["now"] - row["heard_at"] < GONE_SECONDS


def _is_others(row: Row, term: str | None) -> bool:
    return _is_led(row) and row["term"] != term
