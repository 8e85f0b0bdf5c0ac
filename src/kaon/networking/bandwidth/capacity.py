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
from uuid import UUID, uuid5

from sqlalchemy import Text, cast, select

from kaon.errors import ApiError, BadRequest
from kaon.networking.agents.tables import agents
from kaon.networking.bandwidth import offers, requests
from kaon.networking.bandwidth.requests import BANDWIDTH, PACKET_RATE, Group
from kaon.placement import ledger
from kaon.store.transaction import Row, Transaction

NAMESPACE = UUID("5533233b-800c-11eb-b1f4-000056b2f5b8")
AGENT_NAME = "OVN Controller agent"

# Neutron's list, so that a Nova that is moved over finds the providers unchanged.
_VNIC_TYPES = "normal direct direct-physical macvtap vdpa remote-managed baremetal virtio-forwarder"
_VNIC_TRAITS = [requests.vnic_trait(vnic_type) for vnic_type in _VNIC_TYPES.split()]
_OFFER = ("host", "bridges", "resource_options")
_MAPPINGS = select(cast(agents.c.physnets, Text)).distinct()


@dataclass
class _Node:
    """A provider that should exist, under the agent's provider or, if it is that, the root."""

    hypervisor: str
    device: str | None = None
    physnets: Sequence[str] = ()
    inventories: Mapping[str, ledger.Inventory] = field(default_factory=dict)

    @property
    def id(self) -> str:
        return str(uuid5(NAMESPACE, ":".join(filter(None, (self.hypervisor, self.device)))))

    @property
    def name(self) -> str:
        return ":".join(filter(None, (self.hypervisor, AGENT_NAME, self.device)))


def accounts_for(agent: Row, group: Group) -> bool:
    return bool(agent["providers"].get(group.kind))


def provider_for(agent: Row, group: Group) -> str | None:
    by_physnet: dict[str, str] = agent["providers"].get(group.kind, {})
    return (
        by_physnet.get(group.physnet)
        if group.kind == BANDWIDTH
        else next(iter(by_physnet.values()), None)
    )


def belongs_to(tx: Transaction, provider: ledger.Provider, host: str, agent: Row | None) -> bool:
    if agent and provider.id in _made(agent):
        return True
    root = ledger.provider(tx, provider.root_id)
    return root is not None and root.name == host


def is_due(before: Row | None, agent: Row) -> bool:
    """Whether a report calls for `sync`. A plain heartbeat does only while something is wrong."""
    is_same = before is not None and all(before[key] == agent[key] for key in _OFFER)
    has_offer = agent["resource_options"] or agent["providers"]
    return bool(agent["resources_problems"] or (has_offer and not is_same))


def sync(tx: Transaction, reported: list[Row]) -> None:
    """Make each agent's providers match its offer, and record how that went."""
    physnets = _physnets_by_trait(tx) if reported else {}
    for agent in reported:
        try:
            nodes = list(_nodes(agent))
        except ValueError as error:  # what was accepted last stays in force
            outcome: Row = {"resources_synced": False, "resources_problems": [str(error)]}
        else:
            outcome = _apply(tx, agent, nodes)
            outcome["resources_problems"] += _collisions(nodes, physnets)
        tx.update(agents, outcome, id=agent["id"])


def withdraw(tx: Transaction, agent: Row) -> None:
    """For an agent that is being deleted. A reinstalled host's new agent has the same providers."""
    others = [other for other in tx.find(agents, host=agent["host"]) if other["id"] != agent["id"]]
    kept = {provider_id for other in others for provider_id in _made(other)}
    _retire_all(tx, [provider_id for provider_id in _made(agent) if provider_id not in kept])


def _made(agent: Row) -> list[str]:
    """The IDs of its providers, parents first."""
    return list(agent["providers"].get("all", ()))


