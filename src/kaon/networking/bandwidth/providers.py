"""Turns what a host offers into resource providers, with Neutron's names, UUIDs and traits.

    compute1                                      Nova's, or a placeholder until Nova comes
    └── compute1:OVN Controller agent             packet rate
        └── compute1:OVN Controller agent:br-ex   bandwidth

An agent's `providers` column records which of them serves what, and `all` that it has made.
"""

import json
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from uuid import uuid5

from sqlalchemy import Text, cast, select

from kaon.errors import ApiError, BadRequest, Unavailable
from kaon.networking.agents import kinds
from kaon.networking.agents.tables import agents
from kaon.networking.bandwidth import offers, requests
from kaon.networking.bandwidth.ledgers import Registry
from kaon.networking.bandwidth.requests import BANDWIDTH, PACKET_RATE
from kaon.placement import ledger
from kaon.settings import Settings
from kaon.store.transaction import Row, Transaction

_MAPPINGS = select(cast(agents.c.physnets, Text)).distinct()


@dataclass
class _Node:
    """A provider that should exist, under the agent's provider or, if it is that, the root."""

    kind: kinds.Kind
    hypervisor: str
    device: str | None = None
    physnets: Sequence[str] = ()
    inventories: Mapping[str, ledger.Inventory] = field(default_factory=dict)

    @cached_property
    def id(self) -> str:
        return str(
            uuid5(self.kind.namespace, ":".join(filter(None, (self.hypervisor, self.device))))
        )

    @cached_property
    def agents_id(self) -> str:
        return _Node(self.kind, self.hypervisor).id

    @property
    def name(self) -> str:
        return ":".join(filter(None, (self.hypervisor, self.kind.agent_type, self.device)))


def match(
    registry: Registry, agent: Row, physnets: Mapping[str, set[str]], settings: Settings
) -> Row:
    """Make the agent's providers match its offer. Gives the columns that say how that went."""
    try:
        nodes = list(_nodes(agent))
    except ValueError as error:  # what was accepted last stays in force
        return {"resources_synced": False, "resources_problems": [str(error)]}
    offered = [node.id for node in nodes]
    lingering = [key for key in made_by(agent) if key not in offered]
    try:
        problems = _ensure_all(registry, nodes, settings)
        stuck = retire(registry, lingering)
        lingering = [provider.id for provider in stuck]
        problems += [f"{each.name} is no longer offered, but still in use." for each in stuck]
    except Unavailable as error:
        problems = [f"{error} {error.__cause__ or ''}".strip()]
    made = offered + lingering
    return {
        "providers": _roles(nodes) | {"all": made} if made else {},
        "resources_synced": not problems if made else None,
        "resources_problems": problems + _collisions(nodes, physnets),
    }


def retire(registry: Registry, parents_first: list[str]) -> list[ledger.Provider]:
    """Returns those that must stay, in the same order."""
    stuck = [_retire(registry, provider_id) for provider_id in reversed(parents_first)]
    return [provider for provider in reversed(stuck) if provider]


def made_by(agent: Row) -> list[str]:
    """The IDs of its providers, parents first."""
    return list(agent["providers"].get("all", ()))


def devices_on(agent: Row, physnet: str) -> list[str]:
    return list(agent["bridges"].get(physnet, "").split(","))


