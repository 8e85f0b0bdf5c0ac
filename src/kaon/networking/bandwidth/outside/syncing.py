"""The chore that keeps agents' providers in an outside Placement: read, call, then record.

An agent stays due until its outcome is recorded, so a crash loses nothing. Two servers may sync the
same one; each writes only what differs, and one that finds its view outdated leaves the agent due.
"""

from concurrent.futures import ThreadPoolExecutor
from functools import partial

from sqlalchemy import bindparam, func, select, update

from kaon.networking.agents.tables import agents
from kaon.networking.bandwidth import capacity, providers
from kaon.networking.bandwidth.outside.client import CONNECTIONS, Client
from kaon.networking.bandwidth.tables import withdrawn_agents as withdrawn
from kaon.settings import Settings
from kaon.store.database import Database
from kaon.store.schema import Now
from kaon.store.transaction import Row, Transaction

RETRY_SECONDS = 2

_DUE = select(agents).where(agents.c.sync_due).order_by(func.random()).limit(4 * CONNECTIONS)
_WITHDRAWN = select(withdrawn).where(withdrawn.c.due_at <= Now()).limit(1)
_POSTPONE = (
    update(withdrawn).where(withdrawn.c.id == bindparam("key")).values(due_at=Now() + RETRY_SECONDS)
)


class Syncer:
    def __init__(self, database: Database, client: Client, settings: Settings) -> None:
        self._database, self._client, self._settings = database, client, settings

    def step(self) -> bool:
        return self._sync_some() | self._withdraw_one()

    def _sync_some(self) -> bool:
        due = self._database.read(lambda tx: capacity.as_counted(tx, tx.all(_DUE)))
        if not due:
            return False
        physnets = self._database.read(providers.physnets_by_trait)

        def sync(agent: Row) -> None:
            outcome = providers.match(self._client, agent, physnets, self._settings)
            self._database.write(partial(self._record, synced=agent, outcome=outcome))

        with ThreadPoolExecutor(CONNECTIONS) as pool:
            list(pool.map(sync, due))
        return True

    def _record(self, tx: Transaction, synced: Row, outcome: Row) -> None:
        tx.lock_rows(agents, [synced["id"]])
        if (stored := tx.get(agents, id=synced["id"])) is None:  # it was deleted meanwhile
            capacity.withdraw(tx, synced | outcome, self._settings)
            return
        current = capacity.as_counted(tx, [stored])[-1]
        if all(current[key] == synced[key] for key in capacity.OFFER):
            tx.update(agents, outcome | {"sync_due": False}, id=synced["id"])
            return
        # The next sync must know of all that this one made, to retire it.
        made = dict.fromkeys(providers.made_by(stored) + providers.made_by(synced | outcome))
        known = stored["providers"] | {"all": list(made)}
        tx.update(agents, {"providers": known, "sync_due": True}, id=synced["id"])

    def _withdraw_one(self) -> bool:
        if not (gone := self._database.read(lambda tx: tx.first(_WITHDRAWN))):
            return False
        self._database.write(lambda tx: tx.run(_POSTPONE, key=gone["id"]))
        kept = self._database.read(lambda tx: capacity.made_on(tx, gone["host"]))
        providers.retire(self._client, [key for key in gone["provider_ids"] if key not in kept])

        def finish(tx: Transaction) -> None:
            tx.delete(withdrawn, id=gone["id"])
            capacity.make_due(tx, tx.find(agents, host=gone["host"]))  # it may be back by now

        self._database.write(finish)
        return True
