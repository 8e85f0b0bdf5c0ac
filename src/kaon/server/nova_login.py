"""How the chores reach Nova: by `[nova]`, or else at the compute service of Kaon's own catalog."""

import time
from typing import TYPE_CHECKING, NamedTuple

from kaon.errors import Unavailable
from kaon.identity import own_account
from kaon.identity.tokens import LIFETIME_SECONDS, Signer
from kaon.settings import Settings
from kaon.store.database import Database

if TYPE_CHECKING:
    from kaon.remote.peer import Peer


class _Login(NamedTuple):
    url: str
    renew_at: float
    peer: "Peer"


class NovaLogin:
    """For one thread. Raises KaonError if `[nova]` cannot be used."""

    def __init__(self, database: Database, settings: Settings) -> None:
        self._database, self._settings = database, settings
        self._configured = _peer(**settings.nova) if settings.nova else None
        self._login: _Login | None = None

    def exists(self) -> bool:
        return bool(self._configured or self._own_endpoint())

    def peer(self) -> "Peer":
        """The token is kept, so that Nova need not validate a new one for each call."""
        if self._configured:
            return self._configured
        if not (url := self._own_endpoint()):
            raise Unavailable("Nova has left the catalog.")
        if not self._login or self._login.url != url or time.time() > self._login.renew_at:
            token = Signer(self._database).sign(self._database.write(own_account.log_in))
            peer = _peer(auth_type="admin_token", token=token, endpoint=url)
            self._login = _Login(url, time.time() + LIFETIME_SECONDS / 2, peer)
        return self._login.peer

    def forget_token(self) -> None:
        """After a failure, of which it may be the cause."""
        self._login = None

    def _own_endpoint(self) -> str | None:
        if self._settings.uses_keystone:
            return None
        return self._database.read(lambda tx: own_account.endpoint(tx, "compute"))


def _peer(**options: object) -> "Peer":
    from kaon.remote.peer import Peer  # a cloud without Nova is spared keystoneauth

    return Peer("nova", options)
