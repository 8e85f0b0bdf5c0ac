"""Makes, changes and removes the ports that routers and floating IPs own."""

from sqlalchemy import bindparam, select

from kaon.errors import BadRequest
from kaon.networking.model import spans
from kaon.networking.model.context import Context
from kaon.networking.model.networks import NETWORKS, Network
from kaon.networking.model.port_addresses import LocatedPort
from kaon.networking.model.ports import GATEWAY, PORTS, Port, PortDraft, PortPatch, WantedIp
from kaon.networking.model.rbac import EVERYONE, EXTERNAL
from kaon.networking.model.routers import ROUTER_LINKS
from kaon.networking.model.subnets import Subnet
from kaon.networking.model.topology import Topology, subnets_under, topologies_by_id
from kaon.networking.operations import ports
from kaon.networking.subjects import rbac
from kaon.rest.policy import ADMIN, MEMBER, Target

# Each router or floating IP makes its ports one by one, while other writers wait.
MAX_BULK = 500

_ROUTERS_OUT_THROUGH = (
    select(ROUTER_LINKS.c.router_id)
    .join_from(ROUTER_LINKS.sql, PORTS.sql)
    .where(PORTS.c.network_id == bindparam("network_id"), ROUTER_LINKS.c.is_gateway)
)


def check_external(ctx: Context, network: Network) -> None:
    open_to = rbac.targets(ctx.tx, network.id, EXTERNAL)
    is_own = (ADMIN | MEMBER).allows(ctx.caller, Target(network.project_id))
    if not (open_to & {EVERYONE, ctx.caller.project_id} or (open_to and is_own)):
        raise BadRequest(f"Network {network.id} is not an external network.", "BadRequest")


def create_external(ctx: Context, draft: PortDraft) -> Port:
    """On a network that must be external to the caller."""
    check_external(ctx, network := NETWORKS.hold(ctx, draft.network_id))
    return create(ctx, draft, network)


def create(ctx: Context, draft: PortDraft, held: Network) -> Port:
    [port] = ports.create(ctx, [draft], {held.id: held})
    if port.ip_allocation == "deferred":
        message = f"Network {held.id} is routed, so name the subnet to take an address from."
        raise BadRequest(message, "BadRequest")
    return port


def update(ctx: Context, port_id: str, patch: PortPatch) -> None:
    ports.update(ctx, PORTS.hold(ctx, port_id, as_admin=True), patch, by_router=True)


def add_address(ctx: Context, port: LocatedPort, wanted: WantedIp) -> None:
    update(ctx, port.id, PortPatch(fixed_ips=(*(ip.wanted for ip in port.fixed_ips), wanted)))


def delete(ctx: Context, port_id: str) -> None:
    port = PORTS.hold(ctx, port_id, as_admin=True)
    ROUTER_LINKS.delete(ctx.tx, port_id=port_id)  # which makes it a port like any other
    ports.delete(ctx, port)


def address_waiting_gateways(ctx: Context, subnet: Subnet) -> None:
    """A new subnet serves the gateways on its held network that lack its IP version."""
    if subnet.service_types and GATEWAY not in subnet.service_types:
        return
    router_ids = ctx.tx.scalars(_ROUTERS_OUT_THROUGH, network_id=subnet.network_id)
    waiting = [
        gateway
        for topology in topologies_by_id(ctx.tx, router_ids).values()
        # One project's clash must not keep an admin from adding the subnet.
        if _fits(subnet, topology)
        for gateway in topology.gateways_on(subnet.network_id)
        if gateway.port.segment_id == subnet.segment_id
        and all(own.ip_version != subnet.ip_version for own in gateway.subnets)
    ]
    for gateway in waiting[: spans.size(subnet.pool_spans)]:
        add_address(ctx, gateway, WantedIp(subnet_id=subnet.id))


def _fits(subnet: Subnet, topology: Topology) -> bool:
    subnets = subnets_under(topology.ports) | {subnet.id: subnet}
    return not spans.find_cidr_overlap(each.cidr for each in subnets.values())
