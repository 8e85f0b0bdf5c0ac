"""Subnet pools."""

from collections.abc import Iterable
from typing import Any

from sqlalchemy import bindparam, select

from kaon.errors import BadRequest, Conflict, InvalidInput
from kaon.networking import quotas, spans
from kaon.networking.sharing import grants
from kaon.networking.subnet_pools.address_scopes import ADDRESS_SCOPES
from kaon.networking.subnet_pools.tables import subnet_pool_tags, subnet_pools
from kaon.networking.subnets.tables import subnets
from kaon.rest import inputs, reading, standard, tags, values, writing
from kaon.rest.context import Context
from kaon.rest.policy import ADMIN, ANYONE, MEMBER
from kaon.rest.resource import REQUIRED, Action, Field, Operation, Resource
from kaon.settings import Span
from kaon.store.transaction import Row

_LENGTHS = ("min_prefixlen", "default_prefixlen", "max_prefixlen")

# A subnet of another pool that shares a network with one of this pool's.
_neighbour = subnets.alias()
_NEIGHBOUR = (
    select(_neighbour.c.network_id)
    .join_from(subnets, _neighbour, _neighbour.c.network_id == subnets.c.network_id)
    .where(
        subnets.c.subnetpool_id == bindparam("id"),
        _neighbour.c.subnetpool_id != bindparam("id"),
        _neighbour.c.ip_version == subnets.c.ip_version,
    )
    .limit(1)
)


def _spans(prefixes: Iterable[str]) -> list[Span]:
    return [spans.of_cidr(prefix) for prefix in prefixes]


def create(ctx: Context, pools: list[Row]) -> None:
    quotas.claim(ctx, "subnetpool", pools)
    for pool in pools:
        if not pool["prefixes"]:
            raise BadRequest("A subnet pool needs a prefix.", "EmptySubnetPoolPrefixList")
        pool["ip_version"] = version = spans.version(pool["prefixes"][0])
        pool["prefixes"] = _compact(pool, pool["prefixes"])
        pool.setdefault("min_prefixlen", {4: 8, 6: 64}[version])
        pool.setdefault("max_prefixlen", {4: 32, 6: 128}[version])
        pool.setdefault("default_prefixlen", pool["min_prefixlen"])
        if pool["shared"]:
            grants.open_to_everyone(ctx, "subnetpool", pool)
        _check_lengths(pool)
        _check_default(ctx, pool)
        _join_scope(ctx, pool)
        ctx.tx.insert(subnet_pools, [pool])
    for pool in {pool["address_scope_id"]: pool for pool in pools}.values():
        _check_no_overlap(ctx, pool)


def update(ctx: Context, pool: Row, changes: Row) -> None:
    if "prefixes" in changes:
        changes["prefixes"] = _compact(pool, changes["prefixes"])
        if spans.subtract(_spans(pool["prefixes"]), _spans(changes["prefixes"])):
            raise BadRequest(
                "The new prefixes must cover the old ones. To shrink a pool, use remove_prefixes.",
                "IllegalSubnetPoolPrefixUpdate",
            )
    changed = pool | changes
    _check_lengths(changed)
    _check_default(ctx, changed)
    if "address_scope_id" in changes:
        if network_id := ctx.tx.scalar(_NEIGHBOUR, id=pool["id"]):
            raise BadRequest(
                f"Network {network_id} would have subnets in two address scopes.",
                "NetworkAddressScopeAffinityError",
            )
        _join_scope(ctx, changed)
    elif "prefixes" in changes:
        _check_may_grow(ctx, changed)
    if changes.keys() & {"address_scope_id", "prefixes"}:
        _check_no_overlap(ctx, changed)


def delete(ctx: Context, pool: Row) -> None:
    if ctx.tx.get(subnets, subnetpool_id=pool["id"]):
        raise BadRequest(f"Subnet pool {pool['id']} still has subnets.", "SubnetPoolDeleteError")
    grants.forget(ctx, pool)


def add_prefixes(ctx: Context, pool: Row, body: Any) -> Row:
    writing.change(ctx, SUBNET_POOLS, pool, {"prefixes": pool["prefixes"] + _given(pool, body)})
    return {"prefixes": pool["prefixes"]}


def remove_prefixes(ctx: Context, pool: Row, body: Any) -> Row:
    remaining = spans.subtract(_spans(pool["prefixes"]), _spans(_given(pool, body)))
    in_use = [subnet["cidr"] for subnet in ctx.tx.find(subnets, subnetpool_id=pool["id"])]
    if lost := spans.as_cidrs(spans.subtract(_spans(in_use), remaining), pool["ip_version"]):
        message = f"{lost[0]} cannot leave the pool: a subnet uses it."
        raise BadRequest(message, "IllegalSubnetPoolPrefixUpdate")
    prefixes = {"prefixes": spans.as_cidrs(remaining, pool["ip_version"])}
    standard.save(ctx, subnet_pools, pool, prefixes)
    return prefixes


def check_scope_is_open(ctx: Context, pool: Row, targets: set[str]) -> None:
    """Whoever a pool is shared with must be able to use its address scope."""
    if scope_id := pool["address_scope_id"]:
        scope = reading.fetch(ctx, ADDRESS_SCOPES, scope_id, as_admin=True)
        open_to = grants.targets(ctx, scope_id) | {scope["project_id"]}
        if grants.EVERYONE not in open_to and (shut_out := targets - open_to):
            raise InvalidInput(
                f"Address scope {scope_id} is not shared with {min(shut_out)}, so its subnet pool"
                " cannot be. Share the scope first."
            )


