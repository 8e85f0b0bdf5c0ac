"""Leads a floating IP to a port, through the right router."""

from sqlalchemy import bindparam, case, select

from kaon.errors import BadRequest, Conflict, NotFound
from kaon.networking import spans
from kaon.networking.ports import addresses
from kaon.networking.ports.resource import PORTS
from kaon.networking.ports.tables import fixed_ips
from kaon.networking.routers import topology
from kaon.networking.routers.guards import UNASSOCIATED
from kaon.networking.routers.resource import ROUTERS
from kaon.networking.routers.tables import floating_ips, router_ports, routers
from kaon.networking.subnets.tables import subnets
from kaon.rest import reading
from kaon.rest.context import Context
from kaon.rest.policy import ADMIN
from kaon.store.transaction import Row

_IS_DEFAULT_GATEWAY = fixed_ips.c.ip_address == subnets.c.gateway_ip
# Anyone may put a router on a shared subnet, but others' traffic must not go through it.
_TRUSTED_ROUTERS = (
    select(routers.c.id)
    .join_from(routers, router_ports)
    .join(fixed_ips, fixed_ips.c.port_id == router_ports.c.port_id)
    .join(subnets)
    .where(
        subnets.c.id == bindparam("subnet_id"),
        ~router_ports.c.is_gateway,
        _IS_DEFAULT_GATEWAY
        | (routers.c.project_id == subnets.c.project_id)
        | (routers.c.project_id == bindparam("project_id")),
    )
    .order_by(case((_IS_DEFAULT_GATEWAY, 0), else_=1))
)


def settle(ctx: Context, floating: Row, wanted: Row) -> Row:
    """The `port_id`, `fixed_ip_address` and `router_id` that follow from the wanted ones."""
    if not wanted["port_id"]:
        if wanted["fixed_ip_address"] or wanted["router_id"]:
            raise BadRequest("fixed_ip_address and router_id need a port_id.", "BadRequest")
        return dict(UNASSOCIATED)
    # A router is locked before a network, so find it first, and look again once both are held.
    _, unheld = _ends(ctx, floating, wanted, reading.fetch(ctx, PORTS, wanted["port_id"]))
    ctx.tx.lock_rows(routers, [unheld], shared=True)
    port = reading.hold(ctx, PORTS, wanted["port_id"])
    fixed_ip, router_id = _ends(ctx, floating, wanted, port)
    for other in ctx.tx.find(
        floating_ips, port_id=port["id"], fixed_ip_address=fixed_ip["ip_address"]
    ):
        # A router sends all of one address's replies out one way, so a second would get none.
        same_way = other["router_id"] == router_id
        same_network = other["floating_network_id"] == floating["floating_network_id"]
        if other["id"] != floating["id"] and (same_way or same_network):
            raise Conflict(
                f"{fixed_ip['ip_address']} of port {port['id']} already has a floating IP on that"
                " external network or router.",
                "FloatingIPPortAlreadyAssociated",
            )
    return {
        "port_id": port["id"],
        "fixed_ip_address": fixed_ip["ip_address"],
        "router_id": router_id,
    }


def _ends(ctx: Context, floating: Row, wanted: Row, port: Row) -> tuple[Row, str]:
    """The fixed IP and the router."""
    if not ADMIN.allows(ctx.caller, port) and port["project_id"] != floating["project_id"]:
        raise BadRequest(f"Port {port['id']} belongs to another project.", "BadRequest")
    fixed_ip = _fixed_ip(ctx, port, wanted["fixed_ip_address"])
    return fixed_ip, _router(
        ctx, floating["floating_network_id"], port, fixed_ip, wanted["router_id"]
    )


def _fixed_ip(ctx: Context, port: Row, address: str | None) -> Row:
    held = addresses.of_ports(ctx.tx, [port["id"]])[port["id"]]
    ipv4 = [fixed_ip for fixed_ip in held if spans.version(fixed_ip["ip_address"]) == 4]
    fitting = [fixed_ip for fixed_ip in ipv4 if address in (None, fixed_ip["ip_address"])]
    if len(fitting) != 1:
        choices = ", ".join(fixed_ip["ip_address"] for fixed_ip in ipv4) or "it has none"
        message = f"fixed_ip_address must name one IPv4 address of port {port['id']}: {choices}."
        raise BadRequest(message, "BadRequest")
    return fitting[0]


def _router(ctx: Context, network_id: str, port: Row, fixed_ip: Row, asked_for: str | None) -> str:
    """The router on the port's subnet, or one further away that the caller names."""
    if asked_for:
        candidates = [reading.fetch(ctx, ROUTERS, asked_for)]
    else:
        nearby = ctx.tx.scalars(_TRUSTED_ROUTERS, project_id=port["project_id"], **fixed_ip)
        candidates = list(reading.fetch_all(ctx, ROUTERS, nearby, as_admin=True).values())
    topology.load(ctx.tx, candidates)
    for router in candidates:
        if any(gateway["network_id"] == network_id for gateway in router["gateways"]):
            return str(router["id"])
    if asked_for:
        message = f"Router {asked_for} has no gateway on network {network_id}."
        raise Conflict(message, "FloatingIPRouterGatewayMismatch")
    raise NotFound(
        f"External network {network_id} is not reachable from subnet {fixed_ip['subnet_id']}."
        " Connect them with a router first.",
        "ExternalGatewayForFloatingIPNotFound",
    )
