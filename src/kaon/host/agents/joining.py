"""How a host learns where the southbound database is, and gets a certificate for it."""

import os
import time
from collections.abc import Callable
from pathlib import Path
from urllib.parse import urlsplit

from kaon.errors import KaonError
from kaon.host import programs
from kaon.host.agents.heartbeat import LAST_RETRY_SECONDS, jittered
from kaon.host.problems import Problems
from kaon.ovsdb.transport import Tls
from kaon.remote.cloud import Service
from kaon.state import write_private

RENEW_SECONDS = 24 * 3600


class Joining:
    """`remote` and `tls` are None while the switch is to keep what it has."""

    def __init__(self, server: Service, say: Callable[[str], None]) -> None:
        self.remote: str | None = None
        self.tls: Tls | None = None
        self._server = server
        self._problems = Problems(say)
        self._chassis = ""
        self._due = 0.0

    def refresh(self, chassis: str, has_remote: bool) -> None:
        """Ask the server, if it is time or the chassis has another name than its certificate."""
        if time.monotonic() < self._due and chassis == self._chassis:
            return
        self._chassis = chassis
        try:
            self._ask(has_remote)
        except KaonError as error:
            self._problems.note(f"Cannot join OVN: {error}")
            self._due = time.monotonic() + jittered(LAST_RETRY_SECONDS)
        else:
            self._problems.note()
            self._due = time.monotonic() + jittered(RENEW_SECONDS)

    def _ask(self, has_remote: bool) -> None:
        offer = self._server.get("southbound")["southbound"]
        if listener := offer["listener"]:
            self.tls = self._certify()
            host = listener["address"] or urlsplit(self._server.url).hostname or ""
            self.remote = f"ssl:{f'[{host}]' if ':' in host else host}:{listener['port']}"
        elif not has_remote:
            self.remote = _usable(offer["remote"])

    def _certify(self) -> Tls:
        """The key never leaves the host. It is kept beside the switch's database."""
        directory = Path(os.environ.get("OVS_DBDIR") or "/var/lib/openvswitch").absolute()
        own, authority = directory / "kaon-host.pem", directory / "kaon-ca.pem"
        new_key = ["-newkey", "ec", "-pkeyopt", "ec_paramgen_curve:P-256", "-nodes"]
        both = programs.run("openssl", "req", *new_key, "-keyout", "-", "-subj", "/CN=host")
        key, mark, request = both.partition("-----BEGIN CERTIFICATE REQUEST-----")
        body = {"certificate": {"chassis": self._chassis, "request": mark + request}}
        signed = self._server.post("certificates", body)["certificate"]
        try:
            write_private(authority, signed["authority"])
            # One file, so that ovn-controller never finds a key with another's certificate.
            write_private(own, key + signed["certificate"])
        except OSError as error:
            raise KaonError(f"cannot write to {directory}: {error.strerror}.") from None
        return Tls(str(own), str(own), str(authority))


def _usable(remote: str | None) -> str:
    """The server's own way to the database, if this host can take it too."""
    if remote is None:
        raise KaonError("the server runs without OVN, so no packets flow.")
    if remote.startswith("unix:") and not os.access(remote.removeprefix("unix:"), os.W_OK):
        raise KaonError(
            "the server offers it on its own machine only. Give `kaon serve` --ovn-listen,"
            " or set [kaon] ovn_remote here."
        )
    return remote
