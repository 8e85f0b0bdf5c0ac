"""Notifications that the broker has not taken, or never will."""

import time
from collections.abc import Iterator

from kaon.doctor.findings import WARNING, Finding, Subject
from kaon.networking.model.context import Context, timestamp
from kaon.networking.subjects import outbox
from kaon.wording import counted

REMEMBERED_SECONDS = 24 * 3600

_OUTBOX = Subject("notifications", "")


def check(ctx: Context) -> Iterator[Finding]:
    if not (bus := ctx.settings.bus):
        return
    backlog = outbox.backlog(ctx.tx)
    if backlog.pending and (backlog.trouble or backlog.lag_seconds > outbox.LAG_SECONDS):
        yield Finding(
            "notifications-waiting",
            WARNING,
            _OUTBOX,
            f"The broker has not taken {counted(backlog.pending, 'notification')}, the oldest for"
            f" {backlog.lag_seconds:.0f} s. {backlog.trouble}".strip(),
            "See to the broker, on its own machine, and to Kaon's transport_url. Kaon keeps"
            f" the newest {bus.max_queued:,}, and sends them once it can.",
            "rabbitmq-diagnostics status",
        )
    if backlog.dropped_at > time.time() - REMEMBERED_SECONDS:
        yield Finding(
            "notifications-dropped",
            WARNING,
            _OUTBOX,
            f"Kaon has dropped {counted(backlog.dropped, 'notification')} in all, the last at"
            f" {timestamp(backlog.dropped_at)}.",
            "The log says why. Compare bills and DNS records with what exists. To ride out a longer"
            " outage of the broker, raise [kaon] max_queued_notifications.",
            "openstack floating ip list",
        )
