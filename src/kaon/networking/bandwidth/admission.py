"""The claims that a port would hold on a host: by the host's offer, or by Nova's allocation."""

from collections.abc import Sequence

from kaon.networking.bandwidth import capacity, ledgers
from kaon.networking.bandwidth.accounts import (
    Unmet,
    consumer_of,
    held_by,
    in_words,
    is_of_server,
    new_claim,
    total,
)
from kaon.networking.bandwidth.requests import Group
from kaon.networking.ports.tables import ports
from kaon.placement import ledger
from kaon.rest.context import Context
from kaon.store.transaction import Row


def offered(ctx: Context, port: Row, groups: list[Group], agent: Row | None, held: Row) -> Row:
    """Claims on the providers in `held`, else on the host's own. It does not check for room.

    A kind of guarantee that the host does not account for at all is best effort, and has no claim.
    """
    claims = {}
    for group in groups:
        if group.kind in held:
            claims[group.kind] = new_claim(port, group, held[group.kind]["provider"])
        elif agent and capacity.accounts_for(agent, group):
            if not (provider_id := capacity.provider_for(ctx, agent, group)):
                if agent["sync_due"]:
                    raise Unmet(f"The offer of host {agent['host']} is not in Placement yet.")
                raise Unmet(
                    f"Host {agent['host']} reports no bandwidth for {group.physnet or 'tunnels'},"
                    f" so {in_words(group.resources)} is missing. Add it to the host's"
                    " resource_provider_bandwidths."
                )
            claims[group.kind] = new_claim(port, group, provider_id)
    return claims


def verified(
    ctx: Context, port: Row, groups: list[Group], agent: Row | None, unsaved: Sequence[Row]
) -> Row:
    """The claims that the port's `allocation` names, which its consumer must hold already.

    A server must hold those of its other ports too. `unsaved` are ports not yet in the database.
    """
    providers = {group.kind: _named_provider(ctx, port, group, agent) for group in groups}
    claims = {group.kind: new_claim(port, group, providers[group.kind].id) for group in groups}
    consumer_id = consumer_of(port)
    held = held_by(ctx, [consumer_id])  # first, so that the server's ports bind one at a time
    stored = ctx.tx.find(ports, device_id=port["device_id"]) if is_of_server(port) else []
    others = [other["claims"] for other in [*stored, *unsaved] if other["id"] != port["id"]]
    short = total(claims, *others) - held
    for group in groups:
        provider = providers[group.kind]
        keys = short.keys() & {(consumer_id, provider.id, name) for name in group.resources}
        if missing := {key[2]: short[key] for key in keys}:
            raise Unmet(
                f"The allocation of consumer {consumer_id} on {provider.name} is"
                f" {in_words(missing)} short of what its ports are guaranteed."
            )
    return claims


def _named_provider(ctx: Context, port: Row, group: Group, agent: Row | None) -> ledger.Provider:
    allocation, host = port["binding:profile"]["allocation"], port["binding:host_id"]
    named = allocation.get(group.id) if isinstance(allocation, dict) else None
    if not (provider := isinstance(named, str) and ledgers.of(ctx).provider(named)):
        raise Unmet(
            f"binding:profile.allocation must map request group {group.id} to an existing"
            " resource provider. Take the group from the port's resource_request."
        )
    if not capacity.belongs_to(ctx, provider, host, agent):
        raise Unmet(f"Resource provider {provider.name} does not belong to host {host}.")
    if lacking := set(group.traits) - provider.traits:
        raise Unmet(f"Resource provider {provider.name} lacks the trait {min(lacking)}.")
    return provider
