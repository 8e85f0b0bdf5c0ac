"""A router's ports on the networks that it routes between."""

from typing import NamedTuple

from sqlalchemy import and_, bindparam, func, select

from kaon.errors import BadRequest, Conflict, NotFound
from kaon.networking.model.context import Context
from kaon.networking.model.networks import NETWORKS
from kaon.networking.model.port_addresses import FIXED_IPS, LocatedPort, locate
from kaon.networking.model.port_forwardings import PORT_FORWARDINGS
from kaon.networking.model.ports import (
    PORTS,
    ROUTER_INTERFACE,
    Port,
    PortDraft,
    PortPatch,
    WantedIp,
)
from kaon.networking.model.routers import FLOATING_IPS, ROUTER_LINKS, ROUTERS, Router, RouterLink
from kaon.networking.model.subnets import SUBNETS, Subnet
from kaon.networking.model.topology import subnets_under
from kaon.networking.operations import ports, router_ports
from kaon.networking.subjects import rbac
from kaon.networking.subjects.routers import external_ports, validation
from kaon.rest.policy import ADMIN, OWNER, Target

MAX_INTERFACES = 1000

_OWNERS = (ADMIN | OWNER).named("add_router_interface")


_link = ROUTER_LINKS.c
_IS_INTERFACE = and_(_link.router_id == bindparam("router_id"), ~_link.is_gateway)
_EXTENT = select(func.count(), func.coalesce(func.max(_link.position), 0)).where(_IS_INTERFACE)
_ADDRESSED = (
    select(_link.port_id)
    .join_from(ROUTER_LINKS.sql, FIXED_IPS.sql, FIXED_IPS.c.port_id == _link.port_id)
    .where(_IS_INTERFACE)
    .limit(1)
)
_ON_SUBNET = _ADDRESSED.where(FIXED_IPS.c.subnet_id == bindparam("subnet_id"))
_WITH_IPV6 = _ADDRESSED.join(SUBNETS.sql).where(
    SUBNETS.c.network_id == bindparam("network_id"), SUBNETS.c.ip_version == 6
)


class Interface(NamedTuple):
    """A port, and those of its subnets that the request added or removed."""

    port: Port
    subnet_ids: list[str]


def add(ctx: Context, router: Router, subnet_id: str, port_id: str) -> Interface:
    """One of the two IDs is empty."""
    if subnet_id and port_id:
        raise BadRequest("Give subnet_id or port_id, not both.", "BadRequest")
    [(count, last)] = ctx.tx.tuples(_EXTENT, router_id=router.id)
    if count >= MAX_INTERFACES:
        raise BadRequest(f"A router has at most {MAX_INTERFACES} interfaces.", "BadRequest")
    if port_id:
        _adopt(ctx, router, PORTS.hold(ctx, port_id))
    else:
        port_id = _join(ctx, router, SUBNETS.hold(ctx, subnet_id))
    if not ROUTER_LINKS.get(ctx.tx, port_id=port_id):
        link = RouterLink(port_id=port_id, router_id=router.id, is_gateway=False, position=last + 1)
        ROUTER_LINKS.insert(ctx.tx, [link])
    validation.check_subnets(ctx.tx, router)
    ROUTERS.change(ctx.tx, router, router, parts_changed=True)
    added = _find(ctx, router, "", port_id)
    return Interface(added.port, [subnet_id] if subnet_id else list(subnets_under([added])))


def remove(ctx: Context, router: Router, subnet_id: str, port_id: str) -> Interface:
    """One of the two IDs may be empty."""
    interface = _find(ctx, router, subnet_id, port_id)
    leaving = {s.id: s for s in interface.subnets if port_id or s.id == subnet_id}
    for subnet in (subnet for subnet in leaving.values() if subnet.ip_version == 4):
        for floating_id, address in _reached_from_outside(ctx, router):
            if subnet.can_hold(address):
                raise Conflict(
                    f"Floating IP {floating_id} needs the interface on subnet {subnet.id}.",
                    "RouterInterfaceInUseByFloatingIP",
                )
    if staying := tuple(ip.wanted for ip in interface.fixed_ips if ip.subnet_id not in leaving):
        router_ports.update(ctx, interface.id, PortPatch(fixed_ips=staying))
    else:
        router_ports.delete(ctx, interface.id)
    PORTS.mark(ctx.tx, external_ports.on_network(ctx.tx, interface.network.id))  # had its hosts
    validation.check_subnets(ctx.tx, router)
    ROUTERS.change(ctx.tx, router, router, parts_changed=True)
    return Interface(interface.port, list(leaving))


