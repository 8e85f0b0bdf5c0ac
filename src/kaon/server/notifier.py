"""The chore that tells Nova of its servers' ports."""

import time
from http import HTTPStatus
from typing import TYPE_CHECKING, Any, NamedTuple

import structlog

from kaon.errors import KaonError
from kaon.identity import own_account
from kaon.identity.tokens import LIFETIME_SECONDS, Signer
from kaon.networking.ports import events, outbox
from kaon.remote import nova
from kaon.settings import Settings
from kaon.store.database import Database
from kaon.store.transaction import Row, Transaction

if TYPE_CHECKING:
    from kaon.remote.peer import Peer

log = structlog.get_logger()

# Beyond the timeout that [nova] sets, and well beyond the default one.
CLAIM_SECONDS = 30
# A server may be about to get its host, but a shelved one stays without.
ATTEMPTS_WITHOUT_HOST = 3

_OF_STATUS = {events.PLUGGED, events.UNPLUGGED}
_OF_DATA = {events.CHANGED, events.DELETED}


class _Login(NamedTuple):
    url: str
    renew_at: float
    peer: "Peer"


class Notifier:
    """Raises KaonError if `[nova]` cannot be used."""

    def __init__(self, database: Database, settings: Settings) -> None:
        self._database, self._settings = database, settings
        self._configured = _peer(**settings.nova) if settings.nova else None
        self._login: _Login | None = None
        self._has_missed_nova = False
        self._claim_seconds = CLAIM_SECONDS + int(settings.nova.get("timeout", 0))
        self._unwanted = set() if settings.notify_of_status else set(_OF_STATUS)
        self._unwanted |= set() if settings.notify_of_data else _OF_DATA

    def step(self) -> bool:
        database = self._database
        if not database.read(outbox.due):
            return False
        url = None if self._configured else self._own_endpoint()
        if not (self._configured or url):
            self._discard_all()
            return False

        def take(tx: Transaction) -> tuple[int, list[Row]]:
            outbox.discard(tx, self._unwanted)
            return outbox.expire(tx), outbox.claim(tx, self._claim_seconds)

        # What a power cut undoes here is only sent twice.
        expired, batch = database.write(take, durable=False)
        if expired:
            log.error("gave up on events for Nova", events=expired)
        if not batch:
            return False
        again = self._send(batch, url)
        database.write(lambda tx: outbox.settle(tx, batch, again), durable=False)
        return len(batch) == outbox.BATCH and not again

    def _discard_all(self) -> None:
        self._database.write(lambda tx: outbox.discard(tx, _OF_STATUS | _OF_DATA), durable=False)
        if not self._has_missed_nova:
            self._has_missed_nova = True
            hint = "If the cloud has one, put it in Kaon's catalog or configure [nova]."
            log.warning("dropping events, since there is no Nova", hint=hint)

    def _send(self, batch: list[Row], url: str | None) -> list[Row]:
        """Returns what is to be sent again."""
        # Of equal events, the last says all that they do.
        distinct = list(dict.fromkeys(map(_event, reversed(batch))))[::-1]
        try:
            codes = nova.send_events(self._configured or self._as_self(str(url)), distinct)
        except KaonError as error:
            self._login = None  # its token may be what failed
            detail = {"detail": str(error.__cause__)} if error.__cause__ else {}
            log.warning("cannot send events to Nova", events=len(batch), cause=str(error), **detail)
            return batch
        _log_refusals(codes)
        return [
            row
            for row in batch
            if codes[_event(row)] == HTTPStatus.UNPROCESSABLE_ENTITY
            and row["attempts"] < ATTEMPTS_WITHOUT_HOST
        ]

    def _own_endpoint(self) -> str | None:
        if self._settings.uses_keystone:
            return None
        return self._database.read(lambda tx: own_account.endpoint(tx, "compute"))

    def _as_self(self, url: str) -> "Peer":
        """The token is kept, so that Nova need not validate a new one for each batch."""
        if not self._login or self._login.url != url or time.time() > self._login.renew_at:
            token = Signer(self._database).sign(self._database.write(own_account.log_in))
            peer = _peer(auth_type="admin_token", token=token, endpoint=url)
            self._login = _Login(url, time.time() + LIFETIME_SECONDS / 2, peer)
        return self._login.peer


def _log_refusals(codes: dict[nova.Event, int]) -> None:
    """Most are of servers that have just been deleted, but those do not get plugged."""
    for event, code in codes.items():
        if (event.name, code) == (events.PLUGGED, HTTPStatus.NOT_FOUND):
            hint = "If it exists, give Kaon's account the role admin."
            log.warning("Nova does not find a plugged port's server", hint=hint, **event._asdict())
        elif code != HTTPStatus.OK:
            log.debug("Nova did not take an event", code=code, **event._asdict())


def _event(row: Row) -> nova.Event:
    return nova.Event(row["name"], row["server_id"], row["port_id"])


def _peer(**options: Any) -> "Peer":
    from kaon.remote.peer import Peer  # a cloud without Nova is spared keystoneauth

    return Peer("nova", options)
