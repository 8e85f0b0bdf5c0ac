"""What routers and floating IPs ask of changes to the ports, subnets and networks under them."""

from kaon.errors import Conflict
from kaon.networking.ports.tables import fixed_ips, ports
from kaon.networking.routers.tables import floating_ips, router_ports
from kaon.rest import standard
from kaon.rest.context import Context
from kaon.store.transaction import Row

UNASSOCIATED = {"port_id": None, "fixed_ip_address": None, "router_id": None}

_SERVICE_FIELDS = {"device_id", "device_owner", "binding:host_id", "port_security_enabled"}


def before_port_change(ctx: Context, port: Row, changes: Row) -> None:
    if changes.keys() & _SERVICE_FIELDS:
        _check_not_in_service(ctx, port)


def before_addresses_change(ctx: Context, port: Row, held: list[Row], wanted: list[Row]) -> None:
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
    if not (port.get("by_its_router") or (on_same_subnets and _router_of(ctx, port))):
        _check_not_in_service(ctx, port)


def before_port_delete(ctx: Context, port: Row) -> None:
    _check_not_in_service(ctx, port)
    for floating in ctx.tx.find(floating_ips, port_id=port["id"]):
        standard.save(ctx, floating_ips, floating, UNASSOCIATED)
        ctx.tx.mark("floatingip", [floating["id"]])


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
    if not port["device_owner"].startswith("network:"):
        return
    if router_id := _router_of(ctx, port):
        user = f"router {router_id}"
    elif floating := ctx.tx.get(floating_ips, floating_port_id=port["id"]):
        user = f"floating IP {floating['id']}"
    else:
        return
    message = f"Port {port['id']} belongs to {user}. Change or remove it there."
    raise Conflict(message, "ServicePortInUse")
