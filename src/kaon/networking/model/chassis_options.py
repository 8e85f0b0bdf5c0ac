"""Reads a chassis's `ovn-cms-options` and `ovn-bridge-mappings`, for the server and the shaper."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field

GATEWAY = "enable-chassis-as-gw"
EXTPORT_HOST = "enable-chassis-as-extport-host"
ZONES = "availability-zones"
CARD_SERIAL = "card-serial-number"
# A setting beside those two: for each physnet, the MAC that stands in for routers' on this host.
ROUTER_MACS = "ovn-chassis-mac-mappings"

# Neutron finds these three anywhere in an option, as after a stray quote or semicolon.
_OFFER = re.compile(
    r"resource_provider_(bandwidths|inventory_defaults|hypervisors)|^resource_provider_.*"
)
# After a comma, as in the files of Neutron's agents. Other programs' words are no such entries.
_NAMED_ENTRIES = re.compile(r"[^=]*:[^=]*")
_NUMERIC_ENTRIES = re.compile(r"[^:=]*:[\s\d.:]*(;[^=]*)?")
_NO = ("false", "no", "off", "0")


@dataclass(frozen=True)
class CmsOptions:
    is_gateway: bool = False
    is_extport_host: bool = False
    zones: tuple[str, ...] = ()
    card_serial_number: str = ""
    # The `resource_provider_*` options, with semicolons between the entries of each.
    offer: Mapping[str, str] = field(default_factory=dict)


def cms_options(text: str) -> CmsOptions:
    """Of two options with one name, the first counts."""
    options: dict[str, list[str]] = {}
    name = ""
    entries: list[str] = []
    for item in filter(None, map(str.strip, text.split(","))):
        form = _NAMED_ENTRIES if name.endswith("hypervisors") else _NUMERIC_ENTRIES
        if _OFFER.match(name) and form.fullmatch(item):
            entries.append(item)
            continue
        key, value, *_ = *map(str.strip, item.split("=")), ""
        name, entries = offered[0] if (offered := _OFFER.search(key)) else key, [value]
        options.setdefault(name, entries)
    said = {name: ";".join(filter(None, entries)) for name, entries in options.items()}
    return CmsOptions(
        is_gateway=said.get(GATEWAY, "no").lower() not in _NO,
        is_extport_host=said.get(EXTPORT_HOST, "no").lower() not in _NO,
        zones=tuple(dict.fromkeys(filter(None, map(str.strip, said.get(ZONES, "").split(":"))))),
        card_serial_number=said.get(CARD_SERIAL, ""),
        offer={name: value for name, value in said.items() if value and _OFFER.match(name)},
    )


def bridge_mappings(text: str) -> dict[str, str]:
    """Each physnet's bridge, as the operator meant it."""
    pairs = (map(str.strip, item.partition(":")) for item in text.split(","))
    return {physnet: bridge for physnet, _, bridge in pairs if physnet and bridge}


def missed_by_ovn(text: str) -> list[str]:
    """The physnets that ovn-controller does not connect: it keeps spaces, and stops at a gap."""
    connected = set()
    for physnet, _, bridge in (item.partition(":") for item in text.split(",")):
        if not (physnet and bridge):
            break
        connected.add((physnet, bridge))
    return [pair[0] for pair in bridge_mappings(text).items() if pair not in connected]
