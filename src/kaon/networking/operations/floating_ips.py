"""Creating floating IPs, leading each to a port through the right router, and deleting them."""

from msgspec import UNSET
from sqlalchemy import bindparam, case, select

from kaon.errors import BadRequest, Conflict, NotFound
from kaon.networking.model import spans
from kaon.networking.model.base import drafted, given, patched
from kaon.networking.model.context import Context
from kaon.networking.model.networks import NETWORKS
from kaon.networking.model.port_addresses import FIXED_IPS, fixed_ips_of
from kaon.networking.model.ports import FLOATING_IP, PORTS, Port, PortDraft, WantedIp
from kaon.networking.model.routers import (
    FLOATING_IPS,
    ROUTER_LINKS,
    ROUTERS,
    FloatingIp,
    FloatingIpDraft,
    FloatingIpPatch,
)
from kaon.networking.model.subnets import SUBNETS
from kaon.networking.model.topology import topologies, topologies_by_id
from kaon.networking.operations import router_ports
from kaon.networking.subjects import qos, quotas
from kaon.networking.subjects.ports import nova_events
from kaon.networking.subjects.routers import validation
from kaon.rest.policy import ADMIN
from kaon.store.tables import replace

# Such an address may be the upstream router's own.
_OUTSIDE_THE_POOLS = ADMIN.named("kaon_create_floatingip:outside_allocation_pools")

_IS_DEFAULT_GATEWAY = FIXED_IPS.c.ip_address == SUBNETS.c.gateway_ip
# Anyone may put a router on a shared subnet, but others' traffic must not go through it.
_TRUSTED_ROUTERS = (
    select(ROUTERS.sql)
    .join(ROUTER_LINKS.sql)
    .join(FIXED_IPS.sql, FIXED_IPS.c.port_id == ROUTER_LINKS.c.port_id)
    .join(SUBNETS.sql)
    .where(
        SUBNETS.c.id == bindparam("subnet_id"),
        ~ROUTER_LINKS.c.is_gateway,
        _IS_DEFAULT_GATEWAY
        | (ROUTERS.c.project_id == SUBNETS.c.project_id)
        | (ROUTERS.c.project_id == bindparam("project_id")),
    )
    .order_by(case((_IS_DEFAULT_GATEWAY, 0), else_=1))
)


def create(ctx: Context, drafts: list[FloatingIpDraft]) -> None:
    qos.check_usable(ctx, (draft.qos_policy_id for draft in drafts))
    for draft in drafts:
        router_ports.check_external(ctx, NETWORKS.fetch(ctx, draft.floating_network_id))
        floating = _associated(ctx, drafted(FloatingIp, draft))
        floating = _addressed(ctx, floating, draft)
        _check_router(ctx, floating)
        FLOATING_IPS.add(ctx.tx, [floating])
    nova_events.queue_changed(ctx.tx, (draft.port_id for draft in drafts))
    quotas.claim(ctx, "floatingip", drafts, inserted=True)


def update(ctx: Context, floating: FloatingIp, patch: FloatingIpPatch) -> None:
    # As in Neutron, an empty update disassociates.
    after = floating.disassociated() if patch == FloatingIpPatch() else patched(floating, patch)
    qos.check_change(ctx, floating.qos_policy_id, after.qos_policy_id)
    if is_redirected := _association(after) != _association(floating):
        # Unless the patch names them, the router is chosen anew, and on another port the address.
        kept = floating.fixed_ip_address if after.port_id == floating.port_id else None
        address, router_id = given(patch.fixed_ip_address, kept), given(patch.router_id, None)
        after = _associated(ctx, replace(after, fixed_ip_address=address, router_id=router_id))
        _check_router(ctx, after)
        nova_events.queue_changed(ctx.tx, [floating.port_id, after.port_id])
    FLOATING_IPS.change(ctx.tx, floating, after, parts_changed=is_redirected)


def delete(ctx: Context, floating: FloatingIp) -> None:
    FLOATING_IPS.remove(ctx, floating)  # before the port that it refers to
    router_ports.delete(ctx, floating.floating_port_id)
    nova_events.queue_changed(ctx.tx, [floating.port_id])


