"""Keeps Placement's allocations equal to the guarantees of bound ports, in the ports' transaction.

Two things happen to a guarantee. A port is *bound*: what does not fit fails that binding, and the
request succeeds. Or ports stay where they are and are *resized*: what does not fit is a 409.

On PostgreSQL, an edit of a rule must either see a port bound or be seen by it. The edit locks its
policy and then the policy's bound ports. So a port that is not among those yet shares the lock on
the policy, and one that is must not, or the two would deadlock.
"""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence

from sqlalchemy import and_, bindparam, or_, select

from kaon.errors import BadRequest, Conflict
from kaon.networking.model.agents import Agent
from kaon.networking.model.context import Context
from kaon.networking.model.hosts import hosts_named
from kaon.networking.model.networks import NETWORKS, Network
from kaon.networking.model.ports import DOWN, FAILED, PORTS, UNBOUND, Port
from kaon.networking.model.qos import QOS_POLICIES
from kaon.networking.subjects.bandwidth import allocations, migrating, provider_choice
from kaon.networking.subjects.bandwidth.allocations import Unmet, claimed_by, consumer_of, total
from kaon.networking.subjects.bandwidth.provider_choice import Claims
from kaon.networking.subjects.bandwidth.requests import RequestGroup, request_groups_of
from kaon.networking.subjects.ports import binding
from kaon.rest.policy import OPERATOR, Rule
from kaon.store.tables import replace

Networks = Mapping[str, Network]

# Each of them claims by itself, while other writers wait.
MAX_GUARANTEED = 1000

# Kaon cannot ask whose a server is, and only Nova frees what a server holds.
_MAY_HAND_OVER = Rule(
    "admin and service alone, while the port holds a guarantee",
    lambda caller, _: caller.via_service or OPERATOR.allows(caller),
).named("update_port:device_id")

_BOUND = (
    select(PORTS.sql)
    .where(*(PORTS.c.binding_vif_type != name for name in (UNBOUND, FAILED)))
    .order_by(PORTS.c.id)
    .with_for_update(of=PORTS.sql, key_share=True)
)
_INHERITING = PORTS.c.qos_policy_id.is_(None)
_BOUND_ON_NETWORK = _BOUND.where(_INHERITING, PORTS.c.network_id == bindparam("id"))
_BOUND_WITH_POLICY = _BOUND.join_from(PORTS.sql, NETWORKS.sql).where(
    or_(
        PORTS.c.qos_policy_id == bindparam("id"),
        and_(_INHERITING, NETWORKS.c.qos_policy_id == bindparam("id")),
    )
)


def on_create(ctx: Context, ports: list[Port], networks: Networks) -> list[Port]:
    bound = [p for p in ports if p.is_bound and p.effective_policy_id(networks[p.network_id])]
    if not bound:
        return ports
    hold_policies(ctx, bound, networks)
    asked = request_groups_of(ctx.tx, bound, networks)
    guaranteed = [port for port, groups in zip(bound, asked, strict=True) if groups]
    if len(guaranteed) > MAX_GUARANTEED:
        raise BadRequest(f"A request binds at most {MAX_GUARANTEED} ports that have guarantees.")
    if len(guaranteed) > 1:
        _hold_offers(ctx, guaranteed)
    done: dict[str, Port] = {}
    by_consumer: dict[str, list[Port]] = defaultdict(list)
    for port, groups in zip(bound, asked, strict=True):
        done[port.id] = _bind(ctx, port, groups, unsaved=by_consumer[consumer_of(port)])
        by_consumer[consumer_of(port)].append(done[port.id])
    return [done.get(port.id, port) for port in ports]


def on_update(
    ctx: Context, before: Port, after: Port, network: Network, *, profile_given: bool
) -> Port:
    """`after`, with the claims that it then has, or with a failed binding."""
    policy_id, networks = after.effective_policy_id(network), {network.id: network}
    if not (before.claims or policy_id):
        return after
    has_new_policy = before.effective_policy_id(network) != policy_id
    has_new_consumer = consumer_of(before) != consumer_of(after)
    if before.claims and has_new_consumer and after.server_id:
        _MAY_HAND_OVER.enforce(ctx.caller)
    if after.is_bound and (has_new_policy or not before.is_bound):
        hold_policies(ctx, [after], networks)
    if profile_given and _brings_allocation(before, after):
        return _bind(ctx, after, _groups_if_bound(ctx, after, network))
    if _place(before) != _place(after):
        # A server keeps its allocation when its port leaves. Any other ends with this binding.
        if before.claims and (has_new_consumer or not allocations.is_of_server(after)):
            profile = {k: v for k, v in after.binding_profile.items() if k != "allocation"}
            after = replace(after, binding_profile=profile)
        return _bind(ctx, after, _groups_if_bound(ctx, after, network))
    if after.is_bound and (has_new_policy or (has_new_consumer and before.claims)):
        return next((resized for _, resized in _resize(ctx, [after], networks)), after)
    if before.claims and not _allocation(after):  # the profile was replaced
        return _with_allocation(after, _allocation(before))
    return after


def on_delete(ctx: Context, port: Port) -> None:
    """When Nova deletes a server's port it frees the share itself, and twice would be too much."""
    if not (ctx.caller.via_service and allocations.is_of_server(port)):
        allocations.release(ctx, claimed_by([port]))


def obstacle(ctx: Context, trial: Port, network: Network) -> str | None:
    """Why the port could not be bound as `trial` is, with the allocation that Nova names there."""
    if _allocation(trial) and (groups := _groups_if_bound(ctx, trial, network)):
        try:
            provider_choice.by_allocation(ctx, trial, groups, _offering(ctx, trial))
        except Unmet as unmet:
            return str(unmet)
    return None


