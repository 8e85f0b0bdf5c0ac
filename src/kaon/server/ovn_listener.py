"""`--ovn-listen`: the managed southbound database's door for hosts.

It speaks TLS, and holds each client to OVN's role `ovn-controller`. ovsdb-server takes a role only
from a row in a database, so that row is written before the daemon starts.
"""

import json
import socket
from contextlib import suppress
from dataclasses import dataclass
from ipaddress import ip_address
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

from kaon.errors import KaonError
from kaon.host import programs
from kaon.state import write_private

DATABASE = "OVN_Southbound"
# A host that is computing its flows does not answer within the default of 5 s.
PROBE_MS = 60_000
# No TLS before 1.2 has these. `--ssl-protocols` would shut 1.3 out too: Open vSwitch has no name
# for it before 3.5, though it speaks it.
CIPHERS = "ECDHE+AESGCM:ECDHE+CHACHA20"


def parse(text: str) -> tuple[str, int]:
    with suppress(ValueError):
        parts = urlsplit(f"//{text}")
        if parts.port and parts.netloc == text and "@" not in text:
            return str(ip_address(parts.hostname or "")), parts.port
    raise KaonError(f"--ovn-listen {text!r} is not IP:PORT, such as 0.0.0.0:6642 or [::]:6642.")


@dataclass(frozen=True)
class OvnListener:
    address: str
    port: int
    authority: Path

    def __str__(self) -> str:
        return f"{self._bracketed}:{self.port}"

    def require_free(self) -> None:
        """ovsdb-server would only log the failure, and go on."""
        family = socket.AF_INET6 if ":" in self.address else socket.AF_INET
        try:
            with socket.socket(family) as probe:
                probe.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
                probe.bind((self.address, self.port))
        except OSError as error:
            raise KaonError(
                f"Cannot listen on {self}: {error.strerror}. Choose another with --ovn-listen."
            ) from None

    def certify(self, directory: Path) -> str:
        """Make the database's files. Returns what tells this listener from any other."""
        from kaon.server.authority import Authority  # few servers need its large library

        authority = Authority(self.authority)
        write_private(directory / "ca.pem", authority.certificate)
        write_private(directory / "sb.pem", authority.for_database())
        return f"{self}\n{authority.certificate}"

    def prepare(self, database: Path) -> list[str]:
        """ovsdb-server's options. No server may have the database open."""
        target = f"pssl:{self.port}:{self._bracketed}"
        row = {"target": target, "role": "ovn-controller", "inactivity_probe": PROBE_MS}
        connection = {"op": "insert", "table": "Connection", "row": row, "uuid-name": "door"}
        root = {"table": "SB_Global", "row": {"connections": ["named-uuid", "door"]}}
        if not _transact(database, connection, {"op": "update", "where": [], **root})[1]["count"]:
            _transact(database, connection, {"op": "insert", **root})
        own = database.with_name("sb.pem")
        return [
            f"--remote=db:{DATABASE},SB_Global,connections",
            f"--private-key={own}",
            f"--certificate={own}",
            f"--ca-cert={database.with_name('ca.pem')}",
            f"--ssl-ciphers={CIPHERS}",
        ]

    @property
    def _bracketed(self) -> str:
        return f"[{self.address}]" if ":" in self.address else self.address


def _transact(database: Path, *operations: Any) -> list[Any]:
    request = json.dumps([DATABASE, *operations])
    results: list[Any] = json.loads(programs.run("ovsdb-tool", "transact", database, request))
    if errors := [result for result in results if result and "error" in result]:
        raise KaonError(f"{database} refuses the listener: {errors[0]}")
    return results
