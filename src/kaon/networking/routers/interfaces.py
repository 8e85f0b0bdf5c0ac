"""A router's ports on the networks that it routes between."""

from typing import Any

from kaon.errors import BadRequest, Conflict, NotFound
from kaon.networking.ports import external, surroundings
from kaon.networking.ports.resource import PORTS
from kaon.networking.routers import own_ports, topology
from kaon.networking.routers.tables import floating_ips, routers
from kaon.networking.sharing import grants
from kaon.networking.subnets import layout
from kaon.networking.subnets.resource import SUBNETS
from kaon.rest import inputs, reading, standard, values, writing
from kaon.rest.context import Context
from kaon.rest.policy import ADMIN, MEMBER
from kaon.store.transaction import Row

OWNER = "network:router_interface"
MAX_INTERFACES = 1000

_parse = values.record({}, dict.fromkeys(("subnet_id", "port_id"), values.optional(values.uuid)))


def add(ctx: Context, router: Row, body: Any) -> Row:
    subnet_id, port_id = _given(body)
    if subnet_id and port_id:
        raise BadRequest("Give subnet_id or port_id, not both.", "BadRequest")
    topology.load(ctx.tx, [router])
    if len(router["interfaces"]) >= MAX_INTERFACES:
        raise BadRequest(f"A router has at most {MAX_INTERFACES} interfaces.", "BadRequest")
    if port_id:
        _adopt(ctx, router, reading.hold(ctx, PORTS, port_id))
    else:
        port_id = _join(ctx, router, reading.hold(ctx, SUBNETS, subnet_id))
    _changed(ctx, router)
    [port] = (port for port in router["interfaces"] if port["id"] == port_id)
    return _reply(router, port, [subnet_id] if subnet_id else _subnet_ids(port))


def remove(ctx: Context, router: Row, body: Any) -> Row:
    subnet_id, port_id = _given(body)
    topology.load(ctx.tx, [router])
    port = _find(router, subnet_id, port_id)
    leaving = _subnet_ids(port) if port_id else [subnet_id]
    for floating in ctx.tx.find(floating_ips, router_id=router["id"]):
        for subnet in topology.subnets_of([port]):
            if subnet["id"] in leaving and layout.can_hold(subnet, floating["fixed_ip_address"]):
                raise Conflict(
                    f"Floating IP {floating['id']} needs the interface on subnet {subnet['id']}.",
                    "RouterInterfaceInUseByFloatingIP",
                )
    if staying := [ip for ip in topology.plain_addresses(port) if ip["subnet_id"] not in leaving]:
        own_ports.change(ctx, port["id"], {"fixed_ips": staying})
    else:
        own_ports.delete(ctx, port["id"])
    ctx.tx.mark("port", external.on_network(ctx.tx, port["network_id"]))  # they had its hosts
    _changed(ctx, router)
    return _reply(router, port, leaving)


def _given(body: Any) -> tuple[str, str]:
    given = inputs.parse_value("the interface", _parse, body)
    if not any(given.values()):
        raise BadRequest("Either subnet_id or port_id must be specified.", "BadRequest")
    return given.get("subnet_id") or "", given.get("port_id") or ""


