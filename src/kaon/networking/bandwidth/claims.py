"""Keeps Placement's allocations equal to the guarantees of bound ports, in the ports' transaction.

A port's `claims` column records what it holds, by the kind of guarantee.
"""

from collections import defaultdict
from collections.abc import Sequence

from sqlalchemy import and_, bindparam, or_, select

from kaon.errors import Conflict
from kaon.networking.agents.tables import of_hosts
from kaon.networking.bandwidth import admission, requests
from kaon.networking.bandwidth.accounts import Unmet, consumer_of, move
from kaon.networking.bandwidth.requests import Group
from kaon.networking.networks.tables import networks
from kaon.networking.ports import binding
from kaon.networking.ports.tables import ports
from kaon.networking.qos.tables import qos_policies
from kaon.placement import ledger
from kaon.rest import standard
from kaon.rest.context import Context
from kaon.rest.policy import ADMIN, SERVICE
from kaon.store.transaction import Row

PROFILE = "binding:profile"
REFUSAL = "QosPlacementAllocationUpdateConflict"

_BOUND = (
    select(ports, networks.c.qos_policy_id.label("qos_network_policy_id"))
    .join_from(ports, networks)
    .where(ports.c["binding:vif_type"] == binding.BOUND)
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
    guaranteed = [port for port in new_ports if _is_bound(port) and requests.policy_of(port)]
    unsaved: dict[str, list[Row]] = defaultdict(list)
    for port in guaranteed:
        port.update(_bind(ctx, port, port, unsaved[consumer_of(port)]))
        unsaved[consumer_of(port)].append(port)


def on_update(ctx: Context, before: Row, after: Row) -> Row:
    """The further changes to the port."""
    if not (before["claims"] or requests.policy_of(after)):
        return {}
    allocation = after[PROFILE].get("allocation")
    is_new_allocation = bool(allocation) and allocation != before[PROFILE].get("allocation")
    place = ("binding:host_id", "binding:vif_type", "segment_id")
    has_moved = any(before[key] != after[key] for key in place)
    if has_moved or is_new_allocation or consumer_of(before) != consumer_of(after):
        return _bind(ctx, before, after)
    # A profile that was replaced must get its allocation back.
    is_affected = requests.policy_of(before) != requests.policy_of(after) or (
        after["claims"] and not allocation
    )
    return _resize(ctx, [after]).get(after["id"], {}) if is_affected and _is_bound(after) else {}


def on_delete(ctx: Context, port: Row) -> None:
    """When Nova deletes a server's port it frees the share itself, and twice would be too much."""
    if port["claims"] and not (ctx.caller.via_service and consumer_of(port) != port["id"]):
        move(ctx, [(port, port["claims"].values(), [])])


def follow_policy(ctx: Context, policy_id: str) -> None:
    _save(ctx, ctx.tx.all(_BOUND_WITH_POLICY, id=policy_id))


def follow_network(ctx: Context, network_id: str, policy_id: str | None) -> None:
    affected = ctx.tx.all(_BOUND_ON_NETWORK, id=network_id)
    _save(ctx, [port | {"qos_network_policy_id": policy_id} for port in affected])


def _save(ctx: Context, affected: list[Row]) -> None:
    by_id = {port["id"]: port for port in affected}
    for port_id, changes in _resize(ctx, affected).items():
        standard.save(ctx, ports, by_id[port_id], changes)


def _is_bound(port: Row) -> bool:
    return bool(port["binding:vif_type"] == binding.BOUND)


def _groups(ctx: Context, bound: Sequence[Row]) -> list[list[Group]]:
    # A rule that is being edited must either see these ports bound, or be seen by them.
    policy_ids = {policy_id for policy_id in map(requests.policy_of, bound) if policy_id}
    ctx.tx.lock_rows(qos_policies, policy_ids, shared=True)
    return requests.of_ports(ctx.tx, bound)


def _recorded(port: Row, groups: list[Group], claims: Row) -> Row:
    """The port's changes, if any. Nova reads `allocation` to know what to free on a detach."""
    allocation = {
        group.id: claims[group.kind]["provider"] for group in groups if group.kind in claims
    }
    profile = (
        port[PROFILE] | {"allocation": allocation} if claims or port["claims"] else port[PROFILE]
    )
    wanted = {"claims": claims, PROFILE: profile}
    return {key: value for key, value in wanted.items() if value != port[key]}


def _bind(ctx: Context, before: Row, port: Row, unsaved: Sequence[Row] = ()) -> Row:
    """Verify the allocation that the port comes with, or claim one. Failing that, fail to bind."""
    own = [claim for claim in before["claims"].values() if claim["consumer"] == port["id"]]
    allocation = port[PROFILE].get("allocation")
    is_leftover = before["claims"] and allocation == before[PROFILE].get("allocation")
    profile = port[PROFILE]
    if is_leftover and (own or consumer_of(before) != consumer_of(port)):
        profile = {key: value for key, value in profile.items() if key != "allocation"}
    outcome: Row = {"claims": {}, PROFILE: profile}
    if _is_bound(port) and (groups := _groups(ctx, [port])[0]):
        agent = of_hosts(ctx.tx, [port["binding:host_id"]]).get(port["binding:host_id"])
        try:
            if profile.get("allocation"):
                claims = admission.verified(ctx, port | outcome, groups, agent, unsaved)
                kept = {(claim["consumer"], claim["provider"]) for claim in claims.values()}
                move(
                    ctx,
                    [(port, [c for c in own if (c["consumer"], c["provider"]) not in kept], [])],
                )
            else:
                claims = admission.offered(port, groups, agent, {})
                move(ctx, [(port, own, claims.values())])
            return outcome | _recorded(port | outcome, groups, claims)
        except Unmet as unmet:
            outcome |= binding.failure(str(unmet)) | {"status": "DOWN"}
    move(ctx, [(port, own, [])])
    return outcome


def _resize(ctx: Context, bound: list[Row]) -> dict[str, Row]:
    """Bring ports that stay where they are in line with their policies: all of them, or none."""
    agents = of_hosts(ctx.tx, {port["binding:host_id"] for port in bound})
    changes, moves = {}, []
    try:
        for port, groups in zip(bound, _groups(ctx, bound), strict=True):
            claims = admission.offered(
                port, groups, agents.get(port["binding:host_id"]), port["claims"]
            )
            if claims != port["claims"]:
                moves.append((port, port["claims"].values(), claims.values()))
            if recorded := _recorded(port, groups, claims):
                changes[port["id"]] = recorded
        _check_none_is_migrating(ctx, [port for port, _, _ in moves])
        move(ctx, moves)
    except Unmet as unmet:
        may_know_hosts = (ADMIN | SERVICE).allows(ctx.caller, {})
        cause = unmet if may_know_hosts else "A host that it is bound to has no room for it."
        raise Conflict(f"The guarantee cannot change. {cause}", REFUSAL) from None
    return changes


def _check_none_is_migrating(ctx: Context, changing: list[Row]) -> None:
    """In a cold migration, the only sign is that Nova has moved the server's allocation."""
    servers = ledger.consumers(
        ctx.tx, {consumer_of(p) for p in changing if consumer_of(p) != p["id"]}, hold=True
    )
    for port in changing:
        server = servers.get(consumer_of(port))
        providers = {claim["provider"] for claim in port["claims"].values()}
        if port[PROFILE].get("migrating_to") or (server and providers - server.allocations.keys()):
            message = f"Port {port['id']} is migrating. Change its guarantee once that has ended."
            raise Conflict(message, REFUSAL)
