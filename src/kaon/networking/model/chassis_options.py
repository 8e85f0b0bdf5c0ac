"""Reads a chassis's `ovn-cms-options` and `ovn-bridge-mappings`, for the server and the shaper."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field

GATEWAY = "enable-chassis-as-gw"
EXTPORT_HOST = "enable-chassis-as-extport-host"
ZONES = "availability-zones"
CARD_SERIAL = "card-serial-number"
# The key of an agent's `configurations` that has the options which are not Kaon's.
OTHER_OPTIONS = "other-cms-options"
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
    # Other programs' options, as they were written.
    others: str = ""

    @property
    def text(self) -> str:
        """What `cms_options` would read as this."""
        valued = {ZONES: ":".join(self.zones), CARD_SERIAL: self.card_serial_number, **self.offer}
        items = [GATEWAY] * self.is_gateway + [EXTPORT_HOST] * self.is_extport_host
        items += [self.others] if self.others else []  # not after an offer, which might take them
        return ",".join(items + [f"{name}={value}" for name, value in valued.items() if value])


def cms_options(text: str) -> CmsOptions:
    """Of two options with one name, the first counts."""
    options: dict[str, list[str]] = {}
    name = ""
    entries: list[str] = []
    others = []
    for item in filter(None, map(str.strip, text.split(","))):
        form = _NAMED_ENTRIES if name.endswith("hypervisors") else _NUMERIC_ENTRIES
        if _OFFER.match(name) and form.fullmatch(item):
            entries.append(item)
            continue
        key, value, *_ = *map(str.strip, item.split("=")), ""
        name, entries = offered[0] if (offered := _OFFER.search(key)) else key, [value]
        options.setdefault(name, entries)
        if not offered and name not in (GATEWAY, EXTPORT_HOST, ZONES, CARD_SERIAL):
            others.append(item)
    said = {name: ";".join(filter(None, entries)) for name, entries in options.items()}
    return CmsOptions(
        is_gateway=said.get(GATEWAY, "no").lower() not in _NO,
        is_extport_host=said.get(EXTPORT_HOST, "no").lower() not in _NO,
        zones=tuple(dict.fromkeys(filter(None, map(str.strip, said.get(ZONES, "").split(":"))))),
        card_serial_number=said.get(CARD_SERIAL, ""),
        offer={name: value for name, value in said.items() if value and _OFFER.match(name)},
        others=",".join(others),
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
