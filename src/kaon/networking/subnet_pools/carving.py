"""Gives new subnets their CIDRs from subnet pools."""

from collections import Counter, defaultdict
from itertools import islice

from kaon.errors import BadRequest, Conflict, InvalidInput
from kaon.networking import spans
from kaon.networking.subnet_pools.resource import SUBNET_POOLS
from kaon.networking.subnet_pools.tables import subnet_pools
from kaon.networking.subnets.tables import subnets
from kaon.rest import reading
from kaon.rest.context import Context
from kaon.settings import Span
from kaon.store.transaction import Row

_BITS = {4: 32, 6: 128}


def carve(ctx: Context, new_subnets: list[Row]) -> None:
    """Sets `cidr` and `subnetpool_id` on each subnet."""
    by_pool = defaultdict(list)
    for subnet in new_subnets:
        _choose_pool(ctx, subnet)
        if subnet["subnetpool_id"]:
            by_pool[subnet["subnetpool_id"]].append(subnet)
    ctx.tx.lock_rows(subnet_pools, by_pool)
    for pool_id, pool in reading.fetch_all(ctx, SUBNET_POOLS, by_pool).items():
        existing = ctx.tx.find(subnets, subnetpool_id=pool_id)
        taken = (spans.of_cidr(subnet["cidr"]) for subnet in existing)
        free = spans.subtract(map(spans.of_cidr, pool["prefixes"]), taken)
        by_length = defaultdict(list)
        for subnet in by_pool[pool_id]:
            by_length[_length(pool, subnet)].append(subnet)
        free = _take_named(pool, free, [s["cidr"] for s in by_pool[pool_id] if s["cidr"]])
        for length, same_size in sorted(by_length.items()):
            free = _choose(pool, free, length, [s for s in same_size if not s["cidr"]])
        _check_quota(pool, existing, by_pool[pool_id])


def check_affinity(ctx: Context, siblings: list[Row]) -> None:
    """A network's subnets of one family share a pool, or at least an address scope."""
    for version in _BITS:
        pool_ids = {s["subnetpool_id"] for s in siblings if s["ip_version"] == version}
        if len(pool_ids) < 2:
            continue
        pools = ctx.tx.find_among(subnet_pools, "id", pool_ids - {None})
        scopes = {pool["address_scope_id"] for pool in pools}
        if None in pool_ids or None in scopes or len(scopes) > 1:
            raise BadRequest(
                f"The IPv{version} subnets of a network must come from one subnet pool, or from"
                " pools of one address scope.",
                "NetworkSubnetPoolAffinityError",
            )


def _choose_pool(ctx: Context, subnet: Row) -> None:
    if subnet["use_default_subnetpool"]:
        if subnet["subnetpool_id"]:
            raise BadRequest(
                "Give subnetpool_id or use_default_subnetpool, not both.", "BadRequest"
            )
        default = ctx.tx.get(subnet_pools, is_default=True, ip_version=subnet["ip_version"])
        if default is None:
            raise BadRequest(f"There is no default IPv{subnet['ip_version']} pool.", "BadRequest")
        subnet["subnetpool_id"] = default["id"]
    if subnet["cidr"]:
        if subnet["prefixlen"] is not None:
            raise BadRequest("Give cidr or prefixlen, not both.", "BadRequest")
    elif not subnet["subnetpool_id"]:
        raise BadRequest("A subnet needs a cidr or a subnetpool_id.", "BadRequest")
    elif subnet["allocation_pools"]:
        raise InvalidInput("allocation_pools needs a cidr.")


def _length(pool: Row, subnet: Row) -> int:
    version, wanted = pool["ip_version"], subnet["cidr"]
    if subnet["ip_version"] != version:
        raise InvalidInput(f"Subnet pool {pool['id']} is for IPv{version}.")
    length = int(wanted.partition("/")[2]) if wanted else subnet["prefixlen"]
    length = pool["default_prefixlen"] if length is None else length
    if not pool["min_prefixlen"] <= length <= pool["max_prefixlen"]:
        raise BadRequest(
            f"Subnet pool {pool['id']} gives prefixes from /{pool['min_prefixlen']} to"
            f" /{pool['max_prefixlen']}, not /{length}.",
            f"{'Min' if length < pool['min_prefixlen'] else 'Max'}PrefixSubnetAllocationError",
        )
    return int(length)


def _take_named(pool: Row, free: list[Span], cidrs: list[str]) -> list[Span]:
    """Like `_choose`, it returns what stays free."""
    named = list(map(spans.of_cidr, cidrs))
    if missing := spans.subtract(named, free) or list(spans.find_overlap(named) or ()):
        raise _no_room(pool, spans.as_cidrs(missing, pool["ip_version"])[0])
    return spans.subtract(free, named)


def _choose(pool: Row, free: list[Span], length: int, waiting: list[Row]) -> list[Span]:
    size = 2 ** (_BITS[pool["ip_version"]] - length)
    aligned = (
        s for first, last in free for s in range(-(-first // size) * size, last + 2 - size, size)
    )
    starts = list(islice(aligned, len(waiting)))
    if len(starts) < len(waiting):
        raise _no_room(pool, f"a /{length}")
    for subnet, start in zip(waiting, starts, strict=True):
        subnet["cidr"] = f"{spans.address(start, pool['ip_version'])}/{length}"
    return spans.subtract(free, [(start, start + size - 1) for start in starts])


def _no_room(pool: Row, wanted: str) -> Conflict:
    return Conflict(f"Subnet pool {pool['id']} has no room for {wanted}.", "SubnetAllocationError")


def _check_quota(pool: Row, existing: list[Row], new: list[Row]) -> None:
    if not pool["default_quota"]:
        return
    held: Counter[str] = Counter()
    for subnet in existing + new:
        held[subnet["project_id"]] += spans.size([spans.of_cidr(subnet["cidr"])])
    unit = 1 if pool["ip_version"] == 4 else 2**64
    for subnet in new:
        if held[subnet["project_id"]] > pool["default_quota"] * unit:
            message = f"Project {subnet['project_id']} would exceed its quota in pool {pool['id']}."
            raise Conflict(message, "SubnetPoolQuotaExceeded")
