"""Makes, changes and removes the ports that routers and floating IPs own."""

from sqlalchemy import bindparam, select

from kaon.errors import BadRequest, Conflict
from kaon.networking import spans
from kaon.networking.networks.resource import NETWORKS
from kaon.networking.ports import owners, rules
from kaon.networking.ports.resource import PORTS
from kaon.networking.ports.tables import ports
from kaon.networking.routers import topology
from kaon.networking.routers.tables import floating_ips, router_ports, routers
from kaon.networking.sharing import grants
from kaon.rest import reading, writing
from kaon.rest.context import Context
from kaon.rest.policy import ADMIN, MEMBER
from kaon.store.transaction import Row

# Each router or floating IP makes its ports one by one, while other writers wait.
MAX_BULK = 500

_ROUTERS_OUT_THROUGH = (
    select(router_ports.c.router_id)
    .join_from(router_ports, ports)
    .where(ports.c.network_id == bindparam("network_id"), router_ports.c.is_gateway)
)


def check_external(ctx: Context, network: Row) -> None:
    open_to = grants.targets(ctx, network["id"], grants.EXTERNAL)
    is_granted = open_to & {grants.EVERYONE, ctx.caller.project_id}
    if not (is_granted or (open_to and (ADMIN | MEMBER).allows(ctx.caller, network))):
        raise BadRequest(f"Network {network['id']} is not an external network.", "BadRequest")


def external_network(ctx: Context, network_id: str) -> Row:
    """Held, and external to the caller."""
    check_external(ctx, network := reading.hold(ctx, NETWORKS, network_id))
    return network


def create(ctx: Context, network: Row, **fields: object) -> Row:
    port = writing.draft(ctx, PORTS, {"network_id": network["id"], "parent": network, **fields})
    writing.insert(ctx, PORTS, [port])
    if port["ip_allocation"] == "deferred":
        message = f"Network {network['id']} is routed, so name the subnet to take an address from."
        raise BadRequest(message, "BadRequest")
    return port


def change(ctx: Context, port_id: str, given: Row) -> None:
    port = reading.hold(ctx, PORTS, port_id, as_admin=True)
    writing.change(ctx, PORTS, port, given, by_owner=True)


def delete(ctx: Context, port_id: str) -> None:
    port = reading.hold(ctx, PORTS, port_id, as_admin=True)
    ctx.tx.delete(router_ports, port_id=port_id)  # which makes it a port like any other
    rules.delete(ctx, port)
    ctx.tx.delete(ports, id=port_id)
    ctx.tx.mark(PORTS.name, [port_id])


def link(ctx: Context, router: Row, port_id: str, position: int, *, is_gateway: bool) -> None:
    row = {"port_id": port_id, "router_id": router["id"], "is_gateway": is_gateway}
    ctx.tx.insert(router_ports, [row | {"position": position, "bfd": {}, "uplink_answers": True}])


def address_waiting_gateways(ctx: Context, subnet: Row) -> None:
    """A new subnet serves the gateways on its held network that lack its IP version."""
    if subnet["service_types"] and owners.GATEWAY not in subnet["service_types"]:
        return
    on_network = ctx.tx.scalars(_ROUTERS_OUT_THROUGH, network_id=subnet["network_id"])
    their_routers = list(ctx.tx.by_id(routers, on_network).values())
    topology.load(ctx.tx, their_routers)
    waiting = [
        gateway
        for router in their_routers
        # One project's clash must not keep an admin from adding the subnet.
        if _fits(subnet, router)
        for gateway in router["gateways"]
        if gateway["network_id"] == subnet["network_id"]
        and gateway["segment_id"] == subnet["segment_id"]
        and all(own["ip_version"] != subnet["ip_version"] for own in topology.subnets_of([gateway]))
    ]
    room = spans.size(map(spans.of_pool, subnet["allocation_pools"]))
    for gateway in waiting[:room]:
        wanted = [*topology.plain_addresses(gateway), {"subnet_id": subnet["id"]}]
        change(ctx, gateway["id"], {"fixed_ips": wanted})


def check_router(ctx: Context, router: Row) -> None:
    """After its ports changed: load them again, and check that the whole still holds together."""
    topology.load(ctx.tx, [router])
    _check_no_overlap(router)
    for route in router["routes"]:
        if not topology.paths_to(router, route["nexthop"]):
            raise Conflict(
                f"Router {router['id']} needs that subnet for its route to {route['destination']}"
                f" via {route['nexthop']}. Remove the route first.",
                "RouterInterfaceInUseByRoute",
            )
    networks = {gateway["network_id"] for gateway in router["gateways"]}
    for floating in ctx.tx.find(floating_ips, router_id=router["id"]):
        if floating["floating_network_id"] not in networks:
            raise Conflict(
                f"Router {router['id']} needs a gateway on network"
                f" {floating['floating_network_id']} for floating IP {floating['id']}.",
                "RouterExternalGatewayInUseByFloatingIp",
            )
        topology.check_can_carry(router, floating)


def _check_no_overlap(router: Row) -> None:
    """Gateways may share a subnet with each other, and nothing else may overlap."""
    outside = {subnet["id"]: subnet for subnet in topology.subnets_of(router["gateways"])}
    inside = [
        subnet
        for port in router["interfaces"]
        for subnet in {s["id"]: s for s in topology.subnets_of([port])}.values()
    ]
    if overlap := spans.find_cidr_overlap(s["cidr"] for s in [*outside.values(), *inside]):
        message = f"Cidr {overlap[1]} overlaps with cidr {overlap[0]} on router {router['id']}."
        raise BadRequest(message, "BadRequest")


def _fits(subnet: Row, router: Row) -> bool:
    own = {
        s["id"]: s["cidr"] for s in topology.subnets_of(router["interfaces"] + router["gateways"])
    }
    return not spans.find_cidr_overlap((own | {subnet["id"]: subnet["cidr"]}).values())
