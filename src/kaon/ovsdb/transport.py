"""Opens a stream to an address in OVN's notation: unix:PATH, tcp:HOST:PORT or ssl:HOST:PORT."""

import re
import socket
import ssl
from dataclasses import dataclass

from kaon.errors import KaonError

CONNECT_SECONDS = 5

_ADDRESS = re.compile(
    r"unix:(?P<path>.+)|(?P<scheme>tcp|ssl):(\[(?P<ipv6>.+)\]|(?P<host>[^:]+)):(?P<port>\d{1,5})"
)


@dataclass(frozen=True)
class Tls:
    private_key: str
    certificate: str
    ca_cert: str

    def context(self) -> ssl.SSLContext:
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
        # As in OVN's own clients: its PKI certifies members of the cloud, not host names.
        context.check_hostname = False
        context.load_verify_locations(self.ca_cert)
        context.load_cert_chain(self.certificate, self.private_key)
        return context


def members(addresses: str) -> list[str]:
    """A cluster is a list with commas."""
    listed = [address.strip() for address in addresses.split(",")]
    for address in listed:
        match = _ADDRESS.fullmatch(address)
        if not match or int(match["port"] or 0) > 65535:
            raise KaonError(
                f"{address!r} is not an OVSDB address. Use unix:PATH, tcp:HOST:PORT or"
                " ssl:HOST:PORT."
            )
    return listed


def open_stream(address: str, tls: Tls | None) -> socket.socket:
    match = _ADDRESS.fullmatch(address)
    assert match is not None
    if match["path"]:
        stream = socket.socket(socket.AF_UNIX)
        stream.settimeout(CONNECT_SECONDS)
        try:
            stream.connect(match["path"])
        except OSError:
            stream.close()
            raise
        return stream
    peer = match["ipv6"] or match["host"], int(match["port"])
    stream = socket.create_connection(peer, CONNECT_SECONDS)
    stream.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    if match["scheme"] == "ssl":
        assert tls is not None
        return tls.context().wrap_socket(stream)
    return stream
