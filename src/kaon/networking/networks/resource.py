"""Networks."""

from collections import defaultdict

from sqlalchemy import ColumnElement, literal, select

from kaon.errors import Conflict, InvalidInput
from kaon.networking import allocator, quotas
from kaon.networking.bandwidth import claims
from kaon.networking.networks.tables import network_tags, networks
from kaon.networking.ports.tables import ports
from kaon.networking.qos import attachment
from kaon.networking.routers import guards
from kaon.networking.security import groups
from kaon.networking.segments import ids, provider
from kaon.networking.segments.tables import segments
from kaon.networking.sharing import grants
from kaon.networking.subnet_pools.tables import subnet_pools
from kaon.networking.subnets.tables import subnets
from kaon.rest import standard, tags, values
from kaon.rest.context import Context
from kaon.rest.policy import ADMIN, ADVSVC, ANYONE, SERVICE
from kaon.rest.resource import CALLER_PROJECT, Changes, Field, Operation, Resource
from kaon.store.schema import among
from kaon.store.transaction import Row

MIN_MTU = {4: 68, 6: 1280}

_SUBNETS = (
    select(
        *subnets.c["id", "network_id", "ip_version", "segment_id"], subnet_pools.c.address_scope_id
    )
    .outerjoin_from(subnets, subnet_pools)
    .where(among(subnets.c.network_id, "ids"))
    .order_by(subnets.c.position)
)


def create(ctx: Context, rows: list[Row]) -> None:
    free = ids.Ids(ctx)
    quotas.claim(ctx, "network", rows)
    attachment.check(ctx, rows)
    new_segments = []
    for network in rows:
        if "qos_policy_id" not in network:
            network["qos_policy_id"] = attachment.default_for(ctx, network["project_id"])
        own = provider.take(ctx, free, network)
        network["mtu"] = _fit_mtu(ctx, network.get("mtu"), own)
        new_segments += own
        if network["shared"]:
            grants.open_to_everyone(ctx, "network", network)
        if network["router:external"]:
            grants.open_to_everyone(ctx, "network", network, grants.EXTERNAL)
    ctx.tx.insert(networks, rows)
    ctx.tx.insert(segments, new_segments)
    for network in rows:
        _check_default(ctx, network)
    for project_id in sorted({network["project_id"] for network in rows}):
        groups.ensure_default(ctx, project_id)


def update(ctx: Context, network: Row, changes: Changes) -> None:
    provider.update(ctx, network, changes)
    if "qos_policy_id" in changes:
        attachment.check_change(ctx, network, changes)
        claims.follow_network(ctx, network["id"], changes["qos_policy_id"])
    if "mtu" in changes:
        own = ctx.tx.find(segments, network_id=network["id"])
        changes["mtu"] = _fit_mtu(ctx, changes["mtu"] or (0 if own else network["mtu"]), own)
        for subnet in ctx.tx.find(subnets, network_id=network["id"]):
            check_carries(network | changes, subnet["ip_version"])
    grants.follow_shared(ctx, "network", network, changes, "InvalidSharedSetting")
    if changes.get("router:external"):
        grants.open_to_everyone(ctx, "network", network, grants.EXTERNAL)
    elif "router:external" in changes:
        lost = grants.targets(ctx, network["id"], grants.EXTERNAL)
        grants.revoke(ctx, "network", network, grants.EXTERNAL, lost, "ExternalNetworkInUse")
        changes.setdefault("is_default", False)
    if "is_default" in changes:
        _check_default(ctx, network | changes)


def delete(ctx: Context, network: Row) -> None:
    guards.before_network_delete(ctx, network)
    if port := ctx.tx.get(ports, network_id=network["id"]):
        raise Conflict(
            f"Network {network['id']} cannot be deleted. There are one or more ports still in use"
            f" on the network, such as {port['id']}.",
            "NetworkInUse",
        )
    subnet_ids = [subnet["id"] for subnet in ctx.tx.find(subnets, network_id=network["id"])]
    own_segments = ctx.tx.find(segments, network_id=network["id"])
    allocator.forget(ctx.tx, subnet_ids)
    ctx.tx.delete(subnets, network_id=network["id"])  # before the segments that they refer to
    ids.release(ctx.tx, own_segments)
    grants.forget(ctx, network)
    ctx.tx.mark("subnet", subnet_ids)
    ctx.tx.mark("segment", (segment["id"] for segment in own_segments))


