"""Keeps Placement's allocations equal to the guarantees of bound ports, in the ports' transaction.

Two things happen to a guarantee. A port is *bound*: what does not fit fails that binding, and the
request succeeds. Or ports stay where they are and are *resized*: what does not fit is a 409.

On PostgreSQL, an edit of a rule must either see a port bound or be seen by it. The edit locks its
policy and then the policy's bound ports. So a port that is not among those yet shares the lock on
the policy, and one that is must not, or the two would deadlock.
"""

from collections.abc import Iterable, Sequence

from sqlalchemy import and_, bindparam, or_, select

from kaon.errors import Conflict
from kaon.networking.agents import hosts
from kaon.networking.bandwidth import accounts, admission, migrating, requests
from kaon.networking.bandwidth.accounts import Unmet, consumer_of, is_of_server, total
from kaon.networking.bandwidth.requests import Group, policy_of
from kaon.networking.networks.tables import networks
from kaon.networking.ports import binding
from kaon.networking.ports.binding import is_bound
from kaon.networking.ports.tables import ports
from kaon.networking.qos.tables import qos_policies
from kaon.rest import standard
from kaon.rest.context import Context
from kaon.rest.policy import ADMIN, SERVICE
from kaon.rest.resource import Changes
from kaon.store.transaction import Row

PROFILE, HOST = "binding:profile", "binding:host_id"

_PLACE = (HOST, "binding:vif_type", "segment_id")
_BOUND = (
    select(ports, networks.c.qos_policy_id.label("qos_network_policy_id"))
    .join_from(ports, networks)
    .where(*(ports.c["binding:vif_type"] != name for name in (binding.UNBOUND, binding.FAILED)))
    .order_by(ports.c.id)
    .with_for_update(of=ports, key_share=True)
)
_INHERITING = ports.c.qos_policy_id.is_(None)
_BOUND_ON_NETWORK = _BOUND.where(_INHERITING, ports.c.network_id == bindparam("id"))
_BOUND_WITH_POLICY = _BOUND.where(
    or_(
        ports.c.qos_policy_id == bindparam("id"),
        and_(_INHERITING, networks.c.qos_policy_id == bindparam("id")),
    )
)


def on_create(ctx: Context, new_ports: list[Row]) -> None:
    for port in new_ports:
        port["claims"] = {}
    bound = [port for port in new_ports if is_bound(port) and policy_of(port)]
    hold_policies(ctx, bound)
    for port, groups in zip(bound, requests.of_ports(ctx.tx, bound), strict=True):
        port.update(_bind(ctx, port, groups, unsaved=bound))


def on_update(ctx: Context, before: Row, changes: Changes) -> Row:
    """The further changes to the port."""
    after = before | changes
    if not (before["claims"] or policy_of(after)):
        return {}
    has_new_policy = policy_of(before) != policy_of(after)
    has_new_consumer = consumer_of(before) != consumer_of(after)
    if is_bound(after) and (has_new_policy or not is_bound(before)):
        hold_policies(ctx, [after])
    if PROFILE in changes.given and _brings_allocation(before, after):
        return _bind(ctx, after, _groups_if_bound(ctx, after))
    if any(before[key] != after[key] for key in _PLACE):
        # A server keeps its allocation when its port leaves. Any other ends with this binding.
        if before["claims"] and (has_new_consumer or not is_of_server(after)):
            profile = {key: value for key, value in after[PROFILE].items() if key != "allocation"}
            after = after | {PROFILE: profile}
        return {PROFILE: after[PROFILE]} | _bind(ctx, after, _groups_if_bound(ctx, after))
    if is_bound(after) and (has_new_policy or (has_new_consumer and before["claims"])):
        return _resize(ctx, [after]).get(after["id"], {})
    if before["claims"] and not _allocation(after):  # the profile was replaced
        return {PROFILE: after[PROFILE] | {"allocation": _allocation(before)}}
    return {}


def on_delete(ctx: Context, port: Row) -> None:
    """When Nova deletes a server's port it frees the share itself, and twice would be too much."""
    if not (ctx.caller.via_service and is_of_server(port)):
        accounts.release(ctx, total(port["claims"]))


def obstacle(ctx: Context, trial: Row) -> str | None:
    """Why the port could not be bound as `trial` is, with the allocation that Nova names there."""
    groups = _groups_if_bound(ctx, trial)
    agent = hosts.named(ctx.tx, [trial[HOST]])[trial[HOST]].offering(trial)
    try:
        if groups and _allocation(trial):
            admission.verified(ctx, trial, groups, agent, ())
    except Unmet as unmet:
        return str(unmet)
    return None


