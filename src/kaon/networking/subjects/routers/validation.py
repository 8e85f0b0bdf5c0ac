"""What must hold among a router's ports, its routes and its floating IPs."""

from collections.abc import Collection, Sequence
from typing import NamedTuple

from sqlalchemy import bindparam, select

from kaon.errors import BadRequest, Conflict
from kaon.networking.model import spans
from kaon.networking.model.context import Context
from kaon.networking.model.port_addresses import FIXED_IPS
from kaon.networking.model.port_forwardings import FORWARDS_PORTS, PORT_FORWARDINGS, link_number
from kaon.networking.model.routers import FLOATING_IPS, ROUTER_LINKS, FloatingIp, Router
from kaon.networking.model.subnets import SUBNETS, Route
from kaon.networking.model.topology import Topology, outside_of
from kaon.networking.subjects import quotas
from kaon.store.schema import among
from kaon.store.transaction import Transaction

_LINKED = (
    select(*ROUTER_LINKS.c["router_id", "is_gateway", "port_id"], FIXED_IPS.c.ip_address)
    .add_columns(*SUBNETS.c["id", "cidr"])
    .join_from(ROUTER_LINKS.sql, FIXED_IPS.sql, FIXED_IPS.c.port_id == ROUTER_LINKS.c.port_id)
    .join(SUBNETS.sql)
    .where(among(ROUTER_LINKS.c.router_id, "ids"))
)
_FORWARDING = select(FLOATING_IPS.sql).where(
    FLOATING_IPS.c.router_id == bindparam("router_id"), FORWARDS_PORTS
)


class Connected(NamedTuple):
    """What a router's ports are on, which is much less to read than the ports."""

    # By port and subnet. Gateways may share a subnet with each other, so they count as one port.
    cidrs: dict[tuple[str | None, str], str]
    addresses: set[str]

    def neighbours(self) -> spans.CidrMap[bool]:
        return spans.CidrMap(dict.fromkeys(self.cidrs.values(), True))


def connected(tx: Transaction, router_ids: Collection[str]) -> dict[str, Connected]:
    found = {router_id: Connected({}, set()) for router_id in router_ids}
    for key, is_gateway, port_id, address, subnet_id, cidr in tx.tuples(_LINKED, ids=found):
        cidrs, addresses = found[key]
        cidrs[None if is_gateway else port_id, subnet_id] = cidr
        addresses.add(address)
    return found


def check_subnets(tx: Transaction, router: Router) -> None:
    """After its ports changed."""
    own = connected(tx, [router.id])[router.id]
    if overlap := spans.find_cidr_overlap(own.cidrs.values()):
        message = f"Cidr {overlap[1]} overlaps with cidr {overlap[0]} on router {router.id}."
        raise BadRequest(message, "BadRequest")
    if not router.routes:
        return
    neighbours = own.neighbours()
    for route in router.routes:
        if not neighbours.find(route.nexthop):
            raise Conflict(
                f"Router {router.id} needs that subnet for its route to {route.destination}"
                f" via {route.nexthop}. Remove the route first.",
                "RouterInterfaceInUseByRoute",
            )


def check_floating_ips(tx: Transaction, router: Router) -> None:
    """After its gateways changed."""
    topology = outside_of(tx, router)
    floating_ips = FLOATING_IPS.find(tx, router_id=router.id)
    for floating in floating_ips:
        if not topology.gateways_on(floating.floating_network_id):
            raise Conflict(
                f"Router {router.id} needs a gateway on network"
                f" {floating.floating_network_id} for floating IP {floating.id}.",
                "RouterExternalGatewayInUseByFloatingIp",
            )
        if floating.port_id:
            check_can_carry(topology, floating)
    check_can_forward(tx, topology)
    if len(topology.gateways) > 1:
        check_not_forwarded_to(tx, floating_ips)


def check_not_forwarded_to(tx: Transaction, floating_ips: Collection[FloatingIp]) -> None:
    """With several gateways, all that leaves a forwarded port gets the forwarding's address."""
    by_target = {(f.port_id, f.fixed_ip_address): f for f in floating_ips if f.port_id}
    port_ids = {port_id for port_id, _ in by_target}
    for each in PORT_FORWARDINGS.find_among(tx, "internal_port_id", port_ids):
        if floating := by_target.get((each.internal_port_id, each.internal_ip_address)):
            raise BadRequest(
                f"On a router with several gateways, {each.internal_ip_address} cannot have both"
                f" floating IP {floating.floating_ip_address} and the port forwardings of floating"
                f" IP {each.floatingip_id}. Remove one or the other.",
                "PortHasPortForwarding",
            )


def check_can_forward(tx: Transaction, topology: Topology) -> None:
    """With several gateways, each floating IP with port forwardings needs a link of its own."""
    if len(topology.gateways) < 2:
        return
    by_link: dict[int, FloatingIp] = {}
    for floating in FLOATING_IPS.all(tx, _FORWARDING, router_id=topology.router.id):
        if (other := by_link.setdefault(link_number(floating), floating)) is not floating:
            raise Conflict(
                f"Router {topology.router.id} has several gateways, so it cannot forward ports of"
                f" both {other.floating_ip_address} and {floating.floating_ip_address}, whose last"
                " 23 bits are the same. Use another floating IP.",
                "FloatingIPGatewayLayoutNotSupported",
            )


def check_can_carry(topology: Topology, floating: FloatingIp) -> None:
    """Among other gateways, OVN cannot keep a floating IP to two of them and use both."""
    if (count := len(topology.gateways)) > 2 and 1 < len(topology.gateways_for(floating)) < count:
        raise Conflict(
            f"Floating IP {floating.floating_ip_address} would lose replies on router"
            f" {topology.router.id}, which has several gateways beside it and others elsewhere."
            " Keep one gateway on its subnet, or none elsewhere.",
            "FloatingIPGatewayLayoutNotSupported",
        )


def check_routes(ctx: Context, router: Router, routes: Sequence[Route]) -> None:
    quotas.check_routes(ctx, router.project_id, len(routes))
    own = connected(ctx.tx, [router.id])[router.id]
    neighbours = own.neighbours()
    for route in routes:
        if spans.version(route.nexthop) != spans.version(route.destination):
            reason = "it is of another IP version"
        elif not neighbours.find(route.nexthop):
            reason = "the nexthop is not connected with the router"
        elif route.nexthop in own.addresses:
            reason = "the nexthop is the router itself"
        else:
            continue
        message = f"Invalid route to {route.destination} via {route.nexthop}: {reason}."
        raise BadRequest(message, "InvalidRoutes")