def _join(ctx: Context, router: Row, subnet: Row) -> str:
    """Take the subnet's gateway address. Returns the port."""
    network = subnet["parent"]
    is_own = (ADMIN | MEMBER).allows(ctx.caller, subnet)
    # Sharing a network with everyone does not let anyone become its default gateway.
    if not (is_own or ctx.caller.project_id in grants.targets(ctx, network["id"])):
        raise BadRequest(f"Subnet {subnet['id']} belongs to another project.", "BadRequest")
    if not subnet["gateway_ip"] or not layout.can_hold(subnet, subnet["gateway_ip"]):
        raise BadRequest(f"Subnet {subnet['id']} needs a gateway_ip within it.", "BadRequest")
    if subnet["ipv6_address_mode"] and not subnet["ipv6_ra_mode"]:
        raise BadRequest(
            f"Subnet {subnet['id']} has no ipv6_ra_mode, so it expects advertisements from a"
            " router outside the cloud.",
            "BadRequest",
        )
    if subnet["id"] in [own["id"] for own in topology.subnets_of(router["interfaces"])]:
        raise BadRequest(f"The router has a port on subnet {subnet['id']} already.", "BadRequest")
    address = {"subnet_id": subnet["id"], "ip_address": subnet["gateway_ip"]}
    # One link has one advertising router port, so IPv6 subnets of a network share theirs.
    if subnet["ip_version"] == 6 and (port := _ipv6_port(router, network["id"])):
        own_ports.change(ctx, port["id"], {"fixed_ips": [*topology.plain_addresses(port), address]})
        return str(port["id"])
    owner = {"project_id": router["project_id"], "device_id": router["id"], "device_owner": OWNER}
    port = own_ports.create(ctx, network, fixed_ips=[address], **owner)
    _link(ctx, router, port)
    return str(port["id"])


def _adopt(ctx: Context, router: Row, port: Row) -> None:
    (ADMIN | MEMBER).enforce(ctx.caller, port, "add_router_interface")
    if port["device_id"]:
        raise Conflict(f"Port {port['id']} is in use by device {port['device_id']}.", "PortInUse")
    surroundings.load(ctx.tx, [port])
    subnets = {subnet["id"]: subnet["ip_version"] for subnet in topology.subnets_of([port])}
    if not subnets or list(subnets.values()).count(4) > 1:
        raise BadRequest(
            "A router's port needs an address, and in one IPv4 subnet at most.", "BadRequest"
        )
    if 6 in subnets.values() and _ipv6_port(router, port["network_id"]):
        raise BadRequest("The router has an IPv6 port on this network already.", "BadRequest")
    unfiltered = {
        "port_security_enabled": False,
        "security_groups": [],
        "allowed_address_pairs": [],
    }
    owner = {"device_id": router["id"], "device_owner": OWNER, "binding:host_id": ""}
    writing.change(ctx, PORTS, port, unfiltered | owner)
    _link(ctx, router, port)


def _link(ctx: Context, router: Row, port: Row) -> None:
    position = max((other["position"] for other in router["interfaces"]), default=0) + 1
    own_ports.link(ctx, router, port["id"], position, is_gateway=False)


def _ipv6_port(router: Row, network_id: str) -> Row | None:
    on_network = (port for port in router["interfaces"] if port["network_id"] == network_id)
    with_ipv6 = (p for p in on_network if any(":" in ip["ip_address"] for ip in p["fixed_ips"]))
    return next(with_ipv6, None)


def _find(router: Row, subnet_id: str, port_id: str) -> Row:
    for port in router["interfaces"]:
        if port["id"] == port_id and subnet_id and subnet_id not in _subnet_ids(port):
            raise BadRequest(
                f"Port {port_id} is not on subnet {subnet_id}.", "SubnetMismatchForPort"
            )
        if port["id"] == port_id or (not port_id and subnet_id in _subnet_ids(port)):
            return dict(port)
    raise NotFound(
        f"Router {router['id']} has no interface {port_id or f'on subnet {subnet_id}'}.",
        "RouterInterfaceNotFound" if port_id else "RouterInterfaceNotFoundForSubnet",
    )


def _subnet_ids(port: Row) -> list[str]:
    return list(dict.fromkeys(fixed_ip["subnet_id"] for fixed_ip in port["fixed_ips"]))


def _changed(ctx: Context, router: Row) -> None:
    own_ports.check_router(ctx, router)
    standard.save(ctx, routers, router, {})
    ctx.tx.mark("router", [router["id"]])


def _reply(router: Row, port: Row, subnet_ids: list[str]) -> Row:
    return {
        "id": router["id"],
        "project_id": port["project_id"],
        "tenant_id": port["project_id"],
        "port_id": port["id"],
        "network_id": port["network_id"],
        "subnet_id": subnet_ids[-1],
        "subnet_ids": subnet_ids,
    }
