"""Reads what a host offers from its `resource_provider_*` options. No database."""

import math
from collections.abc import Iterator, Mapping
from typing import TypedDict

from msgspec import convert, field

from kaon.networking.model.agents import Agent, Report
from kaon.rest import values
from kaon.store.tables import Value

TUNNELS_DEVICE = "rp_tunnelled"

BANDWIDTHS = "resource_provider_bandwidths"
DEFAULTS = "resource_provider_inventory_defaults"
HYPERVISORS = "resource_provider_hypervisors"
DEFAULT_HYPERVISOR = "resource_provider_default_hypervisor"
PACKETS_BY_DIRECTION = "resource_provider_packet_processing_with_direction"
PACKETS_IN_ALL = "resource_provider_packet_processing_without_direction"
PACKET_DEFAULTS = "resource_provider_packet_processing_inventory_defaults"

_AMOUNT = values.optional(values.integer(0))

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


def _ratio(text: str) -> float:
    if not (math.isfinite(ratio := float(text)) and 0 < ratio <= 1_000_000):
        raise ValueError(f"{text} is not a positive ratio")
    return ratio


_INVENTORY = values.record(
    {},
    {
        "allocation_ratio": _ratio,
        "reserved": values.integer(0),
        **dict.fromkeys(("min_unit", "max_unit", "step_size"), values.integer(1)),
    },
)


def device_for(agent: Agent, physnet: str) -> str:
    """Its name in the offer of a host's switch. It is empty if the host does not map it."""
    return agent.devices_on(physnet)[0] if physnet else TUNNELS_DEVICE


def offer_of(agent: Agent | Report) -> Offer:
    """Raises ValueError, naming the option at fault."""
    return convert({DEFAULT_HYPERVISOR: agent.host} | parse_options(agent), Offer)


def parse_options(agent: Agent | Report) -> dict[str, object]:
    """Those that are set, as Neutron's agents show them. Raises as `offer_of` does."""
    options, parsed = agent.resource_options, {}
    hypervisor = options.get(DEFAULT_HYPERVISOR, agent.host)
    for name, text in options.items():
        try:
            parsed[name] = _option(name, text, hypervisor)
        except ValueError as error:
            raise ValueError(f"{name}={text}: {error}.") from None
    if parsed.get(PACKETS_IN_ALL) and parsed.get(PACKETS_BY_DIRECTION):
        raise ValueError(f"Give {PACKETS_IN_ALL} or {PACKETS_BY_DIRECTION}, not both.")
    return parsed


def _option(name: str, text: str, host: str) -> object:
    if name in (DEFAULTS, PACKET_DEFAULTS):
        return _INVENTORY(dict(_entries(text, "KEY:VALUE", 2, 2)))
    if name == DEFAULT_HYPERVISOR:
        return values.word(150)(text)
    if name == HYPERVISORS:
        return {key: values.word(150)(value) for key, value in _entries(text, "BRIDGE:NAME", 2, 2)}
    if name == PACKETS_IN_ALL:
        return {
            key or host: {"any": _AMOUNT(rate)} for key, rate in _entries(text, "HOST:RATE", 2, 2)
        }
    if name not in (BANDWIDTHS, PACKETS_BY_DIRECTION):
        raise ValueError("Kaon knows no such option")
    return {
        key or host: {"egress": _AMOUNT(egress), "ingress": _AMOUNT(ingress)}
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
