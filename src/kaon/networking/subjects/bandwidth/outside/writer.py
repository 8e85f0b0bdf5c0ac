"""Runs a request's transaction against an outside Placement, with no call inside it.

The rules run as ever, against a `_KnownPlacement`, which has only what was fetched so far. It notes
what else they need, and guesses: a thing that is read is absent, and what is taken is granted. A
run that guessed is rolled back and gives its `_Needs`. Those calls are made, and the rules run
again. A port with no guarantee needs nothing, so it runs once.

Growth is taken before the commit, and the rest is given back after it, so no host is ever oversold.
`debts` undoes whatever the committed run did not use.
"""

import time
from collections import Counter
from collections.abc import Callable, Collection, Mapping
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from functools import partial
from typing import Any, Generic, NamedTuple, TypeVar

import structlog
from msgspec.structs import replace

from kaon import turns
from kaon.errors import ApiError, BadRequest, Conflict, Unavailable
from kaon.networking.model.ledger import Amounts, Ledger, amounts_of, consumers_in, net_change
from kaon.networking.subjects.bandwidth.outside import debts
from kaon.networking.subjects.bandwidth.outside.client import (
    ABSENT,
    CONNECTIONS,
    Client,
    Outdated,
    until_current,
)
from kaon.placement.ledger import Consumer, Owner, Provider
from kaon.remote.peer import Silent
from kaon.store.database import Database
from kaon.store.transaction import Transaction

log = structlog.get_logger()

T = TypeVar("T")

# For all of a request's calls. Well below `debts.LEASE_SECONDS`.
PATIENCE_SECONDS = 50
MAX_RUNS = 16
# So that writes which need no call do not wait behind those that do.
_CALLS = turns.Lane("calls to Placement", 8, 6)

# A method of `Client`, and the ID to call it with.
_Question = tuple[Callable[[Client, str], object], str]


class _Exchange(NamedTuple):
    old: frozenset[tuple[tuple[str, str, str], int]]
    new: frozenset[tuple[tuple[str, str, str], int]]
    # Two ports of one server may ask for the very same.
    occurrence: int


@dataclass
class _Known:
    """What the request's calls have brought so far."""

    answers: dict[_Question, Any] = field(default_factory=dict)
    refused: dict[_Exchange, ApiError] = field(default_factory=dict)
    # The debts that cover each.
    taken: dict[_Exchange, list[str]] = field(default_factory=dict)


class _Needs(NamedTuple):
    """Of a run that was rolled back: what it had to guess."""

    questions: set[_Question]
    exchanges: dict[_Exchange, Mapping[str, Owner]]


class _Committed(NamedTuple, Generic[T]):
    result: T
    used: list[_Exchange]
    # The debts for what it gave up.
    released: list[str]


class Writer:
    def __init__(self, database: Database, client: Client) -> None:
        self.database, self.client = database, client
        self.settler = debts.Settler(database, client)

    def __call__(self, work: Callable[[Transaction, Ledger], T]) -> T:
        return _Request(self).carry_out(work)


