"""Turns what a host offers into resource providers, with Neutron's names, UUIDs and traits.

They form this tree:

    compute1                                      Nova's, or a placeholder until Nova comes
    └── compute1:OVN Controller agent             packet rate
        └── compute1:OVN Controller agent:br-ex   bandwidth
"""

import json
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from uuid import uuid5

from sqlalchemy import Text, cast, select

from kaon.errors import ApiError, BadRequest, Unavailable
from kaon.networking.model.agents import AGENTS, SRIOV, Agent, Providers
from kaon.networking.model.ledger import Registry
from kaon.networking.subjects.bandwidth import offers, requests
from kaon.networking.subjects.bandwidth.requests import BANDWIDTH, PACKET_RATE
from kaon.placement.ledger import Inventory, Provider
from kaon.settings import Settings
from kaon.store.tables import Value, replace
from kaon.store.transaction import Transaction

_MAPPINGS = select(cast(AGENTS.c.physnets, Text)).distinct()
_MOST = 2**31 - 1


class WantedProvider(Value):
    id: str
    name: str
    # None for the agent's own provider, which goes under the hypervisor's.
    parent_id: str | None
    hypervisor: str
    device: str
    physnets: Sequence[str]
    traits: set[str]
    inventories: Mapping[str, Inventory]


def match(
    registry: Registry, agent: Agent, physnets: Mapping[str, set[str]], settings: Settings
) -> Agent:
    """Make the agent's providers match its offer. Gives the agent with how that went."""
    try:
        nodes, passed_over = list(wanted_by(agent, settings)), _passed_over(agent, settings)
        if passed_over and not nodes:
            raise ValueError(" ".join(passed_over))
    except ValueError as error:  # what was accepted last stays in force
        return replace(agent, resources_synced=False, resources_problems=(str(error),))
    offered = [node.id for node in nodes]
    lingering = [key for key in agent.providers.all if key not in offered]
    try:
        problems = _ensure_all(registry, nodes)
        stuck = retire(registry, lingering)
        lingering = [provider.id for provider in stuck]
        problems += [f"{each.name} is no longer offered, but still in use." for each in stuck]
    except Unavailable as error:
        problems = [f"{error} {error.__cause__ or ''}".strip()]
    problems += passed_over
    return replace(
        agent,
        providers=replace(_roles(nodes), all=(*offered, *lingering)),
        resources_synced=not problems if offered or lingering else None,
        resources_problems=(*problems, *_collisions(nodes, physnets)),
    )


def retire(registry: Registry, parents_first: list[str]) -> list[Provider]:
    """Returns those that must stay, in the same order."""
    stuck = [_retire(registry, provider_id) for provider_id in reversed(parents_first)]
    return [provider for provider in reversed(stuck) if provider]


def made_on(tx: Transaction, host: str, except_by: str | None = None) -> set[str]:
    others = (agent for agent in AGENTS.find(tx, host=host) if agent.id != except_by)
    return {provider_id for agent in others for provider_id in agent.providers.all}


def wanted_by(agent: Agent, settings: Settings) -> Iterator[WantedProvider]:
    """Parents before their children. Raises ValueError for an offer that cannot be used."""
    offer, kind = offers.offer_of(agent), agent.kind
    vnic_types = set(kind.vnic_types).difference(kind.prohibited(settings))

    def wanted(
        hypervisor: str, device: str, physnets: list[str], inventories: Mapping[str, Inventory]
    ) -> WantedProvider:
        return WantedProvider(
            id=str(uuid5(kind.namespace, _joined(hypervisor, device))),
            name=_joined(hypervisor, kind.agent_type, device),
            parent_id=str(uuid5(kind.namespace, hypervisor)) if device else None,
            hypervisor=hypervisor,
            device=device,
            physnets=physnets,
            traits={*map(requests.vnic_trait, vnic_types), *map(requests.physnet_trait, physnets)},
            inventories=inventories,
        )

    mapped = {
        device: physnets
        for device in offer.bandwidths
        if (physnets := _physnets_of(agent, device, settings))
    }
    for name in sorted({*offer.packet_rates, *map(offer.hypervisor_of, mapped)}):
        rates = offer.packet_rates.get(name, {})
        yield wanted(name, "", [], _inventories(PACKET_RATE, rates, offer.packet_defaults))
    for device, physnets in mapped.items():
        inventories = _inventories(BANDWIDTH, offer.bandwidths[device], offer.defaults)
        yield wanted(offer.hypervisor_of(device), device, physnets, inventories)


def _physnets_of(agent: Agent, device: str, settings: Settings) -> list[str]:
    physnets = [physnet for physnet in agent.bridges if device in agent.devices_on(physnet)]
    is_for_tunnels = agent.kind is not SRIOV and device == settings.tunnels_device
    return [*physnets, requests.TUNNELS] if is_for_tunnels else physnets


def _passed_over(agent: Agent, settings: Settings) -> list[str]:
    """The rest of the offer counts without these parts."""
    what = "device" if agent.kind is SRIOV else "bridge"
    return offers.sift(agent)[1] + [
        f"{offers.BANDWIDTHS} names {device}, but no {what} mapping does."
        for device in offers.offer_of(agent).bandwidths
        if not _physnets_of(agent, device, settings)
    ]


def _joined(*names: str) -> str:
    return ":".join(filter(None, names))


def _inventories(kind: str, rates: offers.Rates, defaults: offers.Defaults) -> dict[str, Inventory]:
    classes = requests.CLASSES[kind]
    inventories = {classes[key]: Inventory(rate, **defaults) for key, rate in rates.items() if rate}
    for each in inventories.values():
        for name in "total", "min_unit", "max_unit", "step_size":
            if not 1 <= (number := getattr(each, name)) <= _MOST:
                raise ValueError(
                    f"For Placement, a {name} of {number} is not between 1 and {_MOST}."
                )
        if each.total < each.reserved:
            raise ValueError(
                f"The inventory defaults reserve {each.reserved}, out of only {each.total}."
            )
    return inventories


def _roles(nodes: list[WantedProvider]) -> Providers:
    """Also of those that Placement lacks: a port there must fail to bind, not go uncounted."""
    return Providers(
        by_physnet={physnet: node.id for node in nodes for physnet in node.physnets},
        by_device={node.device: node.id for node in nodes if node.device},
        by_hypervisor={n.hypervisor: n.id for n in nodes if n.inventories and not n.device},
    )


def _ensure_all(registry: Registry, nodes: list[WantedProvider]) -> list[str]:
    problems: dict[str, str] = {}
    for node in nodes:
        if node.parent_id in problems:
            continue
        try:
            if len(node.name) > 200:
                raise BadRequest("the name is longer than Placement's 200 characters")
            parent_id = node.parent_id or registry.ensure_root(node.hypervisor).id
            registry.ensure_provider(node.id, node.name, parent_id, node.traits, node.inventories)
        except Unavailable:
            raise
        except ApiError as error:
            problems[node.id] = f"{node.name}: {error}"
    return list(problems.values())


def _retire(registry: Registry, provider_id: str) -> Provider | None:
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


def _collisions(nodes: list[WantedProvider], physnets: Mapping[str, set[str]]) -> list[str]:
    traits = sorted({requests.physnet_trait(name) for node in nodes for name in node.physnets})
    return [
        f"The physnets {' and '.join(sorted(physnets[trait]))} share the trait {trait}, so Nova"
        " cannot tell them apart. Rename one."
        for trait in traits
        if len(physnets.get(trait, ())) > 1
    ]
