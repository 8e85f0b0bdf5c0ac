"""The address that the API listens on."""

import errno
import socket
import time
from dataclasses import dataclass
from ipaddress import ip_address
from urllib.parse import urlsplit

from kaon.errors import KaonError


@dataclass(frozen=True)
class Listener:
    address: str
    port: int

    @property
    def origin(self) -> str:
        """The URL by which a client on this machine reaches it."""
        address = ip_address(self.address)
        if address.version == 6:
            return f"http://[{'::1' if address.is_unspecified else address}]:{self.port}"
        return f"http://{'127.0.0.1' if address.is_unspecified else address}:{self.port}"

    def wait_until_open(self, seconds: float) -> bool:
        deadline = time.monotonic() + seconds
        while time.monotonic() < deadline:
            try:
                socket.create_connection((urlsplit(self.origin).hostname, self.port), 1).close()
                return True
            except OSError:
                time.sleep(0.005)
        return False


def parse(text: str) -> tuple[str, int]:
    try:
        parts = urlsplit(f"//{text}")
        if parts.hostname and parts.port is not None and parts.netloc == text:
            return parts.hostname, parts.port
    except ValueError:
        pass
    raise KaonError(f"--listen {text!r} is not HOST:PORT, such as 127.0.0.1:9696 or [::1]:9696.")


def claim(host: str, port: int) -> Listener:
    """Check that the port is free, or choose one for port 0.

    The workers bind with SO_REUSEPORT, so on their own they would share a port with another Kaon.
    """
    patience = time.monotonic() + 1  # for the workers of a server that was just killed
    while True:
        try:
            family, *_, address = socket.getaddrinfo(host, port, type=socket.SOCK_STREAM)[0]
            with socket.socket(family) as probe:
                probe.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
                probe.bind(address)
                return Listener(*probe.getsockname()[:2])
        except UnicodeError:
            raise KaonError(f"Cannot listen on {host}:{port}: that is not a host name.") from None
        except OSError as error:
            if error.errno != errno.EADDRINUSE or time.monotonic() > patience:
                raise KaonError(
                    f"Cannot listen on {host}:{port}: {error.strerror}."
                    " Choose another address with --listen."
                ) from None
            time.sleep(0.05)
