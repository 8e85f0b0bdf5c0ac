"""What routers and floating IPs ask of changes to the ports, subnets and networks under them."""

from collections.abc import Iterable, Sequence

from sqlalchemy import bindparam, exists, select, union_all

from kaon.errors import BadRequest, Conflict
from kaon.networking.model.context import Context
from kaon.networking.model.networks import Network
from kaon.networking.model.port_addresses import FIXED_IPS, FixedIp
from kaon.networking.model.port_forwardings import PORT_FORWARDINGS, PortForwarding
from kaon.networking.model.ports import GATEWAY, PORTS, Port
from kaon.networking.model.routers import FLOATING_IPS, ROUTER_LINKS, ROUTERS, WantedGateway
from kaon.networking.model.segments import Segment
from kaon.networking.model.subnets import SUBNETS, Subnet
from kaon.networking.subjects.ports import virtual_ips
from kaon.networking.subjects.routers import distribution
from kaon.rest.policy import ADMIN
from kaon.store.schema import among
from kaon.store.transaction import Transaction

_ROUTERS_ON_SUBNET = (
    select(ROUTERS.sql)
    .join(ROUTER_LINKS.sql)
    .join(FIXED_IPS.sql, FIXED_IPS.c.port_id == ROUTER_LINKS.c.port_id)
    .where(FIXED_IPS.c.subnet_id == bindparam("subnet_id"))
)
_ROUTER_PORTS_ON_FIRST_SEGMENT = (
    select(PORTS.c.id)
    .join_from(PORTS.sql, ROUTER_LINKS.sql)
    .where(PORTS.c.network_id == bindparam("network_id"), PORTS.c.segment_id.is_(None))
)
_forwarding = PORT_FORWARDINGS.c
# By an association or by port forwardings. Most ports have neither, and one statement shows it.
_LEADING_TO = select(FLOATING_IPS.sql).where(
    FLOATING_IPS.c.id.in_(
        union_all(
            select(FLOATING_IPS.c.id)
            .where(FLOATING_IPS.c.port_id == bindparam("port_id"))
            .correlate(None),
            select(_forwarding.floatingip_id).where(
                _forwarding.internal_port_id == bindparam("port_id")
            ),
        )
    )
)
_WITHOUT_FORWARDINGS = select(FLOATING_IPS.c.id).where(
    among(FLOATING_IPS.c.id, "ids"),
    ~exists().where(_forwarding.floatingip_id == FLOATING_IPS.c.id),
)
_NEXT_HOPS = select(SUBNETS.c.network_id, SUBNETS.c.gateway_ip).where(
    among(SUBNETS.c.network_id, "network_ids"), among(SUBNETS.c.gateway_ip, "addresses")
)


def check_claimed_routers(ctx: Context, ports: Iterable[Port]) -> None:
    """Clients would list such a port among the interfaces of another project's router."""
    if ADMIN.allows(ctx.caller):
        return
    claimants = [port for port in ports if port.is_router_interface]
    routers = ROUTERS.by_id(ctx.tx, (port.device_id for port in claimants))
    for port in claimants:
        if port.device_id in routers and routers[port.device_id].project_id != port.project_id:
            message = f"Router {port.device_id} belongs to another project."
            raise Conflict(message, "DeviceIDNotOwnedByTenant")


def check_port_change(tx: Transaction, before: Port, after: Port) -> None:
    if _set_by_owner(before) != _set_by_owner(after):
        _check_not_in_service(tx, before)


def check_address_change(
    tx: Transaction,
    port: Port,
    held: Sequence[FixedIp],
    wanted: Sequence[FixedIp],
    *,
    by_router: bool,
) -> None:
    kept = {ip.ip_address for ip in wanted}
    leading_here = FLOATING_IPS.all(tx, _LEADING_TO, port_id=port.id)
    if forwarders := [floating.id for floating in leading_here if floating.forwards_ports]:
        FLOATING_IPS.lock(tx, forwarders)
        own = PORT_FORWARDINGS.find(tx, internal_port_id=port.id)
        remove_forwardings(tx, [each for each in own if each.internal_ip_address not in kept])
    for floating in leading_here:
        if floating.port_id and floating.fixed_ip_address not in kept:
            raise Conflict(
                f"Floating IP {floating.floating_ip_address} leads to"
                f" {floating.fixed_ip_address}. Disassociate it first.",
                "FixedIpInUseByFloatingIp",
            )
    # A router checks its subnets against each other, so they change only through the router.
    on_same_subnets = {ip.subnet_id for ip in held} == {ip.subnet_id for ip in wanted}
    if not (by_router or (on_same_subnets and ROUTER_LINKS.get(tx, port_id=port.id))):
        _check_not_in_service(tx, port)


def release_port(tx: Transaction, port: Port) -> None:
    """Before it is deleted."""
    _check_not_in_service(tx, port)
    if leading_here := FLOATING_IPS.all(tx, _LEADING_TO, port_id=port.id):
        # One of them may be on its way to another port, so look again once they are held.
        FLOATING_IPS.lock(tx, [floating.id for floating in leading_here])
        for floating in FLOATING_IPS.find(tx, port_id=port.id):
            FLOATING_IPS.change(tx, floating, floating.disassociated())
        if any(floating.forwards_ports for floating in leading_here):
            remove_forwardings(tx, PORT_FORWARDINGS.find(tx, internal_port_id=port.id))


