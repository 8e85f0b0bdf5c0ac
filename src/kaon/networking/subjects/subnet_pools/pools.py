"""Subnet pools."""

from collections.abc import Sequence

from sqlalchemy import bindparam, select

from kaon.errors import BadRequest, Conflict, InvalidInput
from kaon.networking.model import spans
from kaon.networking.model.base import drafted, given, patched
from kaon.networking.model.context import Context
from kaon.networking.model.rbac import EVERYONE
from kaon.networking.model.subnet_pools import (
    ADDRESS_SCOPES,
    SUBNET_POOLS,
    SubnetPool,
    SubnetPoolDraft,
    SubnetPoolPatch,
)
from kaon.networking.model.subnets import SUBNETS
from kaon.networking.subjects import quotas, rbac
from kaon.rest.policy import ADMIN, OWNER, Target
from kaon.store.tables import replace
from kaon.store.transaction import Transaction

# Of a pool, and of all the pools of an address scope.
MAX_PREFIXES = 20_000

# A subnet of another pool that shares a network with one of this pool's.
_neighbour = SUBNETS.sql.alias()
_NEIGHBOUR = (
    select(_neighbour.c.network_id)
    .where(
        _neighbour.c.network_id.in_(
            select(SUBNETS.c.network_id).where(SUBNETS.c.subnetpool_id == bindparam("id"))
        ),
        _neighbour.c.subnetpool_id != bindparam("id"),
        _neighbour.c.ip_version == bindparam("version"),
    )
    .limit(1)
)


def create(ctx: Context, drafts: list[SubnetPoolDraft]) -> None:
    quotas.claim(ctx, "subnetpool", drafts)
    new = list(map(_new, drafts))
    for draft, pool in zip(drafts, new, strict=True):
        if draft.shared:
            rbac.open_to_everyone(ctx.tx, pool)
        _check_lengths(pool)
    _check_defaults(ctx.tx, new)
    _join_scopes(ctx, new)
    SUBNET_POOLS.add(ctx.tx, new)
    for pool in {pool.address_scope_id: pool for pool in new}.values():
        _check_no_overlap(ctx.tx, pool)


def update(ctx: Context, before: SubnetPool, patch: SubnetPoolPatch) -> SubnetPool:
    pool = patched(before, patch)
    grows = pool.prefixes != before.prefixes
    moves = pool.address_scope_id != before.address_scope_id
    pool = replace(pool, prefixes=_merged(pool.prefixes, pool.ip_version))
    if spans.subtract(before.prefix_spans, pool.prefix_spans):
        raise BadRequest(
            "The new prefixes must cover the old ones. To shrink a pool, use remove_prefixes.",
            "IllegalSubnetPoolPrefixUpdate",
        )
    _check_lengths(pool)
    _check_defaults(ctx.tx, [pool])
    _check_count(len(pool.prefixes), len(before.prefixes))
    if moves:
        if network_id := ctx.tx.scalar(_NEIGHBOUR, id=pool.id, version=pool.ip_version):
            message = f"Network {network_id} would have subnets in two address scopes."
            raise BadRequest(message, "NetworkAddressScopeAffinityError")
        _join_scopes(ctx, [pool])
    elif grows:
        _check_may_grow(ctx, pool)
    if moves or grows:
        _check_no_overlap(ctx.tx, pool)
    return SUBNET_POOLS.change(ctx.tx, before, pool, parts_changed=grows)


def delete(ctx: Context, pool: SubnetPool) -> None:
    if SUBNETS.get(ctx.tx, subnetpool_id=pool.id):
        raise BadRequest(f"Subnet pool {pool.id} still has subnets.", "SubnetPoolDeleteError")
    rbac.forget(ctx.tx, pool)
    SUBNET_POOLS.remove(ctx, pool)


def add_prefixes(ctx: Context, pool: SubnetPool, prefixes: Sequence[str]) -> SubnetPool:
    return update(ctx, pool, SubnetPoolPatch(prefixes=(*pool.prefixes, *prefixes)))


def remove_prefixes(ctx: Context, pool: SubnetPool, prefixes: Sequence[str]) -> SubnetPool:
    version = pool.ip_version
    remaining = spans.subtract(pool.prefix_spans, map(spans.of_cidr, _merged(prefixes, version)))
    in_use = (spans.of_cidr(subnet.cidr) for subnet in SUBNETS.find(ctx.tx, subnetpool_id=pool.id))
    if lost := spans.as_cidrs(spans.subtract(in_use, remaining), version):
        message = f"{lost[0]} cannot leave the pool: a subnet uses it."
        raise BadRequest(message, "IllegalSubnetPoolPrefixUpdate")
    shrunk = replace(pool, prefixes=tuple(spans.as_cidrs(remaining, version)))
    _check_count(len(shrunk.prefixes), len(pool.prefixes))
    return SUBNET_POOLS.revise(ctx.tx, pool, shrunk)


