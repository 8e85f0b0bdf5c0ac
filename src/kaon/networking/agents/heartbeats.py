"""Stores agents' reports in batches, and notices the agents that fall silent.

A report holds the agent's whole state and is repeated, so it is acknowledged before it is written:
a site that powers on at once costs a few transactions a second and holds up no other request.
For the same reason an agent tells when it started, where Neutron's raise `start_flag` once.
"""

import itertools
import threading
import time
from collections.abc import Collection
from functools import partial

import structlog
from sqlalchemy import bindparam, select, update

from kaon.errors import Unavailable
from kaon.networking.agents import kinds
from kaon.networking.agents.tables import NEW, agents
from kaon.networking.bandwidth import capacity
from kaon.networking.ports import status
from kaon.rest.context import timestamp
from kaon.settings import Settings
from kaon.store.database import Database
from kaon.store.schema import among
from kaon.store.transaction import Row, Transaction

log = structlog.get_logger()

BATCH = 100
GATHER_SECONDS = 0.02

_HEARD = (
    update(agents)
    .where(among(agents.c.id, "ids"))
    .values(heartbeat_timestamp=bindparam("heard_at"))
)
_SILENT = select(agents).where(
    agents.c.alive,
    agents.c.binary != kinds.CHASSIS.binary,
    agents.c.heartbeat_timestamp < bindparam("since"),
)


def stamp(seconds: float | None = None) -> str:
    """Neutron writes this one with a space and no zone."""
    return timestamp(seconds).replace("T", " ").removesuffix("Z")


class Inbox:
    """Holds the latest report of each agent. Its thread starts with the first, after the fork."""

    def __init__(self, database: Database) -> None:
        self._database = database
        self._waiting: dict[str, Row] = {}
        self._changed = threading.Condition()
        self._writer: threading.Thread | None = None

    def put(self, report: Row) -> None:
        with self._changed:
            self._waiting[report["id"]] = report
            self._changed.notify()
            if self._writer is None:
                self._writer = threading.Thread(target=self._write_forever, daemon=True)
                self._writer.start()

    def _write_forever(self) -> None:
        while True:
            with self._changed:
                self._changed.wait_for(lambda: self._waiting)
                batch = [
                    self._waiting.pop(key) for key in [*itertools.islice(self._waiting, BATCH)]
                ]
            try:
                self._database.write(partial(store, reports=batch), durable=False)
            except Unavailable as error:
                log.warning("heartbeats were lost", count=len(batch), cause=str(error))
            except Exception:
                log.exception("heartbeats were lost", count=len(batch))
            time.sleep(GATHER_SECONDS)


def store(tx: Transaction, reports: Collection[Row]) -> None:
    """What an admin set stays. A plain beat changes only the time."""
    ids = [report["id"] for report in reports]
    tx.lock_rows(agents, ids)
    known, now = tx.by_id(agents, ids), stamp()
    new, witnesses = [], []
    for report in reports:
        before = known.get(report["id"])
        agent = (before or NEW) | report | {"alive": True}
        agent["sync_due"] = agent["sync_due"] or capacity.is_due(before, agent)
        if before is None:
            new.append(agent | {"heartbeat_timestamp": now})
        elif changes := {key: value for key, value in agent.items() if before[key] != value}:
            tx.update(agents, changes, id=agent["id"])
        if not (before and before["alive"] and before["devices"] == agent["devices"]):
            witnesses.append((before, agent))
    tx.run(_HEARD, ids=known, heard_at=now)
    tx.insert(agents, new)
    status.follow_agents(tx, witnesses)


class Watch:
    """Silence counts only while this server could have heard, so an outage kills no agent."""

    def __init__(self, database: Database, settings: Settings) -> None:
        self._database = database
        self._patience = settings.agent_down_seconds
        self._hearing_since = self._looked_at = time.monotonic()

    def step(self) -> bool:
        now = time.monotonic()
        if now - self._looked_at < min(1, self._patience / 6):
            return False
        since = stamp(time.time() - self._patience)
        silent = self._database.read(lambda tx: tx.all(_SILENT, since=since))
        now = time.monotonic()
        if now - self._looked_at > max(self._patience / 3, 1):
            self._hearing_since = now
        self._looked_at = now
        if silent and now - self._hearing_since >= self._patience:
            self._database.write(partial(_bury, silent=silent, since=since), durable=False)
        return False


def _bury(tx: Transaction, silent: list[Row], since: str) -> None:
    tx.lock_rows(agents, [agent["id"] for agent in silent])
    dead = tx.all(_SILENT, since=since)
    for agent in dead:
        tx.update(agents, {"alive": False}, id=agent["id"])
    status.follow_agents(tx, [(agent, agent | {"alive": False}) for agent in dead])
