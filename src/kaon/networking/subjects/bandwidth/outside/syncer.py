"""The chore that keeps agents' providers in an outside Placement: read, call, then record.

An agent stays due until its outcome is recorded, so a crash loses nothing. Two servers may sync the
same one; each writes only what differs, and one that finds its view outdated leaves the agent due.
"""

from concurrent.futures import ThreadPoolExecutor
from functools import partial

from sqlalchemy import bindparam, func, select, update

from kaon.networking.model.agents import AGENTS, Agent
from kaon.networking.model.outside_placement import WITHDRAWN_AGENTS as WITHDRAWN
from kaon.networking.subjects.bandwidth import provider_sync, providers
from kaon.networking.subjects.bandwidth.outside.client import CONNECTIONS, Client
from kaon.settings import Settings
from kaon.store.database import Database
from kaon.store.schema import Now
from kaon.store.tables import replace
from kaon.store.transaction import Transaction

RETRY_SECONDS = 2

_DUE = select(AGENTS.sql).where(AGENTS.c.sync_due).order_by(func.random()).limit(4 * CONNECTIONS)
_WITHDRAWN = select(WITHDRAWN.sql).where(WITHDRAWN.c.due_at <= Now()).limit(1)
_POSTPONE = (
    update(WITHDRAWN.sql)
    .where(WITHDRAWN.c.id == bindparam("key"))
    .values(due_at=Now() + RETRY_SECONDS)
)


class Syncer:
    def __init__(self, database: Database, client: Client, settings: Settings) -> None:
        self._database, self._client, self._settings = database, client, settings

    def step(self) -> bool:
        return self._sync_some() | self._withdraw_one()

    def _sync_some(self) -> bool:
        due = self._database.read(lambda tx: provider_sync.as_counted(tx, AGENTS.all(tx, _DUE)))
        if not due:
            return False
        physnets = self._database.read(providers.physnets_by_trait)

        def sync(agent: Agent) -> None:
            matched = providers.match(self._client, agent, physnets, self._settings)
            self._database.write(partial(self._record, matched=matched))

        with ThreadPoolExecutor(CONNECTIONS) as pool:
            list(pool.map(sync, due))
        return True

    def _record(self, tx: Transaction, matched: Agent) -> None:
        AGENTS.lock(tx, [matched.id])
        if (stored := AGENTS.get(tx, id=matched.id)) is None:  # it was deleted meanwhile
            provider_sync.withdraw(tx, matched, self._settings)
        elif provider_sync.is_same_offer(matched, provider_sync.as_counted(tx, [stored])[-1]):
            provider_sync.record(tx, matched)
        else:  # the next sync must know of all that this one made, to retire it
            made = tuple(dict.fromkeys(stored.providers.all + matched.providers.all))
            known = replace(stored.providers, all=made)
            AGENTS.save(tx, stored, replace(stored, providers=known, sync_due=True))

    def _withdraw_one(self) -> bool:
        if not (due := self._database.read(lambda tx: WITHDRAWN.all(tx, _WITHDRAWN))):
            return False
        [gone] = due
        self._database.write(lambda tx: tx.run(_POSTPONE, key=gone.id))
        kept = self._database.read(lambda tx: providers.made_on(tx, gone.host))
        providers.retire(self._client, [key for key in gone.provider_ids if key not in kept])

        def finish(tx: Transaction) -> None:
            WITHDRAWN.delete(tx, id=gone.id)
            provider_sync.make_due(tx, AGENTS.find(tx, host=gone.host))  # it may be back by now

        self._database.write(finish)
        return True
