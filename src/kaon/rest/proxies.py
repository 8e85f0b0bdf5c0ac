"""Tells where a request came from, also from behind a balancer."""

from collections.abc import Sequence
from contextlib import suppress
from ipaddress import IPv4Address, IPv6Address, IPv6Network, ip_address, ip_network

import falcon


class Proxies:
    """The networks whose X-Forwarded-For is believed."""

    def __init__(self, networks: Sequence[str] = ()) -> None:
        self._networks = list(map(ip_network, networks))

    def source(self, raw: falcon.Request) -> str:
        address = _address(raw.remote_addr)
        hops = (raw.get_header("X-Forwarded-For") or "").split(",")
        with suppress(ValueError):  # then the proxy itself is the source
            while hops and any(address in network for network in self._networks):
                address = _address(hops.pop())
        # One IPv6 machine has a whole /64 to choose from.
        return str(address if address.version == 4 else IPv6Network((int(address), 64), False))


def _address(text: str) -> IPv4Address | IPv6Address:
    address = ip_address(text.strip())
    return getattr(address, "ipv4_mapped", None) or address
