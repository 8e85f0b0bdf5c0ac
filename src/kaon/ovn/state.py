"""What the controller tells every server about itself, through the database.

One row says who leads and how it is doing. Its `term` is also the fence: each write of a leader
checks it, and the next leader replaces it.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Annotated

import msgspec
from sqlalchemy import BigInteger, Float, String, Text, bindparam, func, select, update

from kaon.errors import KaonError
from kaon.ovn.rows import Owner
from kaon.settings import Settings
from kaon.store import facts, marks
from kaon.store.schema import Now
from kaon.store.tables import Column, Record, Table, Value
from kaon.store.transaction import Transaction

LOCK = "kaon_controller"
# A leader that has not been heard for this long is no longer reported as one.
GONE_SECONDS = 5
# A change that waits longer is worth an operator's attention.
LAG_SECONDS = 10
LISTED_REFUSALS = 100
MARKS_WHILE_IDLE = 1000
# Beats that are this far apart mean that the controller did not run in between.
OUTAGE_SECONDS = 15
STARTING = "The controller has not finished its first pass yet."

_STEADY_SINCE = "ovn_steady_since"
_Seconds = Annotated[float | None, Column(sql_type=Float())]


class _Leader(Record):
    id: Annotated[int, Column(primary_key=True)] = 1
    term: Annotated[str, Column(sql_type=String(36))] = ""
    name: Annotated[str | None, Column(sql_type=String(255))] = None
    heard_at: _Seconds = None
    trouble: Annotated[str | None, Column(sql_type=Text())] = None
    repaired_rows: Annotated[int, Column(sql_type=BigInteger())] = 0
    repaired_at: _Seconds = None
    full_pass_at: _Seconds = None
    full_pass_seconds: _Seconds = None


class _LeaderNow(_Leader):
    # By the database's clock.
    now: float = 0

    def age(self, moment: float | None) -> float | None:
        return None if moment is None else round(max(self.now - moment, 0.0), 3)

    @property
    def leads(self) -> bool:
        return bool(self.name) and self.now - (self.heard_at or 0) < GONE_SECONDS

    def leads_another_term(self, term: str | None) -> bool:
        return self.leads and self.term != term


class _Refused(Record):
    kind: Annotated[str, Column(sql_type=String(32), primary_key=True)]
    object_id: Annotated[str, Column(sql_type=String(255), primary_key=True)]
    cause: Annotated[str, Column(sql_type=Text())]


_LEADERS, _REFUSALS = Table("ovn_leader", _Leader), Table("ovn_refusals", _Refused)

_LEADER = select(_LEADERS.sql, Now())
_BEAT = update(_LEADERS.sql).values(heard_at=Now(), trouble=bindparam("cause"))
_REPAIRED = update(_LEADERS.sql).values(
    repaired_rows=_LEADERS.c.repaired_rows + bindparam("count"), repaired_at=Now()
)
_PASSED = update(_LEADERS.sql).values(full_pass_at=Now(), full_pass_seconds=bindparam("seconds"))
_REFUSED = (
    select(_REFUSALS.sql, func.count().over())
    .order_by(*_REFUSALS.sql.primary_key)
    .limit(LISTED_REFUSALS)
)


class Deposed(KaonError):
    pass


class Refusal(Value):
    type: str
    id: str
    cause: str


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
    refused: list[Refusal]


def read(tx: Transaction) -> State:
    last, refused = _last_leader(tx), tx.tuples(_REFUSED)
    # What a leader last said is old news once it has gone.
    said = last.trouble if last.leads or not last.name else None
    pending, lag = marks.backlog(tx)
    return State(
        leader=last.name if last.leads else None,
        heard_seconds_ago=last.age(last.heard_at),
        trouble=said or (None if last.leads else "No controller leads."),
        pending=pending,
        lag_seconds=round(lag, 3),
        repaired_rows=last.repaired_rows,
        repaired_seconds_ago=last.age(last.repaired_at),
        full_pass_seconds_ago=last.age(last.full_pass_at),
        full_pass_seconds=last.full_pass_seconds,
        refused_count=next((total for *_, total in refused), 0),
        refused=[Refusal(type=kind, id=key, cause=cause) for kind, key, cause, _ in refused],
    )


def steady_seconds(tx: Transaction) -> float:
    """For how long a controller has had OVN without a break. Hosts' silence counts only since."""
    last = _last_leader(tx)
    if last.trouble or not last.leads:
        return 0
    return last.now - float(facts.read(tx, _STEADY_SINCE) or 0)