def follow_policy(ctx: Context, policy_id: str) -> None:
    """After the rules of a held policy changed."""
    affected = PORTS.all(ctx.tx, _BOUND_WITH_POLICY, id=policy_id)
    if affected and ctx.tx.has_concurrent_writers:
        # While that waited for a port, the port's network may have taken another policy.
        affected = PORTS.all(ctx.tx, _BOUND_WITH_POLICY, id=policy_id)
    _resize_and_save(ctx, affected, NETWORKS.by_id(ctx.tx, (p.network_id for p in affected)))


def follow_network(ctx: Context, network: Network) -> None:
    """As a held network takes another policy, which is held too."""
    affected = PORTS.all(ctx.tx, _BOUND_ON_NETWORK, id=network.id)
    _resize_and_save(ctx, affected, {network.id: network})


def follow_offer(ctx: Context, port: Port) -> None:
    """Claim for a held port that was bound as best effort, before its host made an offer."""
    _resize_and_save(ctx, [port], NETWORKS.by_id(ctx.tx, [port.network_id]))


def hold_policies(ctx: Context, ports: Iterable[Port], networks: Networks) -> None:
    """Keep the rules of ports that are about to be bound from changing."""
    policy_ids = (port.effective_policy_id(networks[port.network_id]) for port in ports)
    QOS_POLICIES.lock(ctx.tx, set(filter(None, policy_ids)), shared=True)


def _hold_offers(ctx: Context, ports: Sequence[Port]) -> None:
    """Port by port, two requests might lock the same providers in opposite orders."""
    hosts = hosts_named(ctx.tx, {port.binding_host_id for port in ports})
    agents = filter(None, (hosts[port.binding_host_id].offering(port) for port in ports))
    provider_ids = {provider_id for agent in agents for provider_id in agent.providers.all}
    ctx.placement.hold({consumer_of(port) for port in ports}, provider_ids)


def _place(port: Port) -> tuple[str, str, str | None]:
    return port.binding_host_id, port.binding_vif_type, port.segment_id


def _allocation(port: Port) -> object:
    return port.binding_profile.get("allocation")


def _with_allocation(port: Port, allocation: object) -> Port:
    return replace(port, binding_profile={**port.binding_profile, "allocation": allocation})


def _brings_allocation(before: Port, after: Port) -> bool:
    """Whether the profile names an allocation, and does not just repeat the port's."""
    if not _allocation(after):
        return False
    # Nova may well choose the provider that the port has claimed on for itself.
    joins_server = allocations.is_of_server(after) and consumer_of(before) != consumer_of(after)
    return joins_server or _allocation(after) != _allocation(before)


def _groups_if_bound(ctx: Context, port: Port, network: Network) -> list[RequestGroup]:
    return request_groups_of(ctx.tx, [port], {network.id: network})[0] if port.is_bound else []


def _offering(ctx: Context, port: Port) -> Agent | None:
    return hosts_named(ctx.tx, [port.binding_host_id])[port.binding_host_id].offering(port)


def _bind(
    ctx: Context, port: Port, groups: list[RequestGroup], unsaved: Sequence[Port] = ()
) -> Port:
    """Verify the allocation that the port comes with, or claim one. Failing that, fail to bind.

    `port` still has the claims of its last binding. Those that a server holds are Nova's to free,
    unless Kaon claims in their stead.
    """
    own, claimless = claimed_by([port], port.id), replace(port, claims={})
    if not groups:
        allocations.release(ctx, own)
        return claimless
    agent = _offering(ctx, port)
    try:
        if _allocation(port):
            claims = provider_choice.by_allocation(ctx, port, groups, agent, unsaved)
            allocations.release(ctx, own - total(claims.values()))
        else:
            claims = provider_choice.by_offer(ctx, port, groups, agent, kept={})
            allocations.exchange(ctx, [port], claimed_by([port]), total(claims.values()))
    except Unmet as unmet:
        allocations.release(ctx, own)
        return replace(binding.failed(claimless, str(unmet)), status=DOWN)
    return _holding(port, groups, claims) if claims else claimless


def _holding(port: Port, groups: list[RequestGroup], claims: Claims) -> Port:
    """Nova reads `allocation` to know what to free on a detach."""
    allocation = {group.id: claims[group.kind].provider for group in groups if group.kind in claims}
    return _with_allocation(replace(port, claims=claims), allocation)


def _resize_and_save(ctx: Context, bound: list[Port], networks: Networks) -> None:
    for before, after in _resize(ctx, bound, networks):
        PORTS.revise(ctx.tx, before, after)


def _resize(ctx: Context, bound: list[Port], networks: Networks) -> list[tuple[Port, Port]]:
    """Bring all these ports in line with their policies, or none. Gives each before and after, if
    it changes.
    """
    hosts, changes = hosts_named(ctx.tx, {port.binding_host_id for port in bound}), []
    try:
        for port, groups in zip(bound, request_groups_of(ctx.tx, bound, networks), strict=True):
            agent = hosts[port.binding_host_id].offering(port)
            claims = provider_choice.by_offer(ctx, port, groups, agent, kept=port.claims)
            if (claims or port.claims) and (after := _holding(port, groups, claims)) != port:
                changes.append((port, after))
        migrating.check_none(ctx, changes)
        old = claimed_by(before for before, _ in changes)
        allocations.exchange(ctx, bound, old, claimed_by(after for _, after in changes))
    except Unmet as unmet:
        may_know_hosts = OPERATOR.allows(ctx.caller)
        cause = unmet if may_know_hosts else "A host that it is bound to has no room for it."
        raise Conflict(f"The guarantee cannot change. {cause}", migrating.REFUSAL) from None
    return changes