def check_scope_is_open(ctx: Context, pool: SubnetPool, targets: set[str]) -> None:
    """Whoever a pool is shared with must be able to use its address scope."""
    if targets and (scope_id := pool.address_scope_id):
        scope = ADDRESS_SCOPES.fetch(ctx, scope_id, as_admin=True)
        open_to = rbac.granted(ctx.tx, scope_id, {EVERYONE, *targets}) | {scope.project_id}
        if EVERYONE not in open_to and (shut_out := targets - open_to):
            raise InvalidInput(
                f"Address scope {scope_id} is not shared with {min(shut_out)}, so its subnet pool"
                " cannot be. Share the scope first."
            )


def _new(draft: SubnetPoolDraft) -> SubnetPool:
    if not draft.prefixes:
        raise BadRequest("A subnet pool needs a prefix.", "EmptySubnetPoolPrefixList")
    version = spans.version(draft.prefixes[0])
    shortest, longest = (8, 32) if version == 4 else (64, 128)
    shortest = given(draft.min_prefixlen, shortest)
    return replace(
        drafted(SubnetPool, draft),
        ip_version=version,
        prefixes=_merged(draft.prefixes, version),
        min_prefixlen=shortest,
        default_prefixlen=given(draft.default_prefixlen, shortest),
        max_prefixlen=given(draft.max_prefixlen, longest),
    )


def _merged(prefixes: Sequence[str], ip_version: int) -> tuple[str, ...]:
    if any(spans.version(prefix) != ip_version for prefix in prefixes):
        raise BadRequest("A subnet pool cannot mix IPv4 and IPv6.", "PrefixVersionMismatch")
    return tuple(spans.as_cidrs(map(spans.of_cidr, prefixes), ip_version))


def _check_lengths(pool: SubnetPool) -> None:
    if not pool.min_prefixlen <= pool.default_prefixlen <= pool.max_prefixlen <= pool.address_bits:
        raise BadRequest(
            f"A subnet pool needs min_prefixlen ({pool.min_prefixlen}) <= default_prefixlen"
            f" ({pool.default_prefixlen}) <= max_prefixlen ({pool.max_prefixlen})"
            f" <= {pool.address_bits}.",
            "IllegalSubnetPoolPrefixBounds",
        )


def _check_count(prefixes: int, before: int = 0) -> None:
    if prefixes > max(MAX_PREFIXES, before):
        raise InvalidInput(f"A subnet pool or address scope has at most {MAX_PREFIXES} prefixes.")


def _check_defaults(tx: Transaction, pools: list[SubnetPool]) -> None:
    if wanted := [pool for pool in pools if pool.is_default]:
        tx.lock_name("default subnet pool")
        holders = {pool.ip_version: pool.id for pool in SUBNET_POOLS.find(tx, is_default=True)}
        for pool in wanted:
            if (other_id := holders.setdefault(pool.ip_version, pool.id)) != pool.id:
                raise InvalidInput(f"Subnet pool {other_id} is the default for this IP version.")


def _join_scopes(ctx: Context, pools: list[SubnetPool]) -> None:
    joining = [(pool, pool.address_scope_id) for pool in pools if pool.address_scope_id]
    scopes = ADDRESS_SCOPES.hold_all(ctx, [scope_id for _, scope_id in joining])
    for pool, scope_id in joining:
        if (version := scopes[scope_id].ip_version) != pool.ip_version:
            message = f"Address scope {scope_id} is for IPv{version}."
            raise BadRequest(message, "IllegalSubnetPoolIpVersionAssociationToAddressScope")
        check_scope_is_open(ctx, pool, rbac.targets(ctx.tx, pool.id))


def _check_may_grow(ctx: Context, pool: SubnetPool) -> None:
    if pool.address_scope_id:
        scope = ADDRESS_SCOPES.hold(ctx, pool.address_scope_id, as_admin=True)
        if not (ADMIN | OWNER).allows(ctx.caller, Target(scope.project_id)):
            message = f"Only the owner of address scope {scope.id} may grow the pools in it."
            raise BadRequest(message, "IllegalSubnetPoolUpdate")


def _check_no_overlap(tx: Transaction, pool: SubnetPool) -> None:
    """Among all the pools of its scope, which the caller holds."""
    if scope_id := pool.address_scope_id:
        in_scope = {each.id: each for each in SUBNET_POOLS.find(tx, address_scope_id=scope_id)}
        in_scope[pool.id] = pool
        _check_count(sum(len(each.prefixes) for each in in_scope.values()))
        if spans.find_overlap(span for each in in_scope.values() for span in each.prefix_spans):
            message = f"A prefix overlaps another subnet pool of address scope {scope_id}."
            raise Conflict(message, "AddressScopePrefixConflict")
