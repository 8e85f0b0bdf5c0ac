"""`/metrics`: who may read what.

Prometheus cannot log in, so without a token it gets figures that name no object. An admin's or a
service's token adds those that do. So does `[kaon] metrics_token`, which also ends anonymous use.
"""

import hmac
import threading
import time
from collections.abc import Sequence

from kaon.errors import Unauthorized
from kaon.networking.subjects import usage
from kaon.networking.subjects.ports import activation_times
from kaon.rest.caller import Authenticator
from kaon.rest.http import Api, Reply, Request, Route, keystone_error
from kaon.rest.policy import OPERATOR, PUBLIC
from kaon.server.health import Health
from kaon.server.policy import Policy
from kaon.server.request_times import RequestTimes
from kaon.settings import Settings
from kaon.store.database import Database

# To measure use reads every subnet. However often strangers ask, they get this much of a worker.
USAGE_SHARE = 0.02


class Metrics:
    def __init__(
        self,
        database: Database,
        settings: Settings,
        policy: Policy,
        authenticate: Authenticator,
        others: Sequence[Api],
    ) -> None:
        self._database, self._policy, self._authenticate = database, policy, authenticate
        self._token = settings.metrics_token
        self._health = Health(database, settings, policy)
        self._usage: list[usage.Kind] = []
        self._usage_until = 0.0
        self._measuring = threading.Lock()
        self.api = Api("/metrics", [Route("GET", "", self._answer, PUBLIC)], keystone_error)
        self.requests = RequestTimes([*others, self.api], settings.workers)

    def _answer(self, request: Request) -> Reply:
        from kaon.server import exposition  # prometheus-client, which a start can do without

        by_object = self._may_see_objects(request)
        page = exposition.Page()
        page.add_requests(self.requests.series())
        with page.unless_the_database_is_down():
            now = self._health.condition()
            page.add_condition(now, degraded=any(self._health.reasons(now)))
            page.add_activations(*self._database.read(activation_times.histogram))
            use = self._database.read(usage.measure) if by_object else self._recent_usage()
            page.add_usage(use, by_object=by_object)
        return Reply(page.text(), headers={"Content-Type": exposition.CONTENT_TYPE})

    def _may_see_objects(self, request: Request) -> bool:
        if token := request.header("X-Auth-Token"):
            caller = self._policy.applied_to(self._authenticate(token, ""))
            caller.check_restriction("GET", "/metrics")
            OPERATOR.named("kaon_get_metrics").enforce(caller)
            return True
        scheme, _, given = (request.header("Authorization") or "").partition(" ")
        if not self._token and scheme.lower() != "bearer":
            return False
        if self._token and hmac.compare_digest(given.encode(), self._token.encode()):
            return True
        raise Unauthorized("Give [kaon] metrics_token as a bearer token, or an admin's token.")

    def _recent_usage(self) -> list[usage.Kind]:
        # While one thread measures, the others take the last figures rather than wait.
        if time.monotonic() > self._usage_until and self._measuring.acquire(blocking=False):
            try:
                started = time.thread_time()
                self._usage = self._database.read(usage.measure)
                self._usage_until = time.monotonic() + (time.thread_time() - started) / USAGE_SHARE
            finally:
                self._measuring.release()
        return self._usage