def _given(pool: Row, body: Any) -> list[str]:
    listed = inputs.unwrap(body, "prefixes", list)
    return _compact(pool, inputs.parse_value("prefixes", _PREFIXES, listed))


def _compact(pool: Row, prefixes: list[str]) -> list[str]:
    if any(spans.version(prefix) != pool["ip_version"] for prefix in prefixes):
        raise BadRequest("A subnet pool cannot mix IPv4 and IPv6.", "PrefixVersionMismatch")
    return spans.as_cidrs(_spans(prefixes), pool["ip_version"])


def _check_lengths(pool: Row) -> None:
    lengths = [*(pool[name] for name in _LENGTHS), {4: 32, 6: 128}[pool["ip_version"]]]
    if lengths != sorted(lengths):
        needed = " <= ".join(f"{name} ({pool[name]})" for name in _LENGTHS)
        message = f"A subnet pool needs {needed} <= {lengths[-1]}."
        raise BadRequest(message, "IllegalSubnetPoolPrefixBounds")


def _check_default(ctx: Context, pool: Row) -> None:
    if pool["is_default"]:
        ctx.tx.lock_name("default subnet pool")
        other = ctx.tx.get(subnet_pools, is_default=True, ip_version=pool["ip_version"])
        if other and other["id"] != pool["id"]:
            raise InvalidInput(f"Subnet pool {other['id']} is the default for this IP version.")


def _join_scope(ctx: Context, pool: Row) -> None:
    if not (scope_id := pool["address_scope_id"]):
        return
    scope = reading.hold(ctx, ADDRESS_SCOPES, scope_id)
    if scope["ip_version"] != pool["ip_version"]:
        raise BadRequest(
            f"Address scope {scope_id} is for IPv{scope['ip_version']}.",
            "IllegalSubnetPoolIpVersionAssociationToAddressScope",
        )
    check_scope_is_open(ctx, pool, grants.targets(ctx, pool["id"]))


def _check_may_grow(ctx: Context, pool: Row) -> None:
    if scope_id := pool["address_scope_id"]:
        scope = reading.hold(ctx, ADDRESS_SCOPES, scope_id, as_admin=True)
        if not (ADMIN | MEMBER).allows(ctx.caller, scope):
            message = f"Only the owner of address scope {scope_id} may grow the pools in it."
            raise BadRequest(message, "IllegalSubnetPoolUpdate")


def _check_no_overlap(ctx: Context, pool: Row) -> None:
    """Among all the pools of its scope, which the caller holds."""
    if not (scope_id := pool["address_scope_id"]):
        return
    in_scope = {
        other["id"]: other for other in ctx.tx.find(subnet_pools, address_scope_id=scope_id)
    }
    prefixes = (p for each in (in_scope | {pool["id"]: pool}).values() for p in each["prefixes"])
    if spans.find_overlap(_spans(prefixes)):
        raise Conflict(
            f"A prefix overlaps another subnet pool of address scope {scope_id}.",
            "AddressScopePrefixConflict",
        )


def _lengths_as_text(_: Context, pools: list[Row]) -> None:
    for pool in pools:  # as Neutron sends them
        pool.update({name: str(pool[name]) for name in _LENGTHS})


def _length(name: str, about: str) -> Field:
    parse = values.integer(0, 128)
    return Field(name, about, parse, create=ANYONE, update=ANYONE, load=_lengths_as_text)


_PREFIXES = values.list_of(values.cidr, unique=False)

SUBNET_POOLS = Resource(
    "subnetpool",
    "Prefixes that subnets take their CIDRs from, without overlap.",
    subnet_pools,
    [
        *standard.owned_fields(subnet_pools),
        standard.NAME,
        Field(
            "prefixes", "CIDRs, merged.", _PREFIXES, create=ANYONE, update=ANYONE, default=REQUIRED
        ),
        Field("ip_version", "That of the prefixes."),
        _length("min_prefixlen", "By default 8, or 64 for IPv6."),
        _length("default_prefixlen", "By default `min_prefixlen`."),
        _length("max_prefixlen", "By default 32, or 128 for IPv6."),
        Field(
            "default_quota",
            "How many addresses, or /64s for IPv6, one project may take.",
            values.optional(values.integer(0, 2**63 - 1)),
            create=ANYONE,
            update=ANYONE,
            default=None,
        ),
        standard.switch("is_default", "Serves `use_default_subnetpool`.", False, ADMIN),
        Field(
            "shared",
            "Whether the caller's project may use it.",
            values.boolean,
            create=ADMIN,
            default=False,
            sql=grants.is_shared(subnet_pools.c.id),
        ),
        Field(
            "address_scope_id",
            "The scope that it belongs to.",
            values.optional(values.uuid),
            create=ANYONE,
            update=ANYONE,
            default=None,
        ),
        tags.field(subnet_pool_tags),
    ],
    create=Operation(create),
    update=Operation(update),
    delete=Operation(delete),
    actions=[Action("add_prefixes", add_prefixes), Action("remove_prefixes", remove_prefixes)],
    visible=grants.is_owned_or_granted(subnet_pools),
    tags=subnet_pool_tags,
    not_found_kind="SubnetPoolNotFound",
)