def _reached_from_outside(ctx: Context, router: Router) -> list[tuple[str, str]]:
    """Each address that one of its floating IPs leads to, after that one's ID."""
    own = FLOATING_IPS.find(ctx.tx, router_id=router.id)
    forwarders = [floating.id for floating in own if floating.forwards_ports]
    forwardings = PORT_FORWARDINGS.find_among(ctx.tx, "floatingip_id", forwarders)
    return [
        *((each.id, each.fixed_ip_address) for each in own if each.fixed_ip_address),
        *((each.floatingip_id, each.internal_ip_address) for each in forwardings),
    ]


def _join(ctx: Context, router: Router, subnet: Subnet) -> str:
    """Take the subnet's gateway address. Returns the port's ID."""
    is_own = _OWNERS.allows(ctx.caller, Target(subnet.project_id))
    # Sharing a network with everyone does not let anyone become its default gateway.
    if not (is_own or rbac.granted(ctx.tx, subnet.network_id, [ctx.caller.project_id])):
        raise BadRequest(f"Subnet {subnet.id} belongs to another project.", "BadRequest")
    if not subnet.gateway_ip or not subnet.can_hold(subnet.gateway_ip):
        raise BadRequest(f"Subnet {subnet.id} needs a gateway_ip within it.", "BadRequest")
    if subnet.ipv6_address_mode and not subnet.ipv6_ra_mode:
        raise BadRequest(
            f"Subnet {subnet.id} has no ipv6_ra_mode, so it expects advertisements from a"
            " router outside the cloud.",
            "BadRequest",
        )
    if ctx.tx.scalar(_ON_SUBNET, router_id=router.id, subnet_id=subnet.id):
        raise BadRequest(f"The router has a port on subnet {subnet.id} already.", "BadRequest")
    address = WantedIp(subnet_id=subnet.id, ip_address=subnet.gateway_ip)
    # One link has one advertising router port, so IPv6 subnets of a network share theirs.
    if subnet.ip_version == 6 and (shared := _ipv6_port(ctx, router, subnet.network_id)):
        router_ports.add_address(ctx, shared, address)
        return shared
    draft = PortDraft(
        project_id=router.project_id,
        network_id=subnet.network_id,
        device_id=router.id,
        device_owner=ROUTER_INTERFACE,
        fixed_ips=(address,),
    )
    router_ports.create(ctx, [draft], NETWORKS.by_id(ctx.tx, [subnet.network_id]))
    return draft.id


def _adopt(ctx: Context, router: Router, port: Port) -> None:
    _OWNERS.enforce(ctx.caller, Target(port.project_id))
    if port.device_id:
        raise Conflict(f"Port {port.id} is in use by device {port.device_id}.", "PortInUse")
    versions = [subnet.ip_version for subnet in subnets_under(locate(ctx.tx, [port])).values()]
    if not versions or versions.count(4) > 1:
        message = "A router's port needs an address, and in one IPv4 subnet at most."
        raise BadRequest(message, "BadRequest")
    if 6 in versions and _ipv6_port(ctx, router, port.network_id):
        raise BadRequest("The router has an IPv6 port on this network already.", "BadRequest")
    patch = PortPatch(
        device_id=router.id,
        device_owner=ROUTER_INTERFACE,
        binding_host_id="",
        port_security_enabled=False,
        security_groups=(),
        allowed_address_pairs=(),
    )
    ports.update(ctx, port, patch)


def _ipv6_port(ctx: Context, router: Router, network_id: str) -> str | None:
    found = ctx.tx.scalars(_WITH_IPV6, router_id=router.id, network_id=network_id)
    return next(iter(found), None)


def _find(ctx: Context, router: Router, subnet_id: str, port_id: str) -> LocatedPort:
    named = port_id or ctx.tx.scalar(_ON_SUBNET, router_id=router.id, subnet_id=subnet_id)
    if not ROUTER_LINKS.get(ctx.tx, port_id=named, router_id=router.id, is_gateway=False):
        raise NotFound(
            f"Router {router.id} has no interface {port_id or f'on subnet {subnet_id}'}.",
            "RouterInterfaceNotFound" if port_id else "RouterInterfaceNotFoundForSubnet",
        )
    [port] = locate(ctx.tx, PORTS.find(ctx.tx, id=named))
    if subnet_id and subnet_id not in subnets_under([port]):
        raise BadRequest(f"Port {port_id} is not on subnet {subnet_id}.", "SubnetMismatchForPort")
    return port
