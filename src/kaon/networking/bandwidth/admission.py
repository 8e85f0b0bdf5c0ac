"""The claims that a port would hold on a host: by the host's offer, or by Nova's allocation."""

from collections import Counter
from collections.abc import Sequence

from kaon.networking.bandwidth import capacity
from kaon.networking.bandwidth.accounts import Unmet, consumer_of, in_words, new_claim, total
from kaon.networking.bandwidth.requests import Group
from kaon.networking.ports.tables import ports
from kaon.placement import ledger
from kaon.rest.context import Context
from kaon.store.transaction import Row


def offered(port: Row, groups: list[Group], agent: Row | None, held: Row) -> Row:
    """Claims on the host's own providers. What it does not account for at all is best effort."""
    claims = {}
    for group in groups:
        if group.kind in held:
            claims[group.kind] = new_claim(port, group, held[group.kind]["provider"])
        elif agent and capacity.accounts_for(agent, group):
            if not (provider_id := capacity.provider_for(agent, group)):
                raise Unmet(
                    f"Host {agent['host']} reports no bandwidth for {group.physnet or 'tunnels'},"
                    f" so {in_words(group.resources.items())} is missing. Add it to the host's"
                    " resource_provider_bandwidths."
                )
            claims[group.kind] = new_claim(port, group, provider_id)
    return claims


def verified(
    ctx: Context, port: Row, groups: list[Group], agent: Row | None, unsaved: Sequence[Row]
) -> Row:
    allocation, host, consumer_id = (
        port["binding:profile"]["allocation"],
        port["binding:host_id"],
        consumer_of(port),
    )
    consumer = ledger.consumers(ctx.tx, [consumer_id], hold=True).get(consumer_id)
    stored = ctx.tx.find(ports, device_id=port["device_id"]) if consumer_id != port["id"] else []
    needed = total(
        c for p in [*stored, *unsaved] if p["id"] != port["id"] for c in p["claims"].values()
    )
    claims = {}
    for group in groups:
        named = allocation.get(group.id) if isinstance(allocation, dict) else None
        if not (provider := isinstance(named, str) and ledger.provider(ctx.tx, named)):
            raise Unmet(
                f"binding:profile.allocation must map request group {group.id} to an existing"
                " resource provider. Take the group from the port's resource_request."
            )
        if not capacity.belongs_to(ctx.tx, provider, host, agent):
            raise Unmet(f"Resource provider {provider.name} does not belong to host {host}.")
        if lacking := set(group.traits) - provider.traits:
            raise Unmet(f"Resource provider {provider.name} lacks the trait {min(lacking)}.")
        held = consumer.allocations.get(provider.id, {}) if consumer else {}
        short = Counter(group.resources) + needed[consumer_id, provider.id] - Counter(held)
        if missing := [(name, short[name]) for name in group.resources if short[name]]:
            raise Unmet(
                f"The allocation of consumer {consumer_id} on {provider.name} is"
                f" {in_words(missing)} short of what its ports are guaranteed."
            )
        claims[group.kind] = new_claim(port, group, provider.id)
    return claims
