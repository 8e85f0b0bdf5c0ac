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
from uuid import uuid5

from sqlalchemy import Text, cast, select

from kaon.errors import ApiError, BadRequest
from kaon.networking.agents import hosts, kinds
from kaon.networking.agents.tables import agents
from kaon.networking.bandwidth import offers, requests
from kaon.networking.bandwidth.requests import BANDWIDTH, PACKET_RATE, Group
from kaon.placement import ledger
from kaon.settings import Settings
from kaon.store.database import Database
from kaon.store.transaction import Row, Transaction

# Agents in one transaction. It bounds how long a request may wait behind it.
BATCH = 5

# A restart is among these, so that restarting an agent forces a sync.
_OFFER = ("host", "bridges", "resource_options", "started_at")
_OPTIONS = {
    BANDWIDTH: {offers.BANDWIDTHS},
    PACKET_RATE: {offers.PACKETS_IN_ALL, offers.PACKETS_BY_DIRECTION},
}
_DUE = select(agents.c.id).where(agents.c.sync_due).limit(BATCH)
_MAPPINGS = select(cast(agents.c.physnets, Text)).distinct()


@dataclass
class _Node:
    """A provider that should exist, under the agent's provider or, if it is that, the root."""

    kind: kinds.Kind
    hypervisor: str
    device: str | None = None
    physnets: Sequence[str] = ()
    inventories: Mapping[str, ledger.Inventory] = field(default_factory=dict)

    @property
    def id(self) -> str:
        return str(
            uuid5(self.kind.namespace, ":".join(filter(None, (self.hypervisor, self.device))))
        )

    @property
    def name(self) -> str:
        return ":".join(filter(None, (self.hypervisor, self.kind.agent_type, self.device)))


def accounts_for(agent: Row, group: Group) -> bool:
    """Also before its first sync, or what was bound meanwhile would go uncounted."""
    is_coming = agent["sync_due"] and agent["resource_options"].keys() & _OPTIONS[group.kind]
    return bool(agent["providers"].get(group.kind) or is_coming)


def providers_for(agent: Row, group: Group) -> list[str]:
    """Several only where several NICs serve the physnet, and the port's is not known."""
    by_physnet: dict[str, str] = agent["providers"].get(group.kind, {})
    if group.kind != BANDWIDTH:
        return list(by_physnet.values())[:1]
    if kinds.of(agent) is not kinds.SRIOV:
        return [by_physnet[group.physnet]] if group.physnet in by_physnet else []
    by_device, own = agent["providers"].get("devices", {}), agent["slots"].get(group.slot)
    fitting = (name for name in _devices(agent, group.physnet) if own in (None, name))
    return [by_device[name] for name in fitting if name in by_device]


def provider_for(agent: Row, group: Group) -> str | None:
    return next(iter(providers_for(agent, group)), None)


def belongs_to(tx: Transaction, provider: ledger.Provider, host: str, agent: Row | None) -> bool:
    """Whether a port that `agent` accounts for may draw on it. Another agent's NIC will not do."""
    if agent and provider.id in _made(agent):
        return True
    if any(provider.id in _made(other) for other in hosts.named(tx, [host])[host].agents.values()):
        return False
    root = ledger.provider(tx, provider.root_id)
    return root is not None and root.name == host


def is_due(before: Row | None, agent: Row) -> bool:
    """Whether a report calls for `sync`. A plain heartbeat does only while something is wrong."""
    is_same = before is not None and all(before[key] == agent[key] for key in _OFFER)
    has_offer = agent["resource_options"] or agent["providers"]
    return bool(agent["resources_problems"] or (has_offer and not is_same))


def sync_some(database: Database, settings: Settings) -> bool:
    """A few of the agents that are due. Says whether there were any."""

    def work(tx: Transaction) -> None:
        tx.lock_rows(agents, due)
        sync(
            tx, [agent for agent in tx.find_among(agents, "id", due) if agent["sync_due"]], settings
        )

    if due := database.read(lambda tx: tx.scalars(_DUE)):
        database.write(work, durable=False)  # if it is lost, they are due still
    return bool(due)


def sync(tx: Transaction, reported: list[Row], settings: Settings) -> None:
    """Make each agent's providers match its offer, and record how that went."""
    physnets = _physnets_by_trait(tx) if reported else {}
    for agent in _as_counted(tx, reported):
        try:
            nodes = list(_nodes(agent))
        except ValueError as error:  # what was accepted last stays in force
            outcome: Row = {"resources_synced": False, "resources_problems": [str(error)]}
        else:
            outcome = _apply(tx, agent, nodes, settings)
            outcome["resources_problems"] += _collisions(nodes, physnets)
        tx.update(agents, outcome | {"sync_due": False}, id=agent["id"])


def _as_counted(tx: Transaction, reported: list[Row]) -> list[Row]:
    """An Open vSwitch agent brings its host's chassis along, whose offer yields to the agent's."""
    known, counted = hosts.named(tx, {agent["host"] for agent in reported}), {}
    for agent in reported:
        host = known[agent["host"]]
        beside = host.agents.get(kinds.CHASSIS) if kinds.of(agent) is kinds.OVS else None
        for each in filter(None, (beside, agent)):
            yields = kinds.of(each) is kinds.CHASSIS and host.offers_by_agent
            counted[each["id"]] = each | {"resource_options": {}} if yields else each
    return list(counted.values())


def withdraw(tx: Transaction, agent: Row) -> None:
    """For an agent that is being deleted. A reinstalled host's new agent has the same providers."""
    others = [other for other in tx.find(agents, host=agent["host"]) if other["id"] != agent["id"]]
    for other in others:  # a chassis's offer may count again
        tx.update(agents, {"sync_due": bool(other["resource_options"])}, id=other["id"])
    kept = {provider_id for other in others for provider_id in _made(other)}
    _retire_all(tx, [provider_id for provider_id in _made(agent) if provider_id not in kept])


def _made(agent: Row) -> list[str]:
    """The IDs of its providers, parents first."""
    return list(agent["providers"].get("all", ()))


def _devices(agent: Row, physnet: str) -> list[str]:
    return list(agent["bridges"].get(physnet, "").split(","))


def _nodes(agent: Row) -> Iterator[_Node]:
    """Parents before their children."""
    offer = offers.parse(agent["resource_options"], agent["host"])
    kind, usual = kinds.of(agent), offer.get(offers.DEFAULT_HYPERVISOR, agent["host"])
    mappings = {physnet: _devices(agent, physnet) for physnet in agent["bridges"]}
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


def _apply(tx: Transaction, agent: Row, nodes: list[_Node], settings: Settings) -> Row:
    providers: Row = {BANDWIDTH: {}, PACKET_RATE: {}, "all": [node.id for node in nodes]}
    providers["devices"] = {node.device: node.id for node in nodes if node.device}
    problems = []
    for node in nodes:
        try:
            _ensure(tx, node, settings)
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


def _ensure(tx: Transaction, node: _Node, settings: Settings) -> None:
    if len(node.name) > 200:
        raise BadRequest("the name is longer than Placement's 200 characters")
    if node.device is None:
        parent_id = ledger.ensure_root(tx, node.hypervisor).id
    else:
        parent_id = _Node(node.kind, node.hypervisor).id
    vnic_types = set(node.kind.vnic_types).difference(node.kind.prohibited(settings))
    traits = [*map(requests.vnic_trait, vnic_types), *map(requests.physnet_trait, node.physnets)]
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
