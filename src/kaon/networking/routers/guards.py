"""What routers and floating IPs ask of changes to the ports, subnets and networks under them."""

from sqlalchemy import bindparam, select

from kaon.errors import Conflict
from kaon.networking.ports import owners
from kaon.networking.ports.tables import fixed_ips, ports
from kaon.networking.routers.tables import floating_ips, router_ports, routers
from kaon.networking.subnets import layout
from kaon.rest import standard
from kaon.rest.context import Context
from kaon.store.transaction import Row

UNASSOCIATED = {"port_id": None, "fixed_ip_address": None, "router_id": None}

_ROUTERS_ON_SUBNET = (
    select(*routers.c["id", "routes"])
    .join_from(routers, router_ports)
    .join(fixed_ips, fixed_ips.c.port_id == router_ports.c.port_id)
    .where(fixed_ips.c.subnet_id == bindparam("subnet_id"))
)
_ROUTER_PORTS_ON_FIRST_SEGMENT = (
    select(ports.c.id)
    .join_from(ports, router_ports)
    .where(ports.c.network_id == bindparam("network_id"), ports.c.segment_id.is_(None))
)
_SERVICE_FIELDS = {"device_id", "device_owner", "binding:host_id", "port_security_enabled"}


def before_port_change(ctx: Context, port: Row, changes: Row) -> None:
    if changes.keys() & _SERVICE_FIELDS:
        _check_not_in_service(ctx, port)


def before_addresses_change(
    ctx: Context, port: Row, held: list[Row], wanted: list[Row], *, by_router: bool
) -> None:
    kept = {fixed_ip["ip_address"] for fixed_ip in wanted}
    for floating in ctx.tx.find(floating_ips, port_id=port["id"]):
        if floating["fixed_ip_address"] not in kept:
            raise Conflict(
                f"Floating IP {floating['floating_ip_address']} leads to"
                f" {floating['fixed_ip_address']}. Disassociate it first.",
                "FixedIpInUseByFloatingIp",
            )
    # A router checks its subnets against each other, so they change only through the router.
    on_same_subnets = {ip["subnet_id"] for ip in held} == {ip["subnet_id"] for ip in wanted}
    if not (by_router or (on_same_subnets and _router_of(ctx, port))):
        _check_not_in_service(ctx, port)


def before_port_delete(ctx: Context, port: Row) -> None:
    _check_not_in_service(ctx, port)
    if leading_here := ctx.tx.find(floating_ips, port_id=port["id"]):
        # One of them may be on its way to another port, so look again once they are held.
        ctx.tx.lock_rows(floating_ips, [floating["id"] for floating in leading_here])
        for floating in ctx.tx.find(floating_ips, port_id=port["id"]):
            standard.save(ctx, floating_ips, floating, UNASSOCIATED)
            ctx.tx.mark("floatingip", [floating["id"]])


def before_subnet_delete(ctx: Context, subnet: Row) -> None:
    """A gateway gives up an autoconfigured address by itself, but not one that a route needs."""
    for router in ctx.tx.all(_ROUTERS_ON_SUBNET, subnet_id=subnet["id"]):
        if any(layout.can_hold(subnet, route["nexthop"]) for route in router["routes"]):
            message = f"Subnet {subnet['id']} is in use by a route of router {router['id']}."
            raise Conflict(message, "SubnetInUse")


def before_first_segment_delete(ctx: Context, segment: Row) -> None:
    """A router's port lies on the network's first segment unless its address says otherwise."""
    if port_id := ctx.tx.scalar(_ROUTER_PORTS_ON_FIRST_SEGMENT, network_id=segment["network_id"]):
        message = f"Segment {segment['id']} cannot be deleted: router port {port_id} is on it."
        raise Conflict(message, "SegmentInUse")


def before_gateway_ip_change(ctx: Context, subnet: Row) -> None:
    holder = ctx.tx.get(fixed_ips, subnet_id=subnet["id"], ip_address=subnet["gateway_ip"])
    if holder and ctx.tx.get(router_ports, port_id=holder["port_id"]):
        raise Conflict(
            f"The gateway {subnet['gateway_ip']} is in use by router port {holder['port_id']}.",
            "GatewayIpInUse",
        )


def before_network_delete(ctx: Context, network: Row) -> None:
    """Floating IPs that lead nowhere go with their network."""
    unused = [
        f for f in ctx.tx.find(floating_ips, floating_network_id=network["id"]) if not f["port_id"]
    ]
    ctx.tx.delete_among(floating_ips, "id", [floating["id"] for floating in unused])
    ctx.tx.delete_among(ports, "id", [floating["floating_port_id"] for floating in unused])


def _router_of(ctx: Context, port: Row) -> str | None:
    link = ctx.tx.get(router_ports, port_id=port["id"])
    return link["router_id"] if link else None


def _check_not_in_service(ctx: Context, port: Row) -> None:
    if not owners.is_network_device(port):
        return
    if router_id := _router_of(ctx, port):
        user = f"router {router_id}"
    elif floating := ctx.tx.get(floating_ips, floating_port_id=port["id"]):
        user = f"floating IP {floating['id']}"
    else:
        return
    message = f"Port {port['id']} belongs to {user}. Change or remove it there."
    raise Conflict(message, "ServicePortInUse")
