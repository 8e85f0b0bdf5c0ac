"""Stores agents' reports in batches, and notices the agents that fall silent.

A report holds the agent's whole state and is repeated, so it is acknowledged before it is written:
a site that powers on at once costs a few transactions a second and holds up no other request.
For the same reason an agent tells when it started, where Neutron's raise `start_flag` once.
"""

import itertools
import threading
import time
from functools import partial

import structlog

from kaon.errors import Unavailable
from kaon.networking.model.agents import AgentReport, heartbeat_time
from kaon.networking.operations import agents
from kaon.settings import Settings
from kaon.store.database import Database

log = structlog.get_logger()

BATCH = 100
GATHER_SECONDS = 0.02


class Inbox:
    """Holds the latest report of each agent. Its thread starts with the first, after the fork."""

    def __init__(self, database: Database) -> None:
        self._database = database
        self._waiting: dict[str, AgentReport] = {}
        self._changed = threading.Condition()
        self._writer: threading.Thread | None = None

    def put(self, report: AgentReport) -> None:
        with self._changed:
            self._waiting[report.id] = report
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
                self._database.write(partial(agents.record_reports, reports=batch), durable=False)
            except Unavailable as error:
                log.warning("heartbeats were lost", count=len(batch), cause=str(error))
            except Exception:
                log.exception("heartbeats were lost", count=len(batch))
            time.sleep(GATHER_SECONDS)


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
        since = heartbeat_time(time.time() - self._patience)
        silent = self._database.read(lambda tx: agents.silent(tx, since))
        can_hear = self._database.standing().takes_writes
        now = time.monotonic()
        if not can_hear or now - self._looked_at > max(self._patience / 3, 1):
            self._hearing_since = now
        self._looked_at = now
        if silent and now - self._hearing_since >= self._patience:
            ids = [agent.id for agent in silent]
            self._database.write(lambda tx: agents.declare_dead(tx, ids, since), durable=False)
        return False
