"""Parsers for what only the agents' options hold. Each raises ValueError with the cause."""

import re
from urllib.parse import urlsplit

from kaon import ini
from kaon.errors import KaonError
from kaon.ovsdb.transport import members
from kaon.rest import values

PCI_ADDRESS = re.compile(r"[0-9a-f]{4,8}:[0-9a-f]{2}:[0-9a-f]{2}\.[0-7]")
_KBPS = ini.integer(0, 2**63 - 1)  # the server tells of one that is too much for Placement


def name(text: str) -> str:
    """Of a host, a bridge or a card."""
    if not (re.fullmatch(r"[^\s,:;/]{1,255}", text) and text.isprintable()):
        raise ValueError(f"{text!r} is not a name: one word, without any of , : ; /")
    return text


def truth(text: str) -> str:
    return str(ini.switch(text)).lower()


def local_ip(text: str) -> str | None:
    """None for a `$my_ip` that no file sets, which Neutron too leaves to the machine's routes."""
    return None if text in ("$my_ip", "${my_ip}") else values.address(text)


def polling_seconds(text: str) -> int:
    return max(ini.integer()(text), 1)


def url(text: str) -> str:
    """The server's, without the API's version."""
    parts = urlsplit(text)
    is_plain = re.fullmatch(r"[!-~]+", text) and not re.search(r"[@?#]", text)
    if not (is_plain and parts.scheme in ("http", "https") and parts.hostname and parts.port != 0):
        raise ValueError("it is not a URL such as https://controller:9696")
    return text.rstrip("/").removesuffix("/v2.0")


def ovsdb_address(text: str) -> str:
    try:
        return ",".join(members(text))
    except KaonError as error:
        raise ValueError(str(error).removesuffix(".")) from None


def entries(text: str) -> dict[str, str]:
    """`KEY:REST,...` by key, without the spaces around any colon."""
    found: dict[str, str] = {}
    for item in ini.items(text):
        key, *rest = map(str.strip, item.split(":"))
        if key in found:
            raise ValueError(f"{key!r} is given twice")
        found[key] = ":".join(rest)
    return found


def bandwidths(text: str) -> dict[str, str]:
    offered = entries(text)
    for device, rates in offered.items():
        if rates.count(":") > 1:
            raise ValueError(f"'{name(device)}:{rates}' is not NAME:EGRESS:INGRESS")
        offered[device] = ":".join(rate and str(_KBPS(rate)) for rate in rates.split(":"))
    return {name(device): rates for device, rates in offered.items()}


def device_mappings(text: str) -> dict[str, list[str]]:
    """A physnet may have several cards, and a card several physnets."""
    mappings: dict[str, dict[str, None]] = {}
    for item in ini.items(text):
        physnet, _, device = map(str.strip, item.partition(":"))
        if not (physnet and device) or ":" in device:
            raise ValueError(f"{item!r} is not PHYSNET:DEVICE")
        mappings.setdefault(physnet, {})[name(device)] = None
    return {physnet: list(devices) for physnet, devices in mappings.items()}


def bridge_mappings(text: str) -> dict[str, list[str]]:
    mappings, seen = device_mappings(text), set()
    for physnet, [bridge, *others] in mappings.items():
        if others:
            raise ValueError(f"{physnet} has more than one bridge")
        if bridge in seen:
            raise ValueError(f"{bridge} is mapped twice")
        seen.add(bridge)
    return mappings


def excluded_functions(text: str) -> dict[str, list[str]]:
    """`CARD:ADDRESS;ADDRESS,...`."""
    return {
        card: [slot.strip() for slot in slots.lower().split(";") if slot.strip()]
        for card, slots in entries(text).items()
    }
