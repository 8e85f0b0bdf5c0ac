"""The chore that tells Nova of its servers' ports."""

from http import HTTPStatus

import structlog

from kaon.errors import KaonError
from kaon.networking.model.port_events import NovaEvent
from kaon.networking.subjects.ports import nova_events
from kaon.remote import nova
from kaon.server.nova_login import NovaLogin
from kaon.settings import Settings
from kaon.store.database import Database
from kaon.store.transaction import Transaction

log = structlog.get_logger()

# Beyond the timeout that [nova] sets, and well beyond the default one.
CLAIM_SECONDS = 30
# A server may be about to get its host, but a shelved one stays without.
ATTEMPTS_WITHOUT_HOST = 3

_OF_STATUS = {nova_events.PLUGGED, nova_events.UNPLUGGED}
_OF_DATA = {nova_events.CHANGED, nova_events.DELETED}


class Notifier:
    """Raises KaonError if `[nova]` cannot be used."""

    def __init__(self, database: Database, settings: Settings) -> None:
        self._database, self._login = database, NovaLogin(database, settings)
        self._has_missed_nova = False
        self._claim_seconds = CLAIM_SECONDS + int(settings.nova.get("timeout", 0))
        self._unwanted = set() if settings.notify_of_status else set(_OF_STATUS)
        self._unwanted |= set() if settings.notify_of_data else _OF_DATA

    def step(self) -> bool:
        database = self._database
        if not database.read(nova_events.due):
            return False
        if not self._login.exists():
            self._discard_all()
            return False

        def take(tx: Transaction) -> tuple[int, list[NovaEvent]]:
            nova_events.discard(tx, self._unwanted)
            return nova_events.expire(tx), nova_events.claim(tx, self._claim_seconds)

        # What a power cut undoes here is only sent twice.
        expired, batch = database.write(take, durable=False)
        if expired:
            log.error("gave up on events for Nova", events=expired)
        if not batch:
            return False
        again = self._send(batch)
        database.write(lambda tx: nova_events.settle(tx, batch, again), durable=False)
        return len(batch) == nova_events.BATCH and not again

    def _discard_all(self) -> None:
        self._database.write(
            lambda tx: nova_events.discard(tx, _OF_STATUS | _OF_DATA), durable=False
        )
        if not self._has_missed_nova:
            self._has_missed_nova = True
            hint = "If the cloud has one, put it in Kaon's catalog or configure [nova]."
            log.warning("dropping events, since there is no Nova", hint=hint)

    def _send(self, batch: list[NovaEvent]) -> list[NovaEvent]:
        """Returns what is to be sent again."""
        # Of equal events, the last says all that they do.
        distinct = list(dict.fromkeys(map(_event, reversed(batch))))[::-1]
        try:
            codes = nova.send_events(self._login.peer(), distinct)
        except KaonError as error:
            self._login.forget_token()
            detail = {"detail": str(error.__cause__)} if error.__cause__ else {}
            log.warning("cannot send events to Nova", events=len(batch), cause=str(error), **detail)
            return batch
        _log_refusals(codes)
        return [
            queued
            for queued in batch
            if codes[_event(queued)] == HTTPStatus.UNPROCESSABLE_ENTITY
            and queued.attempts < ATTEMPTS_WITHOUT_HOST
        ]


def _log_refusals(codes: dict[nova.Event, int]) -> None:
    """Most are of servers that have just been deleted, but those do not get plugged."""
    for event, code in codes.items():
        if (event.name, code) == (nova_events.PLUGGED, HTTPStatus.NOT_FOUND):
            hint = "If it exists, give Kaon's account the role admin."
            log.warning("Nova does not find a plugged port's server", hint=hint, **event._asdict())
        elif code != HTTPStatus.OK:
            log.debug("Nova did not take an event", code=code, **event._asdict())


def _event(queued: NovaEvent) -> nova.Event:
    return nova.Event(queued.name, queued.server_id, queued.port_id)
