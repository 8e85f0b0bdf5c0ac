"""Work that follows from requests and must not hold them up. Each chore has a thread.

Every server runs them all, so a chore claims its work in the database.
"""

import threading
import time
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import structlog

from kaon.errors import KaonError
from kaon.networking.operations import heartbeats
from kaon.networking.operations.rebinding import Rebinder
from kaon.networking.operations.segment_publishing import Publisher
from kaon.networking.subjects.bandwidth import provider_sync
from kaon.networking.subjects.segments import providers
from kaon.ovn import controller
from kaon.server.notifier import Notifier
from kaon.server.nova_login import NovaLogin
from kaon.settings import Settings
from kaon.store.database import Database

log = structlog.get_logger()

IDLE_SECONDS = 0.2
# Between steps, so that a backlog leaves SQLite's one writer's place to requests too.
BREATH_SECONDS = 0.005
RETRY_SECONDS = 1


@dataclass(frozen=True)
class Chore:
    name: str
    # Says whether there is more to do at once.
    step: Callable[[], bool]


def run(database: Database, settings: Settings, notifier: Notifier) -> None:
    """Never returns."""
    chores = [
        Chore("watch agents", heartbeats.Watch(database, settings).step),
        *_for_placement(database, settings),
        Chore("notify Nova", notifier.step),
        *_for_notifications(database, settings),
        Chore("fold marks", partial(controller.fold_idle_marks, database)),
    ]
    database.warm_up()
    for chore in chores:
        threading.Thread(target=_repeat, args=[chore], daemon=True).start()
    threading.Event().wait()


def _for_notifications(database: Database, settings: Settings) -> list[Chore]:
    if not settings.bus:
        return []
    from kaon.server.announcer import Announcer  # and with it the AMQP library, an extra

    return [Chore("send notifications", Announcer(database, settings.bus).step)]


def _for_placement(database: Database, settings: Settings) -> list[Chore]:
    def publishing(placement: providers.Directory) -> Chore:
        publisher = Publisher(database, placement, NovaLogin(database, settings), settings)
        return Chore("publish segments", publisher.step)

    if not settings.placement:
        return [
            Chore("sync providers", partial(provider_sync.sync_some, database, settings)),
            Chore("bind failed ports", Rebinder(database, settings, None).step),
            publishing(providers.BuiltIn(database)),
        ]
    from kaon.networking.subjects.bandwidth.outside import client, debts, syncer, writer

    placement = client.Client(settings.placement)
    rebinder = Rebinder(database, settings, writer.Writer(database, placement))
    return [
        Chore("sync providers", syncer.Syncer(database, placement, settings).step),
        Chore("give allocations back", debts.Settler(database, placement).step),
        Chore("bind failed ports", rebinder.step),
        publishing(placement),
    ]


def _repeat(chore: Chore) -> None:
    last_trouble = None
    while True:
        try:
            pause = BREATH_SECONDS if chore.step() else IDLE_SECONDS
            last_trouble = None
        except Exception as error:
            if str(error) != last_trouble:
                is_bug = not isinstance(error, KaonError)
                log.error("a chore failed", chore=chore.name, cause=str(error), exc_info=is_bug)
            pause, last_trouble = RETRY_SECONDS, str(error)
        time.sleep(pause)
