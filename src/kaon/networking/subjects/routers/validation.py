"""What must hold among a router's ports, its routes and its floating IPs."""

from collections.abc import Sequence

from kaon.errors import BadRequest, Conflict
from kaon.networking.model import spans
from kaon.networking.model.context import Context
from kaon.networking.model.routers import FLOATING_IPS, FloatingIp, Router
from kaon.networking.model.subnets import Route
from kaon.networking.model.topology import Topology, subnets_under, topology_of
from kaon.store.transaction import Transaction


def check_ports(tx: Transaction, router: Router) -> Topology:
    """After its ports changed. Returns it as it now is."""
    topology = topology_of(tx, router)
    # Gateways may share a subnet with each other, and nothing else may overlap.
    sides = [topology.gateways, *([interface] for interface in topology.interfaces)]
    cidrs = (subnet.cidr for side in sides for subnet in subnets_under(side).values())
    if overlap := spans.find_cidr_overlap(cidrs):
        message = f"Cidr {overlap[1]} overlaps with cidr {overlap[0]} on router {router.id}."
        raise BadRequest(message, "BadRequest")
    for route in router.routes:
        if not topology.paths_to(route.nexthop):
            raise Conflict(
                f"Router {router.id} needs that subnet for its route to {route.destination}"
                f" via {route.nexthop}. Remove the route first.",
                "RouterInterfaceInUseByRoute",
            )
    for floating in FLOATING_IPS.find(tx, router_id=router.id):
        if not topology.gateways_on(floating.floating_network_id):
            raise Conflict(
                f"Router {router.id} needs a gateway on network"
                f" {floating.floating_network_id} for floating IP {floating.id}.",
                "RouterExternalGatewayInUseByFloatingIp",
            )
        check_can_carry(topology, floating)
    return topology


def check_can_carry(topology: Topology, floating: FloatingIp) -> None:
    """Among other gateways, OVN cannot keep a floating IP to two of them and use both."""
    if 1 < len(topology.gateways_for(floating)) < len(topology.gateways):
        raise Conflict(
            f"Floating IP {floating.floating_ip_address} would lose replies on router"
            f" {topology.router.id}, which has several gateways beside it and others elsewhere."
            " Keep one gateway on its subnet, or none elsewhere.",
            "FloatingIPGatewayLayoutNotSupported",
        )


def check_routes(ctx: Context, router: Router, routes: Sequence[Route]) -> None:
    if len(routes) > (limit := ctx.settings.max_routes):
        raise BadRequest(f"A router takes at most {limit} routes.", "RoutesExhausted")
    topology = topology_of(ctx.tx, router)
    own = {address.ip_address for port in topology.ports for address in port.addresses}
    for route in routes:
        if spans.version(route.nexthop) != spans.version(route.destination):
            reason = "it is of another IP version"
        elif not topology.paths_to(route.nexthop):
            reason = "the nexthop is not connected with the router"
        elif route.nexthop in own:
            reason = "the nexthop is the router itself"
        else:
            continue
        message = f"Invalid route to {route.destination} via {route.nexthop}: {reason}."
        raise BadRequest(message, "InvalidRoutes")
