"""How to recognise a port's frames on an uplink, in the terms of the kernel's u32 classifier."""

from typing import NamedTuple

GENEVE_UDP_PORT = 6081


class Word(NamedTuple):
    """32 bits of a frame. The offset counts from the end of the Ethernet header and its tag."""

    offset: int
    value: int
    mask: int = 0xFFFF_FFFF


Match = tuple[Word, ...]


def on_physnet(mac: str, vlan: int | None) -> Match:
    """A MAC is unique only within its network, so the VLAN is part of the match."""
    address = int(mac.replace(":", ""), 16)
    high, low = address >> 16, (address & 0xFFFF) << 16
    if vlan is None:
        return Word(-8, high), Word(-4, low, 0xFFFF_0000)
    return Word(-12, high), Word(-8, low | 0x8100), Word(-4, vlan << 16, 0x0FFF_0000)


def in_tunnel(network_key: int, port_key: int) -> Match:
    """OVN names the network and the sending port in the Geneve header, beyond a guest's reach."""
    return (
        Word(0, 0x45 << 24, 0xFF00_0000),  # IPv4 without options
        Word(8, 17 << 16, 0x00FF_0000),  # UDP
        Word(20, GENEVE_UDP_PORT, 0x0000_FFFF),
        Word(32, network_key << 8, 0xFFFF_FF00),
        Word(40, port_key << 16, 0x7FFF_0000),
    )
