"""`/healthz`: whether this server can serve, and whether all that follows from a request happens.

A degraded server answers 200, since the API works, if only for reads, and a load balancer
should keep it. Anyone may ask, so the reasons name no address and no object.
"""

import os
import shutil
import time
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

from sqlalchemy import func, select

from kaon.networking.model.port_events import NOVA_EVENTS
from kaon.networking.subjects import outbox
from kaon.ovn import state
from kaon.ovn.state import LAG_SECONDS
from kaon.rest.http import Api, Reply, Request, Route, keystone_error
from kaon.rest.policy import PUBLIC
from kaon.server.policy import Policy
from kaon.settings import Settings
from kaon.store.backends import Standing
from kaon.store.database import Database
from kaon.store.transaction import Transaction
from kaon.turns import HEALTH

# The controller starts after the API does.
STARTING_SECONDS = 5
NOVA_SECONDS = 60
FREE_BYTES = 64 * 1024 * 1024

_FOR_NOVA = select(func.count(), func.min(NOVA_EVENTS.c.queued_at))


@dataclass(frozen=True)
class Condition:
    # None if no server on this database has OVN.
    ovn: state.State | None
    nova_pending: int
    nova_lag_seconds: float
    # Where SQLite writes. None on PostgreSQL.
    free_bytes: int | None
    database: Standing
    # None if this server sends none to a broker.
    notifications: outbox.Backlog | None


class Health:
    def __init__(self, database: Database, settings: Settings, policy: Policy) -> None:
        self._database, self._settings, self._policy = database, settings, policy
        self._started = time.monotonic()
        routes = [Route(method, "", self._answer, PUBLIC, HEALTH) for method in ("GET", "HEAD")]
        as_neutron = [replace(route, handler=self._answer_as_neutron) for route in routes]
        self.apis = [
            Api("/healthz", routes, keystone_error),
            Api("/healthcheck", as_neutron, keystone_error),
        ]

    def condition(self) -> Condition:
        return self._database.read(partial(self._condition, standing=self._database.standing()))

    def _condition(self, tx: Transaction, standing: Standing) -> Condition:
        settings, engine = self._settings, self._database.engine
        ovn = state.read(tx)
        [(pending, oldest)] = tx.tuples(_FOR_NOVA) if settings.nova else [(0, None)]
        folder = Path(str(engine.url.database)).parent if engine.name == "sqlite" else None
        return Condition(
            ovn if state.is_in_use(ovn, settings) else None,
            pending,
            max(time.time() - oldest, 0) if oldest else 0,
            shutil.disk_usage(folder).free if folder else None,
            standing,
            outbox.backlog(tx) if settings.bus else None,
        )

    def reasons(self, now: Condition) -> Iterator[str]:
        """Why the server is degraded."""
        if now.database.is_read_only:
            yield "The database is read-only, so writes are refused."
        if now.database.lacks_standby:
            yield "The database's synchronous standby is away, so writes are refused."
        if now.ovn and time.monotonic() > self._started + STARTING_SECONDS:
            if now.ovn.trouble:
                yield "OVN is not being kept in step. `kaon ovn status` says why."
            elif now.ovn.lag_seconds > LAG_SECONDS:
                yield f"OVN is more than {LAG_SECONDS} s behind."
        if now.ovn and now.ovn.refused_count:
            yield "OVN refuses some objects. `kaon ovn status` names them."
        if now.nova_lag_seconds > NOVA_SECONDS:
            yield f"Events for Nova have waited more than {NOVA_SECONDS} s."
        if now.notifications and now.notifications.lag_seconds > outbox.LAG_SECONDS:
            yield f"Notifications have waited more than {outbox.LAG_SECONDS} s for the broker."
        if self._policy.is_stale:
            yield "The last reload refused the policy files, so older rules apply. See the log."
        if now.free_bytes is not None and now.free_bytes < FREE_BYTES:
            yield f"The database's disk has less than {FREE_BYTES // 2**20} MiB free."

    def _answer_as_neutron(self, request: Request) -> Reply:
        """For the balancers that stood before Neutron."""
        text = {"Content-Type": "text/plain"}
        if self._settings.disable_file and os.access(self._settings.disable_file, os.F_OK):
            return Reply(b"DISABLED BY FILE", 503, text)
        self.condition()
        return Reply(status=204) if request.raw.method == "HEAD" else Reply(b"OK", 200, text)

    def _answer(self, _: Request) -> Reply:
        reasons = list(self.reasons(self.condition()))
        return Reply({"status": "degraded", "reasons": reasons} if reasons else {"status": "ready"})