def remove_forwardings(tx: Transaction, forwardings: Sequence[PortForwarding]) -> None:
    """Their floating IPs are held. One that loses its last gives up its router."""
    PORT_FORWARDINGS.delete_among(tx, "id", [each.id for each in forwardings])
    parents = FLOATING_IPS.by_id(tx, (each.floatingip_id for each in forwardings))
    emptied = set(tx.scalars(_WITHOUT_FORWARDINGS, ids=parents))
    for floating in parents.values():
        after = floating.disassociated() if floating.id in emptied else floating
        FLOATING_IPS.change(tx, floating, after, parts_changed=True)
    note_forwardings_gone(tx, forwardings)


def note_forwardings_gone(tx: Transaction, forwardings: Sequence[PortForwarding]) -> None:
    """They may have kept their ports' own floating IPs from being distributed."""
    distribution.reconsider(tx, {each.internal_port_id for each in forwardings})


def check_subnet_unused(tx: Transaction, subnet: Subnet) -> None:
    """A gateway gives up an autoconfigured address by itself, but not one that a route needs."""
    for router in ROUTERS.all(tx, _ROUTERS_ON_SUBNET, subnet_id=subnet.id):
        if any(subnet.can_hold(route.nexthop) for route in router.routes):
            message = f"Subnet {subnet.id} is in use by a route of router {router.id}."
            raise Conflict(message, "SubnetInUse")


def check_first_segment_unused(tx: Transaction, segment: Segment) -> None:
    """A router's port lies on the network's first segment unless its address says otherwise."""
    if port_id := tx.scalar(_ROUTER_PORTS_ON_FIRST_SEGMENT, network_id=segment.network_id):
        message = f"Segment {segment.id} cannot be deleted: router port {port_id} is on it."
        raise Conflict(message, "SegmentInUse")


def check_gateway_ip_unused(tx: Transaction, subnet: Subnet) -> None:
    holder = FIXED_IPS.get(tx, subnet_id=subnet.id, ip_address=subnet.gateway_ip)
    if holder and ROUTER_LINKS.get(tx, port_id=holder.port_id):
        message = f"The gateway {subnet.gateway_ip} is in use by router port {holder.port_id}."
        raise Conflict(message, "GatewayIpInUse")


def check_gateway_ip_can_route(tx: Transaction, subnet: Subnet) -> None:
    """A router's interface or an appliance may have it. Any other would swallow the traffic."""
    if not (held := FIXED_IPS.get(tx, subnet_id=subnet.id, ip_address=subnet.gateway_ip)):
        return
    port = PORTS.by_id(tx, [held.port_id])[held.port_id]
    if port.is_floating_ip or port.device_owner == GATEWAY:
        advice = "Choose another address."
    elif (
        not port.port_security_enabled
        or port.allowed_address_pairs
        or virtual_ips.a_parent(tx, port, [held.ip_address])
    ):
        return
    else:
        advice = "If that port is to route, first give it address pairs or turn its security off."
    message = f"The gateway cannot be {held.ip_address}, which port {port.id} has. {advice}"
    raise Conflict(message, "GatewayIpInUse")


def check_not_next_hop(tx: Transaction, wanted: Iterable[WantedGateway]) -> None:
    """A router's gateway cannot have the address that it routes to."""
    if named := {(each.network_id, ip) for each in wanted for ip in each.named_addresses}:
        network_ids, addresses = map(set, zip(*named, strict=True))
        for network_id, ip in tx.tuples(_NEXT_HOPS, network_ids=network_ids, addresses=addresses):
            if (network_id, ip) in named:
                message = f"External IP {ip} is the same as the gateway IP of its subnet."
                raise BadRequest(message, "BadRequest")


def delete_unused_floating_ips(tx: Transaction, network: Network) -> None:
    """Those that lead nowhere go with their network."""
    unused = [f for f in FLOATING_IPS.find(tx, floating_network_id=network.id) if not f.router_id]
    FLOATING_IPS.delete_among(tx, "id", [floating.id for floating in unused])
    PORTS.delete_among(tx, "id", [floating.floating_port_id for floating in unused])


def _set_by_owner(port: Port) -> tuple[str, str, str, bool]:
    return port.device_id, port.device_owner, port.binding_host_id, port.port_security_enabled


def _check_not_in_service(tx: Transaction, port: Port) -> None:
    if not port.is_network_device:
        return
    if link := ROUTER_LINKS.get(tx, port_id=port.id):
        user = f"router {link.router_id}"
    elif floating := FLOATING_IPS.get(tx, floating_port_id=port.id):
        user = f"floating IP {floating.id}"
    else:
        return
    message = f"Port {port.id} belongs to {user}. Change or remove it there."
    raise Conflict(message, "ServicePortInUse")