def is_in_use(state: State, settings: Settings) -> bool:
    """Whether this server, or another on its database, has OVN."""
    others_have = settings.database and state.heard_seconds_ago is not None
    return bool(settings.ovn_northbound or others_have)


def has_had_full_pass(tx: Transaction) -> bool:
    return _last_leader(tx).full_pass_at is not None


def last_beat(tx: Transaction) -> tuple[str, float | None]:
    last = _last_leader(tx)
    return last.term, last.heard_at


def begin_term(tx: Transaction, term: str, name: str) -> None:
    tx.seize_name(LOCK)  # the last leader may have been paused in the middle of a write
    last = _last_leader(tx)
    if not tx.update(_LEADERS.sql, {"term": term, "name": name}):
        _LEADERS.insert(tx, [_Leader(term=term, name=name)])
    # After a term that failed, its cause stands until this one proves it gone.
    beat(tx, (None if last.name else last.trouble) or STARTING)


def check_term(tx: Transaction, term: str) -> None:
    """Until the transaction ends, no other term begins."""
    tx.lock_name(LOCK, shared=True)
    if _last_leader(tx).term != term:
        raise Deposed(
            "Another controller has taken over. If this repeats, the servers that share this"
            " database do not share one OVN: give them the same --ovn-nb and --ovn-sb."
        )


def beat(tx: Transaction, trouble: str | None) -> None:
    """Without a `trouble`, all is well."""
    last = _last_leader(tx)
    if not trouble and (last.trouble or last.now - (last.heard_at or 0) > OUTAGE_SECONDS):
        facts.write(tx, _STEADY_SINCE, str(last.now))
    tx.run(_BEAT, cause=trouble)


def cannot_lead(tx: Transaction, term: str | None, cause: str) -> None:
    """`term` is the one that has just ended, if any. It says nothing while another leads."""
    last = _last_leader(tx)
    if last.leads_another_term(term) or (last.name, last.trouble) == (None, cause):
        return
    tx.lock_name(LOCK)
    if _last_leader(tx).leads_another_term(term):
        return
    if not tx.update(_LEADERS.sql, {"name": None, "trouble": cause}):
        _LEADERS.insert(tx, [_Leader(trouble=cause)])


def note_repairs(tx: Transaction, count: int) -> None:
    tx.run(_REPAIRED, count=count)


def note_full_pass(tx: Transaction, seconds: float) -> None:
    tx.run(_PASSED, seconds=round(seconds, 3))


def forget_full_pass(tx: Transaction) -> None:
    tx.update(_LEADERS.sql, {"full_pass_at": None})


def note_refusals(tx: Transaction, causes: Mapping[Owner, str]) -> None:
    _REFUSALS.delete(tx)
    # Others can write anything as a row's owner.
    rows = {(owner.kind[:32], owner.id[:255]): cause for owner, cause in causes.items()}
    _REFUSALS.insert(tx, (_Refused(kind=k, object_id=i, cause=c) for (k, i), c in rows.items()))


def has_idle_marks(tx: Transaction) -> bool:
    """Whether marks are piling up with no leader to take them."""
    return not _last_leader(tx).leads and marks.stored(tx) > MARKS_WHILE_IDLE


def _last_leader(tx: Transaction) -> _LeaderNow:
    return next((msgspec.convert(row, _LeaderNow) for row in tx.tuples(_LEADER)), _LeaderNow())