class _Request:
    def __init__(self, writer: Writer) -> None:
        self._database, self._client = writer.database, writer.client
        self._settler = writer.settler
        self._deadline = time.monotonic() + PATIENCE_SECONDS
        self._known = _Known()

    def carry_out(self, work: Callable[[Transaction, Ledger], T]) -> T:
        taken = self._known.taken
        released: list[str] = []
        try:
            result, used, released = self._commit(work)
            for exchange in used:
                del taken[exchange]
            return result
        except Silent:
            self._deadline = 0  # the client has waited long enough; the chore does the rest
            raise
        finally:
            self._give_back([key for keys in taken.values() for key in keys], released)

    def _commit(self, work: Callable[[Transaction, Ledger], T]) -> _Committed[T]:
        for _ in range(MAX_RUNS):
            outcome = self._database.write(lambda tx: _run(tx, work, self._known))
            if isinstance(outcome, _Committed):
                return outcome
            with turns.switch(_CALLS):
                if outcome.questions:  # what it wanted to take rests on guesses too
                    self._known.answers |= self._ask_all(outcome.questions)
                else:
                    for exchange, owners in outcome.exchanges.items():
                        self._take(exchange, owners)
        raise Unavailable("Others keep changing the same ports. Try again.")

    def _ask_all(self, questions: Collection[_Question]) -> dict[_Question, object]:
        with ThreadPoolExecutor(CONNECTIONS) as pool:
            return dict(zip(questions, pool.map(self._ask, questions), strict=True))

    def _ask(self, question: tuple[Callable[[Client, str], T], str]) -> T:
        if time.monotonic() > self._deadline:
            raise Silent(
                f"Placement needs over {PATIENCE_SECONDS} s for this. Change less at once."
            )
        method, key = question
        return method(self._client, key)

    def _take(self, exchange: _Exchange, owners: Mapping[str, Owner]) -> None:
        known = dict(self._known.answers)  # the write's generation guards against a stale one

        def attempt() -> list[str]:
            old, new = Counter(dict(exchange.old)), Counter(dict(exchange.new))
            consumers = {}
            for key in consumers_in(new):
                question = Client.consumer, key
                consumer = known.pop(question, None) or self._ask(question)
                consumers[key] = _owned(consumer, owners[key])
            return self._grow(consumers, +net_change(old, new, amounts_of(consumers.values())))

        try:
            try:
                self._known.taken[exchange] = until_current(attempt)
            except Silent:
                raise
            except Unavailable:  # it failed quickly, as one server of several may
                self._known.taken[exchange] = until_current(attempt)
        except (Conflict, BadRequest) as refusal:
            self._known.refused[exchange] = refusal

    def _grow(self, consumers: Mapping[str, Consumer], growth: Amounts) -> list[str]:
        growing = [consumers[key] for key in consumers_in(growth)]
        debt_ids = self._database.write(lambda tx: debts.owe(tx, growth, consumers))
        try:
            self._client.allocate(growing, amounts_of(growing) + growth)
        except (Conflict, BadRequest) as refusal:
            self._database.write(lambda tx: debts.cancel(tx, debt_ids))
            if isinstance(refusal, Outdated | BadRequest):
                raise
            raise self._client.explain(refusal, growth) from None
        except Unavailable as error:
            self._database.write(lambda tx: debts.abandon(tx, debt_ids, landed=False))
            if not isinstance(error, Silent):
                for debt_id in debt_ids:  # so that a second try finds the room free
                    self._settler.settle(debt_id)
            raise
        return debt_ids

    def _give_back(self, unused: list[str], released: list[str]) -> None:
        """The request's outcome stands whatever happens here."""
        try:
            if unused:
                self._database.write(partial(debts.abandon, debt_ids=unused, landed=True))
            for debt_id in unused + released:
                if time.monotonic() < self._deadline:
                    with turns.switch(_CALLS):
                        self._settler.settle(debt_id)
        except ApiError as error:
            log.warning("An allocation will be given back to Placement later.", cause=str(error))


def _run(
    tx: Transaction, work: Callable[[Transaction, Ledger], T], known: _Known
) -> _Committed[T] | _Needs:
    placement = _KnownPlacement(tx, known)
    try:
        result = work(tx, placement)
    except ApiError:
        if not placement.needs.questions:
            raise  # even with all granted
    else:
        if not (placement.needs.questions or placement.needs.exchanges):
            debts.honour(tx, [key for exchange in placement.used for key in known.taken[exchange]])
            return _Committed(result, placement.used, placement.released)
    tx.discard()
    return placement.needs


class _KnownPlacement:
    """The `Ledger` of one run."""

    def __init__(self, tx: Transaction, known: _Known) -> None:
        self._tx, self._known = tx, known
        self._seen: Counter[object] = Counter()
        self._growth: Counter[tuple[str, str]] = Counter()
        self.needs = _Needs(set(), {})
        self.used: list[_Exchange] = []
        self.released: list[str] = []

    def provider(self, provider_id: str) -> Provider | None:
        return self._answer(Client.provider, provider_id)

    def stock(self, provider_id: str) -> Provider | None:
        if (provider := self._answer(Client.stock, provider_id)) is None:
            return None
        usage = {name: n + self._growth[provider_id, name] for name, n in provider.usage.items()}
        return replace(provider, usage=usage)

    def tree(self, provider_id: str) -> list[Provider]:
        return self._answer(Client.tree, provider_id) or []

    def consumers(self, consumer_ids: Collection[str]) -> list[Consumer]:
        return [*filter(None, [self._answer(Client.consumer, key) for key in consumer_ids])]

    def hold(self, _consumer_ids: Collection[str], _provider_ids: Collection[str], /) -> None:
        """An outside Placement has no locks to take."""

    def exchange(self, old: Amounts, new: Amounts, owners: Mapping[str, Owner]) -> None:
        if new - old:
            amounts = frozenset(old.items()), frozenset(new.items())
            self._seen[amounts] += 1
            exchange = _Exchange(*amounts, self._seen[amounts])
            if exchange in self._known.refused:
                raise self._known.refused[exchange]
            if exchange in self._known.taken:
                self.used.append(exchange)
            else:
                self.needs.exchanges[exchange] = owners
            for (_, provider_id, name), amount in (new - old).items():
                self._growth[provider_id, name] += amount
        if old - new:
            self.released += debts.owe(self._tx, old - new)

    def _answer(self, method: Callable[[Client, str], T], key: str) -> T | None:
        if (method, key) not in self._known.answers:
            self.needs.questions.add((method, key))
        return self._known.answers.get((method, key))


def _owned(consumer: Consumer, owner: Owner) -> Consumer:
    """One that exists keeps its owner."""
    if consumer.generation != ABSENT:
        return consumer
    return replace(consumer, project_id=owner.project_id, user_id=owner.user_id)
