"""Gives a project a network with a way out, as Nova asks when a server's networks are `auto`."""

from typing import NamedTuple

from kaon.errors import BadRequest, Conflict
from kaon.networking.model.auto_topologies import AUTO_TOPOLOGIES, AutoTopology
from kaon.networking.model.context import Context
from kaon.networking.model.networks import NETWORKS, NetworkDraft
from kaon.networking.model.ports import PORTS
from kaon.networking.model.routers import ROUTER_LINKS, ROUTERS, RouterDraft, WantedGateway
from kaon.networking.model.subnet_pools import SUBNET_POOLS, SubnetPool
from kaon.networking.model.subnets import SubnetDraft
from kaon.networking.operations import networks, router_interfaces, routers, subnets

NETWORK_NAME, ROUTER_NAME = "auto_allocated_network", "auto_allocated_router"


class Defaults(NamedTuple):
    external_network_id: str
    pools: list[SubnetPool]


def defaults(ctx: Context) -> Defaults:
    """What a topology is made from."""
    if not (external := NETWORKS.get(ctx.tx, is_default=True)):
        raise _failure(
            "No default router:external network. Mark one with `openstack network set --default`."
        )
    marked = sorted(SUBNET_POOLS.find(ctx.tx, is_default=True), key=lambda pool: pool.ip_version)
    if not (pools := [pool for pool in marked if SUBNET_POOLS.is_seen(ctx, pool.id)]):
        raise _failure(
            "No default subnetpools defined. Make one with `openstack subnet pool create --default"
            " --share`."
        )
    return Defaults(external.id, pools)


def ensure(ctx: Context, project_id: str) -> AutoTopology:
    ctx.tx.lock_name(f"topology {project_id}")
    if found := AUTO_TOPOLOGIES.get(ctx.tx, project_id=project_id):
        return found
    try:
        made = _build(ctx, project_id, defaults(ctx))
    except BadRequest as error:  # the request is sound, and Nova takes only a 409 for this
        raise _failure(str(error)) from None
    AUTO_TOPOLOGIES.insert(ctx.tx, [made])
    return made


def delete(ctx: Context, project_id: str) -> None:
    """All of it or, if the project has built on it, none."""
    tx = ctx.tx
    tx.lock_name(f"topology {project_id}")
    if not (topology := AUTO_TOPOLOGIES.get(tx, project_id=project_id)):
        return
    ROUTERS.lock(tx, [topology.router_id])
    if router := ROUTERS.get(tx, id=topology.router_id):
        port_ids = [link.port_id for link in ROUTER_LINKS.find(tx, router_id=router.id)]
        ports = PORTS.by_id(tx, port_ids).values()
        NETWORKS.lock(tx, {topology.network_id, *(port.network_id for port in ports)})
        for port in (port for port in ports if port.network_id == topology.network_id):
            router_interfaces.remove(ctx, router, "", port.id)
            router = ROUTERS.fetch(ctx, router.id, as_admin=True)
        routers.delete(ctx, router)
    networks.delete(ctx, NETWORKS.hold(ctx, topology.network_id, as_admin=True))


def _build(ctx: Context, project_id: str, made_from: Defaults) -> AutoTopology:
    """The router comes first, so that the external network is locked before the pools."""
    gateway = WantedGateway(network_id=made_from.external_network_id)
    router = RouterDraft(project_id=project_id, name=ROUTER_NAME, external_gateway_info=gateway)
    routers.create(ctx, [router])
    network = NetworkDraft(project_id=project_id, name=NETWORK_NAME)
    networks.create(ctx, [network])
    drafts = [
        SubnetDraft(
            project_id=project_id,
            name=f"auto_allocated_subnet_v{pool.ip_version}",
            network_id=network.id,
            ip_version=pool.ip_version,
            subnetpool_id=pool.id,
        )
        for pool in made_from.pools
    ]
    subnets.create(ctx, drafts, NETWORKS.by_id(ctx.tx, [network.id]))
    for subnet in drafts:
        router_interfaces.add(ctx, ROUTERS.fetch(ctx, router.id, as_admin=True), subnet.id, "")
    return AutoTopology(project_id=project_id, network_id=network.id, router_id=router.id)


def _failure(reason: str) -> Conflict:
    return Conflict(f"Deployment error: {reason}", "AutoAllocationFailure")