def _nodes(agent: Row) -> Iterator[_Node]:
    """Parents before their children."""
    offer = offers.parse(agent["resource_options"], agent["host"])
    mappings = {**agent["bridges"], requests.TUNNELS: offers.TUNNELS_DEVICE}
    hypervisors = defaultdict(lambda: agent["host"], offer.get(offers.HYPERVISORS, {}))
    bandwidths = offer.get(offers.BANDWIDTHS, {})
    packet_rates = offer.get(offers.PACKETS_IN_ALL) or offer.get(offers.PACKETS_BY_DIRECTION, {})
    for name in sorted({*packet_rates, *(hypervisors[device] for device in bandwidths)}):
        defaults = offer.get(offers.PACKET_DEFAULTS, {})
        yield _Node(
            name, inventories=_inventories(PACKET_RATE, packet_rates.get(name, {}), defaults)
        )
    for device, rates in bandwidths.items():
        if not (physnets := [name for name, bridge in mappings.items() if bridge == device]):
            raise ValueError(f"{offers.BANDWIDTHS} names {device}, but no bridge mapping does.")
        inventories = _inventories(BANDWIDTH, rates, offer.get(offers.DEFAULTS, {}))
        yield _Node(hypervisors[device], device, physnets, inventories)


def _inventories(kind: str, rates: Row, defaults: Row) -> dict[str, ledger.Inventory]:
    reserved = defaults.get("reserved", 0)
    if short := [total for total in rates.values() if total and total < reserved]:
        raise ValueError(f"The inventory defaults reserve {reserved}, out of only {short[0]}.")
    return {
        requests.CLASSES[kind][direction]: ledger.Inventory(total, **defaults)
        for direction, total in rates.items()
        if total
    }


def _apply(tx: Transaction, agent: Row, nodes: list[_Node]) -> Row:
    providers: Row = {BANDWIDTH: {}, PACKET_RATE: {}, "all": [node.id for node in nodes]}
    problems = []
    for node in nodes:
        try:
            _ensure(tx, node)
        except ApiError as error:
            problems.append(f"{node.name}: {error}")
        if node.device:
            providers[BANDWIDTH] |= dict.fromkeys(node.physnets, node.id)
        elif node.inventories:
            providers[PACKET_RATE][node.hypervisor] = node.id
    for stuck in _retire_all(tx, [key for key in _made(agent) if key not in providers["all"]]):
        providers["all"].append(stuck.id)
        problems.append(f"{stuck.name} is no longer offered, but still in use.")
    synced = not problems if providers["all"] else None
    return {
        "providers": providers if providers["all"] else {},
        "resources_synced": synced,
        "resources_problems": problems,
    }


def _ensure(tx: Transaction, node: _Node) -> None:
    if len(node.name) > 200:
        raise BadRequest("the name is longer than Placement's 200 characters")
    if node.device is None:
        parent_id, traits = ledger.ensure_root(tx, node.hypervisor).id, _VNIC_TRAITS
    else:
        parent_id = _Node(node.hypervisor).id
        traits = [*_VNIC_TRAITS, *map(requests.physnet_trait, node.physnets)]
    ledger.ensure_provider(tx, node.id, node.name, parent_id, traits, node.inventories)


def _retire_all(tx: Transaction, parents_first: list[str]) -> list[ledger.Provider]:
    """Returns those that must stay, in the same order."""
    stuck = [_retire(tx, provider_id) for provider_id in reversed(parents_first)]
    return [provider for provider in reversed(stuck) if provider]


def _retire(tx: Transaction, provider_id: str) -> ledger.Provider | None:
    """Delete a provider, and a placeholder left bare. Returns the provider if it must stay."""
    if (provider := ledger.provider(tx, provider_id)) is None:
        return None
    if not ledger.delete_if_unused(tx, provider_id):
        # Without traits it fits no port, so nothing new lands on it.
        ledger.ensure_provider(
            tx, provider.id, provider.name, provider.parent_id, (), provider.inventories
        )
        return provider
    root = ledger.provider(tx, provider.root_id)
    if root and root.placeholder:
        ledger.delete_if_unused(tx, root.id)
    return None


def _physnets_by_trait(tx: Transaction) -> dict[str, set[str]]:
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
        if len(physnets[trait]) > 1
    ]
