"""How to recognise a port's frames on an uplink, as words for the kernel to compare."""

from typing import NamedTuple

GENEVE_UDP_PORT = 6081
# In place of an offset: the kernel's notes of a VLAN tag that it keeps beside the frame, for the
# NIC to put in. These are SKF_AD_VLAN_TAG and SKF_AD_VLAN_TAG_PRESENT of its filter.h.
TAG, HAS_TAG = -0x1000 + 44, -0x1000 + 48


class Word(NamedTuple):
    """32 bits of a frame. The offset counts from the end of the Ethernet header and its tag."""

    offset: int
    value: int
    mask: int = 0xFFFF_FFFF


Match = tuple[Word, ...]

# To 01:80:c2:00:00:02, which no bridge forwards for a guest.
LACP: Match = Word(-16, 0x0180, 0x0000_FFFF), Word(-12, 0xC200_0002), Word(-4, 0x8809, 0x0000_FFFF)


def on_physnet(mac: str, vlan: int | None) -> Match:
    """A MAC is unique only within its network, so the VLAN is part of the match."""
    address = int(mac.replace(":", ""), 16)
    high, low = address >> 16, (address & 0xFFFF) << 16
    if vlan is None:
        return Word(-8, high), Word(-4, low, 0xFFFF_0000)
    return Word(-12, high), Word(-8, low | 0x8100), Word(-4, vlan << 16, 0x0FFF_0000)


def tagged_by_kernel(mac: str, vlan: int | None) -> Match:
    """The same, where the tag is not in the frame yet."""
    tag = [Word(HAS_TAG, 1), Word(TAG, vlan, 0x0FFF)] if vlan else [Word(HAS_TAG, 0)]
    return *on_physnet(mac, None), *tag


def in_tunnel(network_key: int, port_key: int, ip_version: int = 4) -> Match:
    """OVN names the network and the sending port in the Geneve header, beyond a guest's reach."""
    if ip_version == 4:  # UDP, in IP without options
        udp, ip = 20, (Word(0, 0x45 << 24, 0xFF00_0000), Word(8, 17 << 16, 0x00FF_0000))
    else:
        udp, ip = 40, (Word(0, 6 << 28, 0xF000_0000), Word(4, 17 << 8, 0x0000_FF00))
    return (
        *ip,
        Word(udp, GENEVE_UDP_PORT, 0x0000_FFFF),
        Word(udp + 12, network_key << 8, 0xFFFF_FF00),
        Word(udp + 20, port_key << 16, 0x7FFF_0000),
    )
