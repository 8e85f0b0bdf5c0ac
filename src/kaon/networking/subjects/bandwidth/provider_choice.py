"""Which providers a port claims on: those that Kaon finds in its host's offer, or Nova's choice.

`agent` is always the one whose offer the port's guarantees come out of.
"""

from collections import Counter
from collections.abc import Mapping, Sequence

from kaon.networking.model.agents import SRIOV, Agent
from kaon.networking.model.context import Context
from kaon.networking.model.ports import PORTS, Claim, Port
from kaon.networking.subjects.bandwidth import offers, providers
from kaon.networking.subjects.bandwidth.allocations import (
    Unmet,
    claimed_by,
    consumer_of,
    held_by,
    total,
)
from kaon.networking.subjects.bandwidth.requests import BANDWIDTH, RequestGroup, in_words
from kaon.placement.ledger import Provider

# By the kind of guarantee.
Claims = Mapping[str, Claim]
# What each of some ports would take, by provider.
Demand = Mapping[str, Sequence[Counter[str]]]


def by_offer(
    ctx: Context, port: Port, groups: list[RequestGroup], agent: Agent | None, kept: Claims
) -> Claims:
    """Claims on the providers in `kept`, else on the host's own. It does not check for room.

    A kind of guarantee that the host does not account for at all is best effort, and has no claim.
    """
    claims = {}
    for group in groups:
        if group.kind in kept:
            claims[group.kind] = _claim(port, group, kept[group.kind].provider)
        elif agent and accounts_for(agent, group):
            if not (provider_id := roomiest(ctx, agent, group, {})):
                raise _not_offered(agent, group)
            claims[group.kind] = _claim(port, group, provider_id)
    return claims


def accounts_for(agent: Agent, group: RequestGroup) -> bool:
    """Also before its first sync, or what was bound meanwhile would go uncounted."""
    if group.kind == BANDWIDTH:
        made, options = agent.providers.by_physnet, {offers.BANDWIDTHS}
    else:
        made = agent.providers.by_hypervisor
        options = {offers.PACKETS_IN_ALL, offers.PACKETS_BY_DIRECTION}
    return bool(made or (agent.sync_due and agent.resource_options.keys() & options))


def roomiest(ctx: Context, agent: Agent, group: RequestGroup, planned: Demand) -> str | None:
    """Of the agent's providers that serve the group, once other ports have what is `planned`."""

    def room(provider_id: str) -> float:
        if (provider := ctx.placement.stock(provider_id)) is None:
            return float("-inf")
        asked = sum(planned.get(provider_id, ()), Counter(group.resources))
        return min(provider.free(name) - asked[name] for name in group.resources)

    serving = _serving(agent, group)
    return max(serving, key=room) if len(serving) > 1 else next(iter(serving), None)


def _serving(agent: Agent, group: RequestGroup) -> list[str]:
    """Several only where several NICs serve the physnet, and the port's is not known."""
    made = agent.providers
    if group.kind != BANDWIDTH:
        return list(made.by_hypervisor.values())[:1]
    if agent.kind is not SRIOV:
        return [made.by_physnet[group.physnet]] if group.physnet in made.by_physnet else []
    own = agent.slots.get(group.slot)
    fitting = (name for name in agent.devices_on(group.physnet) if own in (None, name))
    return [made.by_device[name] for name in fitting if name in made.by_device]


def _not_offered(agent: Agent, group: RequestGroup) -> Unmet:
    if agent.sync_due:
        return Unmet(f"The offer of host {agent.host} is not in Placement yet.")
    return Unmet(
        f"Host {agent.host} reports no bandwidth for {group.physnet or 'tunnels'}, so"
        f" {in_words(group.resources)} is missing. Add it to the host's {offers.BANDWIDTHS}."
    )


def by_allocation(
    ctx: Context,
    port: Port,
    groups: list[RequestGroup],
    agent: Agent | None,
    unsaved: Sequence[Port] = (),
) -> Claims:
    """The claims that the port's `allocation` names, which its consumer must hold already.

    A server must hold those of its other ports too. `unsaved` are ports not yet in the database.
    """
    named = [(group, _named_provider(ctx, port, group, agent)) for group in groups]
    claims = {group.kind: _claim(port, group, provider.id) for group, provider in named}
    consumer_id = consumer_of(port)
    held = held_by(ctx, [consumer_id])  # first, so that a server's ports bind one by one
    stored = PORTS.find(ctx.tx, device_id=port.device_id) if consumer_id != port.id else []
    others = [other for other in [*stored, *unsaved] if other.id != port.id]
    short = total(claims.values()) + claimed_by(others) - held
    for group, provider in named:
        keys = short.keys() & {(consumer_id, provider.id, name) for name in group.resources}
        if missing := {key[2]: short[key] for key in keys}:
            raise Unmet(
                f"The allocation of consumer {consumer_id} on {provider.name} is"
                f" {in_words(missing)} short of what its ports are guaranteed."
            )
    return claims


def _named_provider(ctx: Context, port: Port, group: RequestGroup, agent: Agent | None) -> Provider:
    allocation, host = port.binding_profile["allocation"], port.binding_host_id
    named = allocation.get(group.id) if isinstance(allocation, dict) else None
    if not (provider := isinstance(named, str) and ctx.placement.provider(named)):
        raise Unmet(
            f"binding:profile.allocation must map request group {group.id} to an existing"
            " resource provider. Take the group from the port's resource_request."
        )
    if not _belongs_to(ctx, provider, host, agent):
        raise Unmet(f"Resource provider {provider.name} does not belong to host {host}.")
    if lacking := set(group.traits) - provider.traits:
        raise Unmet(f"Resource provider {provider.name} lacks the trait {min(lacking)}.")
    return provider


def _belongs_to(ctx: Context, provider: Provider, host: str, agent: Agent | None) -> bool:
    """Another agent's NIC on the same host will not do."""
    if agent and provider.id in agent.providers.all:
        return True
    if provider.id in providers.made_on(ctx.tx, host):
        return False
    root = ctx.placement.provider(provider.root_id)
    return root is not None and root.name == host


def _claim(port: Port, group: RequestGroup, provider_id: str) -> Claim:
    return Claim(consumer=consumer_of(port), provider=provider_id, resources=group.resources)
