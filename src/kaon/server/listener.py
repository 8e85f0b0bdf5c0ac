"""The address that the API listens on."""

import errno
import os
import resource
import socket
import sys
import threading
import time
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from ipaddress import ip_address
from pathlib import Path
from urllib.parse import urlsplit

from kaon.errors import KaonError
from kaon.server.tls import Tls


@dataclass(frozen=True)
class Listener:
    address: str
    port: int
    tls: Tls | None = None

    @property
    def origin(self) -> str:
        """The URL by which a client on this machine reaches it."""
        host = self._nearest_address
        if self.tls:
            loopback = ip_address(host).is_loopback
            elsewhere = not ip_address(self.address).is_loopback
            host = self.tls.name_for(host, loopback=loopback, elsewhere=elsewhere)
        scheme = "https" if self.tls else "http"
        return f"{scheme}://{f'[{host}]' if ':' in host else host}:{self.port}"

    @property
    def authority(self) -> Path | None:
        """What a client must trust, if the system's authorities do not do."""
        return self.tls.authority if self.tls else None

    @property
    def _nearest_address(self) -> str:
        return {"0.0.0.0": "127.0.0.1", "::": "::1"}.get(self.address, self.address)

    def wait_until_open(self, seconds: float) -> bool:
        deadline = time.monotonic() + seconds
        while time.monotonic() < deadline:
            try:
                socket.create_connection((self._nearest_address, self.port), 1).close()
                return True
            except OSError:
                time.sleep(0.005)
        return False

    def drop_clients_that_stop_reading(self, seconds: int) -> None:
        """Call in a worker that is about to listen.

        Granian has no timeout for writing, but Linux has, and connections inherit it from the
        listening socket. That is not handed out, so it is looked for among the process's own.
        """

        def once_listening() -> None:
            for _ in range(1000):
                is_listening = False
                for each in _own_sockets(self.port):
                    with suppress(OSError):  # a client has just left
                        each.setsockopt(socket.SOL_TCP, socket.TCP_USER_TIMEOUT, seconds * 1000)
                        is_listening |= bool(
                            each.getsockopt(socket.SOL_SOCKET, socket.SO_ACCEPTCONN)
                        )
                if is_listening:
                    return
                time.sleep(0.02)

        if sys.platform == "linux":
            threading.Thread(target=once_listening, daemon=True).start()


def _own_sockets(port: int) -> Iterator[socket.socket]:
    """Each is only borrowed. To close even a copy of SQLite's descriptor would drop its locks."""
    for name in os.listdir("/proc/self/fd"):  # noqa: PTH208
        with suppress(OSError):  # it is no socket, or is closed by now
            borrowed = socket.socket(fileno=int(name))
            try:
                is_ip = borrowed.family in (socket.AF_INET, socket.AF_INET6)
                if is_ip and borrowed.getsockname()[1] == port:
                    yield borrowed
            finally:
                borrowed.detach()


def allow_descriptors(count: int) -> None:
    """The usual soft limit is 1,024, and each client takes one."""
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (max(soft, min(count, hard)), hard))


def parse(text: str) -> tuple[str, int]:
    try:
        parts = urlsplit(f"//{text}")
        if parts.hostname and parts.port is not None and parts.netloc == text:
            return parts.hostname, parts.port
    except ValueError:
        pass
    raise KaonError(f"--listen {text!r} is not HOST:PORT, such as 127.0.0.1:9696 or [::1]:9696.")


def claim(host: str, port: int, tls: Tls | None = None) -> Listener:
    """Check that the port is free, or choose one for port 0.

    Each of Granian's workers has a socket of its own ("Sockets and backlog" in its manual), so on
    their own they would share a port with another Kaon.
    """
    patience = time.monotonic() + 1  # for the workers of a server that was just killed
    while True:
        try:
            family, *_, address = socket.getaddrinfo(host, port, type=socket.SOCK_STREAM)[0]
            with socket.socket(family) as probe:
                probe.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
                probe.bind(address)
                bound, port = probe.getsockname()[:2]
                return Listener(bound, port, tls)
        except UnicodeError:
            raise KaonError(f"Cannot listen on {host}:{port}: that is not a host name.") from None
        except OSError as error:
            if error.errno != errno.EADDRINUSE or time.monotonic() > patience:
                raise KaonError(
                    f"Cannot listen on {host}:{port}: {error.strerror}."
                    " Choose another address with --listen."
                ) from None
            time.sleep(0.05)
