"""Gives new subnets their CIDRs from subnet pools."""

from collections import Counter, defaultdict
from collections.abc import Callable, Sequence
from functools import cache
from itertools import islice

from kaon.errors import BadRequest, Conflict, InvalidInput
from kaon.networking.model import spans
from kaon.networking.model.base import drafted
from kaon.networking.model.context import Context
from kaon.networking.model.subnet_pools import SUBNET_POOLS, SubnetPool
from kaon.networking.model.subnets import SUBNETS, Subnet, SubnetDraft
from kaon.settings import Span
from kaon.store.tables import replace
from kaon.store.transaction import Transaction


def assign(ctx: Context, drafts: Sequence[SubnetDraft]) -> list[Subnet]:
    """A subnet for each draft, with its `cidr` and `subnetpool_id` settled."""
    by_pool, subnets = defaultdict(list), {}
    default_for = cache(lambda ipv: SUBNET_POOLS.get(ctx.tx, is_default=True, ip_version=ipv))
    for draft in drafts:
        if pool_id := _pool_id(draft, default_for):
            by_pool[pool_id].append(replace(draft, subnetpool_id=pool_id))
        else:
            subnets[draft.id] = drafted(Subnet, draft)
    SUBNET_POOLS.lock(ctx.tx, by_pool)
    for pool in SUBNET_POOLS.fetch_all(ctx, by_pool).values():
        existing = SUBNETS.find(ctx.tx, subnetpool_id=pool.id)
        new = _take(pool, existing, by_pool[pool.id])
        _check_quota(pool, existing, new)
        subnets |= {subnet.id: subnet for subnet in new}
    return [subnets[draft.id] for draft in drafts]


def check_affinity(tx: Transaction, siblings: Sequence[Subnet]) -> None:
    """A network's subnets of one family share a pool, or at least an address scope."""
    for version in 4, 6:
        pool_ids = {subnet.subnetpool_id for subnet in siblings if subnet.ip_version == version}
        if len(pool_ids) < 2:
            continue
        scopes = {pool.address_scope_id for pool in SUBNET_POOLS.by_id(tx, pool_ids).values()}
        if None in pool_ids or None in scopes or len(scopes) > 1:
            raise BadRequest(
                f"The IPv{version} subnets of a network must come from one subnet pool, or from"
                " pools of one address scope.",
                "NetworkSubnetPoolAffinityError",
            )


def _pool_id(draft: SubnetDraft, default_for: Callable[[int], SubnetPool | None]) -> str | None:
    pool_id = draft.subnetpool_id
    if draft.use_default_subnetpool:
        if pool_id:
            message = "Give subnetpool_id or use_default_subnetpool, not both."
            raise BadRequest(message, "BadRequest")
        if not (default := default_for(draft.ip_version)):
            raise BadRequest(f"There is no default IPv{draft.ip_version} pool.", "BadRequest")
        pool_id = default.id
    if draft.cidr:
        if draft.prefixlen is not None:
            raise BadRequest("Give cidr or prefixlen, not both.", "BadRequest")
    elif not pool_id:
        raise BadRequest("A subnet needs a cidr or a subnetpool_id.", "BadRequest")
    elif draft.allocation_pools:
        raise InvalidInput("allocation_pools needs a cidr.")
    return pool_id


def _take(pool: SubnetPool, existing: list[Subnet], drafts: list[SubnetDraft]) -> list[Subnet]:
    """The CIDRs that the drafts name go first, and then the largest of the others."""
    by_length = defaultdict(list)
    for draft in drafts:
        length = _length(pool, draft)
        if not draft.cidr:
            by_length[length].append(draft.id)
    free = spans.subtract(pool.prefix_spans, (spans.of_cidr(subnet.cidr) for subnet in existing))
    cidrs = {draft.id: draft.cidr for draft in drafts if draft.cidr}
    named = list(map(spans.of_cidr, cidrs.values()))
    if missing := spans.subtract(named, free) or list(spans.find_overlap(named) or ()):
        raise _no_room(pool, spans.as_cidrs(missing, pool.ip_version)[0])
    free = spans.subtract(free, named)
    for length, waiting in sorted(by_length.items()):
        chosen = _lowest(pool, free, length, len(waiting))
        cidrs.update(zip(waiting, chosen, strict=True))
        free = spans.subtract(free, map(spans.of_cidr, chosen))
    return [drafted(Subnet, replace(draft, cidr=cidrs[draft.id])) for draft in drafts]


def _length(pool: SubnetPool, draft: SubnetDraft) -> int:
    if draft.ip_version != pool.ip_version:
        raise InvalidInput(f"Subnet pool {pool.id} is for IPv{pool.ip_version}.")
    length = int(draft.cidr.partition("/")[2]) if draft.cidr else draft.prefixlen
    length = pool.default_prefixlen if length is None else length
    if not pool.min_prefixlen <= length <= pool.max_prefixlen:
        raise BadRequest(
            f"Subnet pool {pool.id} gives prefixes from /{pool.min_prefixlen} to"
            f" /{pool.max_prefixlen}, not /{length}.",
            f"{'Min' if length < pool.min_prefixlen else 'Max'}PrefixSubnetAllocationError",
        )
    return length


def _lowest(pool: SubnetPool, free: list[Span], length: int, count: int) -> list[str]:
    size = 2 ** (pool.address_bits - length)
    aligned = (
        s for first, last in free for s in range(-(-first // size) * size, last + 2 - size, size)
    )
    starts = list(islice(aligned, count))
    if len(starts) < count:
        raise _no_room(pool, f"a /{length}")
    return [f"{spans.address(start, pool.ip_version)}/{length}" for start in starts]


def _no_room(pool: SubnetPool, wanted: str) -> Conflict:
    return Conflict(f"Subnet pool {pool.id} has no room for {wanted}.", "SubnetAllocationError")


def _check_quota(pool: SubnetPool, existing: list[Subnet], new: list[Subnet]) -> None:
    if not pool.default_quota:
        return
    held: Counter[str] = Counter()
    for subnet in existing + new:
        held[subnet.project_id] += spans.size([spans.of_cidr(subnet.cidr)])
    unit = 1 if pool.ip_version == 4 else 2**64
    for subnet in new:
        if held[subnet.project_id] > pool.default_quota * unit:
            message = f"Project {subnet.project_id} would exceed its quota in pool {pool.id}."
            raise Conflict(message, "SubnetPoolQuotaExceeded")
