"""The names and meanings of the metrics, in Prometheus's text format."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from itertools import accumulate

from prometheus_client import generate_latest
from prometheus_client.core import (
    CounterMetricFamily,
    GaugeMetricFamily,
    HistogramMetricFamily,
    Metric,
)

from kaon.errors import Unavailable
from kaon.networking.subjects import outbox, usage
from kaon.networking.subjects.ports import activation_times
from kaon.ovn.state import State
from kaon.server import request_times
from kaon.server.health import Condition

CONTENT_TYPE = "text/plain; version=0.0.4; charset=utf-8"


class Page:
    def __init__(self) -> None:
        self._families: list[Metric] = []

    def collect(self) -> list[Metric]:
        return self._families

    def text(self) -> bytes:
        return generate_latest(self)

    @contextmanager
    def unless_the_database_is_down(self) -> Iterator[None]:
        """The requests' figures matter most when it is."""
        is_up = True
        try:
            yield
        except Unavailable:
            is_up = False
        self._gauge("database_up", "Whether the database answers.", is_up)

    def add_requests(self, routes: Iterable[request_times.Series]) -> None:
        labels = ["method", "route"]
        times = HistogramMetricFamily(
            "kaon_request_duration_seconds", "Time to answer a request.", labels=labels
        )
        counts = CounterMetricFamily("kaon_requests", "Answers.", labels=[*labels, "status"])
        for series in routes:
            route = [series.method, series.route]
            times.add_metric(route, _buckets(request_times.BOUNDS, series.buckets), series.seconds)
            for status, count in series.by_status.items():
                counts.add_metric([*route, status], count)
        self._families += times, counts

    def add_condition(self, now: Condition, *, degraded: bool) -> None:
        self._gauge("degraded", "Whether /healthz says so.", degraded)
        is_writable = now.database.takes_writes
        self._gauge("database_writable", "Whether it is a primary with its standby.", is_writable)
        meaning = "Deadlocks that PostgreSQL has broken in this database."
        self._families.append(
            CounterMetricFamily("kaon_database_deadlocks", meaning, now.database.deadlocks)
        )
        self._gauge("nova_pending_events", "Events that Nova has not taken.", now.nova_pending)
        self._gauge("nova_lag_seconds", "Age of the oldest of them.", now.nova_lag_seconds)
        if now.ovn:
            self._add_ovn(now.ovn)
        if now.notifications:
            self._add_notifications(now.notifications)

    def _add_notifications(self, backlog: outbox.Backlog) -> None:
        self._gauge(
            "notifications_pending", "Those that the broker has not taken.", backlog.pending
        )
        self._gauge("notifications_lag_seconds", "Age of the oldest of them.", backlog.lag_seconds)
        meaning = "Those that were too many to keep, or too large for the broker."
        self._families.append(
            CounterMetricFamily("kaon_notifications_dropped", meaning, backlog.dropped)
        )

    def _add_ovn(self, ovn: State) -> None:
        self._gauge("ovn_up", "Whether a controller keeps OVN in step.", not ovn.trouble)
        self._gauge("ovn_pending_changes", "Changes that are not in OVN yet.", ovn.pending)
        self._gauge("ovn_lag_seconds", "Age of the oldest of them.", ovn.lag_seconds)
        self._gauge("ovn_refused_objects", "Objects that OVN will not take.", ovn.refused_count)
        self._gauge("ovn_full_pass_seconds", "Length of the last full pass.", ovn.full_pass_seconds)
        self._gauge("ovn_full_pass_age_seconds", "Time since it ended.", ovn.full_pass_seconds_ago)
        meaning = "Rows that others disturbed and Kaon put right."
        self._families.append(
            CounterMetricFamily("kaon_ovn_drift_rows", meaning, ovn.repaired_rows)
        )

    def add_activations(self, counts: Sequence[float], seconds: float) -> None:
        self._families.append(
            HistogramMetricFamily(
                "kaon_port_bind_to_active_seconds",
                "Time from a port's binding until it is first ACTIVE.",
                buckets=_buckets(activation_times.BOUNDS, counts),
                sum_value=seconds,
            )
        )

    def add_usage(self, kinds: Iterable[usage.Kind], *, by_object: bool) -> None:
        for kind in kinds:
            ratio = max((use.ratio for use in kind.fullest), default=0)
            self._gauge(f"{kind.name}_fullest_ratio", "How full the fullest one is.", ratio)
            for part in ("used", "total") if by_object else ():
                meaning = f"For each of the {usage.FULLEST} fullest."
                family = GaugeMetricFamily(f"kaon_{kind.name}_{part}_{kind.unit}", meaning)
                for use in kind.fullest:
                    family.add_sample(family.name, use.labels, getattr(use, part))
                self._families.append(family)

    def _gauge(self, name: str, meaning: str, value: float | None) -> None:
        self._families.append(GaugeMetricFamily(f"kaon_{name}", meaning, value))


def _buckets(bounds: Sequence[float], counts: Sequence[float]) -> list[tuple[str, float]]:
    limits = [*(str(float(bound)) for bound in bounds), "+Inf"]
    return list(zip(limits, accumulate(counts), strict=True))