def follow_policy(ctx: Context, policy_id: str) -> None:
    """After the rules of a held policy changed."""
    affected = ctx.tx.all(_BOUND_WITH_POLICY, id=policy_id)
    if affected and ctx.tx.has_concurrent_writers:
        # While that waited for a port, the port's network may have taken another policy.
        affected = ctx.tx.all(_BOUND_WITH_POLICY, id=policy_id)
    _resize_and_save(ctx, affected)


def follow_network(ctx: Context, network_id: str, policy_id: str | None) -> None:
    """Before a held network takes another policy, which is held too."""
    affected = ctx.tx.all(_BOUND_ON_NETWORK, id=network_id)
    _resize_and_save(ctx, [port | {"qos_network_policy_id": policy_id} for port in affected])


def follow_offer(ctx: Context, port: Row) -> None:
    """Claim for a held port that was bound as best effort, before its host made an offer."""
    _resize_and_save(ctx, [port])


def hold_policies(ctx: Context, binding_ports: Iterable[Row]) -> None:
    """Keep the rules of ports that are about to be bound from changing."""
    policy_ids = {policy_id for policy_id in map(policy_of, binding_ports) if policy_id}
    ctx.tx.lock_rows(qos_policies, policy_ids, shared=True)


def _allocation(port: Row) -> object:
    return port[PROFILE].get("allocation")


def _brings_allocation(before: Row, after: Row) -> bool:
    """Whether the profile names an allocation, and does not just repeat the port's."""
    if not _allocation(after):
        return False
    # Nova may well choose the provider that the port has claimed on for itself.
    joins_server = is_of_server(after) and consumer_of(before) != consumer_of(after)
    return joins_server or _allocation(after) != _allocation(before)


def _groups_if_bound(ctx: Context, port: Row) -> list[Group]:
    return requests.of_ports(ctx.tx, [port])[0] if is_bound(port) else []


def _bind(ctx: Context, port: Row, groups: list[Group], unsaved: Sequence[Row] = ()) -> Row:
    """Verify the allocation that the port comes with, or claim one. Failing that, fail to bind.

    `port` still has the claims of its last binding. Those that a server holds are Nova's to free,
    unless Kaon claims in their stead.
    """
    own = total({kind: c for kind, c in port["claims"].items() if c["consumer"] == port["id"]})
    if not groups:
        accounts.release(ctx, own)
        return {"claims": {}}
    agent = hosts.named(ctx.tx, [port[HOST]])[port[HOST]].offering(port)
    try:
        if _allocation(port):
            claims = admission.verified(ctx, port, groups, agent, unsaved)
            accounts.release(ctx, own - total(claims))
        else:
            claims = admission.offered(ctx, port, groups, agent, held={})
            accounts.exchange(ctx, [port], total(port["claims"]), total(claims))
    except Unmet as unmet:
        accounts.release(ctx, own)
        return {"claims": {}, "status": "DOWN", **binding.failure(str(unmet))}
    return _holding(port, groups, claims) if claims else {"claims": {}}


def _holding(port: Row, groups: list[Group], claims: Row) -> Row:
    """The port's columns. Nova reads `allocation` to know what to free on a detach."""
    allocation = {g.id: claims[g.kind]["provider"] for g in groups if g.kind in claims}
    return {"claims": claims, PROFILE: port[PROFILE] | {"allocation": allocation}}


def _resize_and_save(ctx: Context, bound: list[Row]) -> None:
    by_id = {port["id"]: port for port in bound}
    for port_id, changes in _resize(ctx, bound).items():
        standard.save(ctx, ports, by_id[port_id], changes)


def _resize(ctx: Context, bound: list[Row]) -> dict[str, Row]:
    """Bring all these ports in line with their policies, or none. Gives the changes, by ID."""
    known = hosts.named(ctx.tx, {port[HOST] for port in bound})
    changing, changes = [], {}
    try:
        for port, groups in zip(bound, requests.of_ports(ctx.tx, bound), strict=True):
            agent = known[port[HOST]].offering(port)
            claims = admission.offered(ctx, port, groups, agent, port["claims"])
            columns = _holding(port, groups, claims)
            if (claims or port["claims"]) and any(port[key] != columns[key] for key in columns):
                changing.append((port, claims))
                changes[port["id"]] = columns
        migrating.check_none(ctx, changing)
        old = total(*(port["claims"] for port, _ in changing))
        accounts.exchange(ctx, bound, old, total(*(claims for _, claims in changing)))
    except Unmet as unmet:
        may_know_hosts = (ADMIN | SERVICE).allows(ctx.caller, {})
        cause = unmet if may_know_hosts else "A host that it is bound to has no room for it."
        raise Conflict(f"The guarantee cannot change. {cause}", migrating.REFUSAL) from None
    return changes