def _nodes(agent: Row) -> Iterator[_Node]:
    """Parents before their children."""
    offer = offers.parse(agent["resource_options"], agent["host"])
    kind, usual = kinds.of(agent), offer.get(offers.DEFAULT_HYPERVISOR, agent["host"])
    mappings = {physnet: devices_on(agent, physnet) for physnet in agent["bridges"]}
    if kind is not kinds.SRIOV:
        mappings[requests.TUNNELS] = [offers.TUNNELS_DEVICE]
    hypervisors = defaultdict(lambda: usual, offer.get(offers.HYPERVISORS, {}))
    bandwidths = offer.get(offers.BANDWIDTHS, {})
    packet_rates = offer.get(offers.PACKETS_IN_ALL) or offer.get(offers.PACKETS_BY_DIRECTION, {})
    for name in sorted({*packet_rates, *(hypervisors[device] for device in bandwidths)}):
        defaults = offer.get(offers.PACKET_DEFAULTS, {})
        yield _Node(
            kind, name, inventories=_inventories(PACKET_RATE, packet_rates.get(name, {}), defaults)
        )
    for device, rates in bandwidths.items():
        if not (physnets := [name for name, devices in mappings.items() if device in devices]):
            what = "device" if kind is kinds.SRIOV else "bridge"
            raise ValueError(f"{offers.BANDWIDTHS} names {device}, but no {what} mapping does.")
        inventories = _inventories(BANDWIDTH, rates, offer.get(offers.DEFAULTS, {}))
        yield _Node(kind, hypervisors[device], device, physnets, inventories)


def _inventories(kind: str, rates: Row, defaults: Row) -> dict[str, ledger.Inventory]:
    reserved = defaults.get("reserved", 0)
    if short := [total for total in rates.values() if total and total < reserved]:
        raise ValueError(f"The inventory defaults reserve {reserved}, out of only {short[0]}.")
    return {
        requests.CLASSES[kind][direction]: ledger.Inventory(total, **defaults)
        for direction, total in rates.items()
        if total
    }


def _roles(nodes: list[_Node]) -> Row:
    """Also of those that Placement lacks: a port there must fail to bind, not go uncounted."""
    devices = [node for node in nodes if node.device]
    return {
        BANDWIDTH: {physnet: node.id for node in devices for physnet in node.physnets},
        PACKET_RATE: {n.hypervisor: n.id for n in nodes if n.inventories and not n.device},
        "devices": {node.device: node.id for node in devices},
    }


def _ensure_all(registry: Registry, nodes: list[_Node], settings: Settings) -> list[str]:
    problems: dict[str, str] = {}
    for node in nodes:
        try:
            if node.agents_id not in problems:
                _ensure(registry, node, settings)
        except Unavailable:
            raise
        except ApiError as error:
            problems[node.id] = f"{node.name}: {error}"
    return list(problems.values())


def _ensure(registry: Registry, node: _Node, settings: Settings) -> None:
    if len(node.name) > 200:
        raise BadRequest("the name is longer than Placement's 200 characters")
    parent_id = node.agents_id if node.device else registry.ensure_root(node.hypervisor).id
    vnic_types = set(node.kind.vnic_types).difference(node.kind.prohibited(settings))
    traits = [*map(requests.vnic_trait, vnic_types), *map(requests.physnet_trait, node.physnets)]
    registry.ensure_provider(node.id, node.name, parent_id, traits, node.inventories)


def _retire(registry: Registry, provider_id: str) -> ledger.Provider | None:
    """Delete a provider, and a placeholder left bare. Returns the provider if it must stay."""
    if (provider := registry.stock(provider_id)) is None:
        return None
    if not registry.delete_if_unused(provider_id):
        # Without traits it fits no port, so nothing new lands on it.
        registry.ensure_provider(
            provider.id, provider.name, provider.parent_id, (), provider.inventories
        )
        return provider
    root = registry.provider(provider.root_id)
    if root and root.placeholder:
        registry.delete_if_unused(root.id)
    return None


def physnets_by_trait(tx: Transaction) -> dict[str, set[str]]:
    by_trait = defaultdict(set)
    for listed in tx.scalars(_MAPPINGS):
        for physnet in json.loads(listed):
            by_trait[requests.physnet_trait(physnet)].add(physnet)
    return by_trait


def _collisions(nodes: list[_Node], physnets: Mapping[str, set[str]]) -> list[str]:
    traits = sorted({requests.physnet_trait(name) for node in nodes for name in node.physnets})
    return [
        f"The physnets {' and '.join(sorted(physnets[trait]))} share the trait {trait}, so Nova"
        " cannot tell them apart. Rename one."
        for trait in traits
        if len(physnets.get(trait, ())) > 1
    ]
