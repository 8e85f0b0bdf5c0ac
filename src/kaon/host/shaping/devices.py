"""The kernel's network devices: how they are stacked, and when that or a root qdisc changes."""

import errno
import json
import socket
import struct
from collections import defaultdict
from dataclasses import dataclass
from pathlib import Path

from kaon.host import programs

# From the kernel's rtnetlink.h and pkt_sched.h. The groups are of links, tc, and IPv4 and IPv6
# addresses; the messages of a link or an address, and of a qdisc.
_GROUPS = 0x1 | 0x8 | 0x10 | 0x100
_OF_DEVICE, _OF_QDISC = (16, 17, 20, 21), (36, 37)
_TYPE_AND_PARENT, _ROOT = struct.Struct("4xH22xI"), 0xFFFF_FFFF


@dataclass(frozen=True)
class Device:
    # None for a NIC.
    kind: str | None = None
    is_ethernet: bool = True
    # What a VLAN device or a macvlan lies on, or the members of a bond or a bridge.
    lower: tuple[str, ...] = ()
    vlan: int | None = None
    addresses: tuple[str, ...] = ()
    # In bit/s. Only a NIC's is real.
    speed: int | None = None


def read() -> dict[str, Device]:
    listed = json.loads(programs.run("ip", "-json", "-details", "address", "show"))
    members = defaultdict(list)
    for link in listed:
        members[link.get("master")].append(link["ifname"])
    found = {}
    for link in listed:
        name, info = link["ifname"], link.get("linkinfo", {})
        kind = info.get("info_kind")
        lies_on_another = kind in ("vlan", "macvlan", "ipvlan") and link.get("link")
        found[name] = Device(
            kind,
            link["link_type"] == "ether",
            (link["link"],) if lies_on_another else tuple(members[name]),
            info["info_data"]["id"] if kind == "vlan" else None,
            tuple(address["local"] for address in link["addr_info"]),
            None if kind else _speed(name),
        )
    return found


def _speed(name: str) -> int | None:
    """A NIC without a carrier refuses to say, and a virtual machine's says -1."""
    try:
        return max(int(Path("/sys/class/net", name, "speed").read_text()), 0) * 1_000_000 or None
    except OSError:
        return None


class Watch:
    """Is ready to read when the kernel has news. It hears the namespace that it was made in."""

    def __init__(self) -> None:
        self._socket = socket.socket(socket.AF_NETLINK, socket.SOCK_RAW, socket.NETLINK_ROUTE)
        self._socket.bind((0, _GROUPS))
        self._socket.setblocking(False)

    def fileno(self) -> int:
        return self._socket.fileno()

    def close(self) -> None:
        self._socket.close()

    def has_news(self) -> bool:
        """What happens below a root qdisc is none, since that is mostly the shaper's own doing."""
        news = False
        while True:
            try:
                message = self._socket.recv(_TYPE_AND_PARENT.size)
            except BlockingIOError:
                return news
            except OSError as error:
                if error.errno != errno.ENOBUFS:
                    raise
                news = True  # some were lost
            else:
                kind, parent = _TYPE_AND_PARENT.unpack(message.ljust(_TYPE_AND_PARENT.size))
                news = news or kind in _OF_DEVICE or (kind in _OF_QDISC and parent == _ROOT)