def is_callers(network_id: ColumnElement[str]) -> ColumnElement[bool]:
    return network_id.in_(select(networks.c.id).where(networks.c.project_id == CALLER_PROJECT))


def check_carries(network: Row, ip_version: int) -> None:
    if network["mtu"] < (needed := MIN_MTU[ip_version]):
        raise Conflict(
            f"IPv{ip_version} needs MTU {needed} on network {network['id']}, not {network['mtu']}.",
            "NetworkMTUSubnetConflict",
        )


def _fit_mtu(ctx: Context, wanted: int | None, own_segments: list[Row]) -> int:
    limit = min((ids.max_mtu(ctx.settings, segment) for segment in own_segments), default=65535)
    if wanted and wanted > limit:
        raise InvalidInput(f"Requested MTU is too big, maximum is {limit}.")
    return wanted or limit


def _check_default(ctx: Context, network: Row) -> None:
    if not network["is_default"]:
        return
    if not network["router:external"]:
        raise InvalidInput("Only an external network can be the default one.")
    ctx.tx.lock_name("default network")
    for other in ctx.tx.find(networks, is_default=True):
        if other["id"] != network["id"]:
            message = f"Network {other['id']} is the default external network already."
            raise Conflict(message, "DefaultExternalNetworkExists")


def _load_subnets(ctx: Context, rows: list[Row]) -> None:
    by_network = defaultdict(list)
    for subnet in ctx.tx.all(_SUBNETS, ids=[network["id"] for network in rows]):
        by_network[subnet["network_id"]].append(subnet)
    for network in rows:
        own = by_network[network["id"]]
        scopes = {subnet["ip_version"]: subnet["address_scope_id"] for subnet in own}
        network["subnets"] = [subnet["id"] for subnet in own]
        network["ipv4_address_scope"] = scopes.get(4)
        network["ipv6_address_scope"] = scopes.get(6)
        network["l2_adjacency"] = not any(subnet["segment_id"] for subnet in own)


NETWORKS = Resource(
    "network",
    "A layer 2 network or, with subnets on several segments, a routed one.",
    networks,
    [
        *standard.owned_fields(networks),
        standard.NAME,
        Field("status", "Always ACTIVE.", sql=literal("ACTIVE")),
        standard.switch("admin_state_up", "Information only, as in Neutron with OVN.", True),
        standard.switch(
            "shared",
            "Whether the caller's project may attach ports. Setting it opens it to all.",
            False,
            ADMIN,
            sql=grants.is_shared(networks.c.id),
        ),
        standard.switch(
            "router:external",
            "Whether it leads out of the cloud.",
            False,
            ADMIN,
            sql=grants.is_external(networks.c.id),
        ),
        standard.switch("is_default", "Marks the one default external network.", False, ADMIN),
        standard.switch("port_security_enabled", "The default for its new ports.", True),
        Field(
            "mtu",
            "By default the most that its segments carry.",
            values.integer(0),
            create=ANYONE,
            update=ANYONE,
        ),
        Field(
            "dns_domain",
            "A zone in which its ports' names are answered too.",
            values.dns_zone,
            create=ANYONE,
            update=ANYONE,
            default="",
        ),
        attachment.policy_field("For its ports that have none. By default the project's default."),
        *provider.FIELDS,
        Field("subnets", "The IDs of its subnets.", load=_load_subnets),
        Field("l2_adjacency", "False if it is routed.", load=_load_subnets),
        Field("ipv4_address_scope", "That of its IPv4 subnets' pool.", load=_load_subnets),
        Field("ipv6_address_scope", "That of its IPv6 subnets' pool.", load=_load_subnets),
        tags.field(network_tags),
    ],
    create=Operation(create),
    update=Operation(update),
    delete=Operation(delete),
    sees_all=ADMIN | SERVICE | ADVSVC,
    visible=grants.is_owned_or_granted(networks),
    tags=network_tags,
    in_ovn=True,
    extra_filters=provider.FILTERS,
)