def _addressed(ctx: Context, floating: FloatingIp, draft: FloatingIpDraft) -> FloatingIp:
    """With a port of its own, which keeps the address from being given out."""
    wanted = WantedIp(subnet_id=draft.subnet_id, ip_address=draft.floating_ip_address)
    reservation = PortDraft(
        project_id="",
        network_id=draft.floating_network_id,
        device_id=draft.id,
        device_owner=FLOATING_IP,
        fixed_ips=UNSET if wanted == WantedIp() else (wanted,),
    )
    port = router_ports.create_external(ctx, reservation)
    held = FIXED_IPS.find(ctx.tx, port_id=port.id)
    if not held or spans.version(held[0].ip_address) != 4:
        message = f"A floating IP needs an IPv4 subnet on network {port.network_id}."
        raise BadRequest(message, "BadRequest")
    if wanted.ip_address:
        pools = SUBNETS.fetch(ctx, held[0].subnet_id, as_admin=True).pool_spans
        if not any(spans.contains(pool, spans.number(wanted.ip_address)) for pool in pools):
            _OUTSIDE_THE_POOLS.enforce(ctx.caller)
    return replace(floating, floating_port_id=port.id, floating_ip_address=held[0].ip_address)


def _association(floating: FloatingIp) -> tuple[str | None, ...]:
    return floating.port_id, floating.fixed_ip_address, floating.router_id


def _associated(ctx: Context, wanted: FloatingIp) -> FloatingIp:
    """With the fixed IP and the router checked or, where it names none, chosen."""
    if not wanted.port_id:
        if wanted.fixed_ip_address or wanted.router_id:
            raise BadRequest("fixed_ip_address and router_id need a port_id.", "BadRequest")
        return wanted
    # A router is locked before a network, so find it first, and look again once both are held.
    _, unheld = _fixed_ip_and_router(ctx, wanted, PORTS.fetch(ctx, wanted.port_id))
    ROUTERS.lock(ctx.tx, [unheld], shared=True)
    address, router_id = _fixed_ip_and_router(ctx, wanted, PORTS.hold(ctx, wanted.port_id))
    for other in FLOATING_IPS.find(ctx.tx, port_id=wanted.port_id, fixed_ip_address=address):
        # A router sends all of one address's replies out one way, so a second would get none.
        same_network = other.floating_network_id == wanted.floating_network_id
        if other.id != wanted.id and (other.router_id == router_id or same_network):
            raise Conflict(
                f"{address} of port {wanted.port_id} already has a floating IP on that external"
                " network or router.",
                "FloatingIPPortAlreadyAssociated",
            )
    return replace(wanted, fixed_ip_address=address, router_id=router_id)


def _fixed_ip_and_router(ctx: Context, wanted: FloatingIp, port: Port) -> tuple[str, str]:
    if not ADMIN.allows(ctx.caller) and port.project_id != wanted.project_id:
        raise BadRequest(f"Port {port.id} belongs to another project.", "BadRequest")
    held = fixed_ips_of(ctx.tx, [port.id])[port.id]
    ipv4 = [ip for ip in held if spans.version(ip.ip_address) == 4]
    fitting = [ip for ip in ipv4 if wanted.fixed_ip_address in (None, ip.ip_address)]
    if len(fitting) != 1:
        choices = ", ".join(ip.ip_address for ip in ipv4) or "it has none"
        message = f"fixed_ip_address must name one IPv4 address of port {port.id}: {choices}."
        raise BadRequest(message, "BadRequest")
    return fitting[0].ip_address, _router(ctx, wanted, port, fitting[0].subnet_id)


def _router(ctx: Context, wanted: FloatingIp, port: Port, subnet_id: str) -> str:
    """The one on the port's subnet, or one further away that the caller names."""
    network_id = wanted.floating_network_id
    if wanted.router_id:
        routers = [ROUTERS.fetch(ctx, wanted.router_id)]
    else:
        routers = ROUTERS.all(
            ctx.tx, _TRUSTED_ROUTERS, subnet_id=subnet_id, project_id=port.project_id
        )
    for router_id, topology in topologies(ctx.tx, routers).items():
        if topology.gateways_on(network_id):
            return router_id
    if wanted.router_id:
        message = f"Router {wanted.router_id} has no gateway on network {network_id}."
        raise Conflict(message, "FloatingIPRouterGatewayMismatch")
    raise NotFound(
        f"External network {network_id} is not reachable from subnet {subnet_id}."
        " Connect them with a router first.",
        "ExternalGatewayForFloatingIPNotFound",
    )


def _check_router(ctx: Context, floating: FloatingIp) -> None:
    for topology in topologies_by_id(ctx.tx, [floating.router_id]).values():
        validation.check_can_carry(topology, floating)
