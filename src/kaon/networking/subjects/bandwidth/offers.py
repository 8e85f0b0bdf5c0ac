"""Reads what a host offers from its `resource_provider_*` options. No database."""

import math
from collections.abc import Iterator, Mapping
from typing import TypedDict

from msgspec import convert, field

from kaon import ini
from kaon.networking.model.agents import CHASSIS, Agent, Report
from kaon.rest import values
from kaon.settings import Settings
from kaon.store.tables import Value

BANDWIDTHS = "resource_provider_bandwidths"
DEFAULTS = "resource_provider_inventory_defaults"
HYPERVISORS = "resource_provider_hypervisors"
DEFAULT_HYPERVISOR = "resource_provider_default_hypervisor"
PACKETS_BY_DIRECTION = "resource_provider_packet_processing_with_direction"
PACKETS_IN_ALL = "resource_provider_packet_processing_without_direction"
PACKET_DEFAULTS = "resource_provider_packet_processing_inventory_defaults"

OPTIONS = (
    *(BANDWIDTHS, DEFAULTS, HYPERVISORS, DEFAULT_HYPERVISOR),
    *(PACKETS_BY_DIRECTION, PACKETS_IN_ALL, PACKET_DEFAULTS),
)
_UNKNOWN = "Kaon knows no such option"
# As with Neutron, a number that Placement will not take keeps no agent from reporting.
_NUMBER = ini.integer(0, 2**63 - 1)

# By direction.
Rates = Mapping[str, int | None]


class Defaults(TypedDict, total=False):
    """All of an `Inventory` but its total."""

    allocation_ratio: float
    reserved: int
    min_unit: int
    max_unit: int
    step_size: int


class Offer(Value):
    """Bandwidths and hypervisors are by bridge or NIC, and packet rates by hypervisor."""

    default_hypervisor: str = field(name=DEFAULT_HYPERVISOR)
    hypervisors: Mapping[str, str] = field(default={}, name=HYPERVISORS)
    bandwidths: Mapping[str, Rates] = field(default={}, name=BANDWIDTHS)
    defaults: Defaults = field(default_factory=Defaults, name=DEFAULTS)
    packets_in_all: Mapping[str, Rates] = field(default={}, name=PACKETS_IN_ALL)
    packets_by_direction: Mapping[str, Rates] = field(default={}, name=PACKETS_BY_DIRECTION)
    packet_defaults: Defaults = field(default_factory=Defaults, name=PACKET_DEFAULTS)

    @property
    def packet_rates(self) -> Mapping[str, Rates]:
        return self.packets_in_all or self.packets_by_direction

    def hypervisor_of(self, device: str) -> str:
        return self.hypervisors.get(device, self.default_hypervisor)


def _amount(text: str) -> int | None:
    return _NUMBER(text) if text else None


def _ratio(text: str) -> float:
    if not (math.isfinite(ratio := float(text)) and 0 <= ratio <= 1_000_000):
        raise ValueError(f"{text} is not a positive ratio")
    return ratio


INVENTORY_KEYS = {
    "allocation_ratio": _ratio,
    **dict.fromkeys(("reserved", "min_unit", "max_unit", "step_size"), _NUMBER),
}
_INVENTORY = values.record({}, INVENTORY_KEYS)


def device_for(agent: Agent, physnet: str, settings: Settings) -> str:
    """Its name in the offer of a host's switch. It is empty if the host does not map it."""
    return agent.devices_on(physnet)[0] if physnet else settings.tunnels_device


def offer_of(agent: Agent | Report) -> Offer:
    """Raises ValueError, naming the option at fault."""
    return convert({DEFAULT_HYPERVISOR: agent.host} | parse_options(agent), Offer)


def parse_options(agent: Agent | Report) -> dict[str, object]:
    """Those that are set, as Neutron's agents show them. Raises as `offer_of` does."""
    (options, _), parsed = sift(agent), {}
    hypervisor = options.get(DEFAULT_HYPERVISOR, agent.host)
    for name, text in options.items():
        try:
            parsed[name] = _option(name, text, hypervisor)
        except ValueError as error:
            raise ValueError(f"{name}={text}: {error}.") from None
    if parsed.get(PACKETS_IN_ALL) and parsed.get(PACKETS_BY_DIRECTION):
        raise ValueError(f"Give {PACKETS_IN_ALL} or {PACKETS_BY_DIRECTION}, not both.")
    return parsed


def sift(agent: Agent | Report) -> tuple[Mapping[str, str], list[str]]:
    """The options that count, and a sentence on each thing that Neutron too would pass over."""
    if agent.binary != CHASSIS.binary:
        return agent.resource_options, []
    options = {name: text for name, text in agent.resource_options.items() if name in OPTIONS}
    passed_over = [f"{name}: {_UNKNOWN}." for name in agent.resource_options if name not in options]
    if DEFAULTS in options:
        entries = [entry for entry in options[DEFAULTS].split(";") if entry.strip()]
        by_key = {entry.partition(":")[0].strip(): entry for entry in entries}
        options[DEFAULTS] = ";".join(by_key[key] for key in by_key if key in INVENTORY_KEYS)
        passed_over += [f"{DEFAULTS} has no key {k}." for k in by_key if k not in INVENTORY_KEYS]
    return options, passed_over


def _option(name: str, text: str, host: str) -> object:
    if name in (DEFAULTS, PACKET_DEFAULTS):
        return _INVENTORY(dict(_entries(text, "KEY:VALUE", 2, 2)))
    if name == DEFAULT_HYPERVISOR:
        return values.word(150)(text)
    if name == HYPERVISORS:
        return {key: values.word(150)(value) for key, value in _entries(text, "BRIDGE:NAME", 2, 2)}
    if name == PACKETS_IN_ALL:
        return {
            key or host: {"any": _amount(rate)} for key, rate in _entries(text, "HOST:RATE", 1, 2)
        }
    if name not in (BANDWIDTHS, PACKETS_BY_DIRECTION):
        raise ValueError(_UNKNOWN)
    return {
        key or host: {"egress": _amount(egress), "ingress": _amount(ingress)}
        for key, egress, ingress in _entries(text, "NAME:EGRESS:INGRESS", 1, 3)
    }


def _entries(text: str, form: str, least: int, most: int) -> Iterator[list[str]]:
    """Entries are separated by semicolons, since commas separate the options themselves."""
    seen = set()
    for entry in filter(str.strip, text.split(";")):
        parts = [part.strip() for part in entry.split(":")]
        if not least <= len(parts) <= most:
            raise ValueError(f"{entry.strip()!r} is not {form}")
        if parts[0] in seen:
            raise ValueError(f"{parts[0]!r} is given twice")
        seen.add(parts[0])
        yield parts + [""] * (most - len(parts))
