"""Creating floating IPs, leading each to a port through the right router, and deleting them."""

from collections.abc import Collection
from functools import cache, partial

from msgspec import UNSET
from sqlalchemy import bindparam, exists, select

from kaon.errors import BadRequest, Conflict, NotFound
from kaon.networking.model import spans
from kaon.networking.model.base import drafted, given, patched
from kaon.networking.model.context import Context
from kaon.networking.model.networks import NETWORKS
from kaon.networking.model.port_addresses import FIXED_IPS, FixedIp, fixed_ips_of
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
from kaon.networking.model.topology import outsides, outsides_by_id
from kaon.networking.operations import router_ports
from kaon.networking.subjects import qos, quotas
from kaon.networking.subjects.ports import nova_events
from kaon.networking.subjects.routers import validation
from kaon.rest.policy import ADMIN
from kaon.store.tables import replace

# Such an address may be the upstream router's own.
_OUTSIDE_THE_POOLS = ADMIN.named("kaon_create_floatingip:outside_allocation_pools")

_gateway = ROUTER_LINKS.sql.alias().c
_JOINING_ROUTER = (
    select(ROUTERS.c.id)
    .join_from(ROUTERS.sql, ROUTER_LINKS.sql)
    .join(FIXED_IPS.sql, FIXED_IPS.c.port_id == ROUTER_LINKS.c.port_id)
    .join(SUBNETS.sql)
    .where(
        SUBNETS.c.id == bindparam("subnet_id"),
        ~ROUTER_LINKS.c.is_gateway,
        exists().where(
            _gateway.router_id == ROUTERS.c.id,
            _gateway.is_gateway,
            select(PORTS.c.network_id).where(PORTS.c.id == _gateway.port_id).scalar_subquery()
            == bindparam("network_id"),
        ),
    )
    .limit(1)
)
# Asked first and alone, since an index finds it. Any other is sought among all the addresses.
_DEFAULT_ROUTER = _JOINING_ROUTER.where(FIXED_IPS.c.ip_address == SUBNETS.c.gateway_ip)
# Anyone may put a router on a shared subnet, but others' traffic must not go through it.
_TRUSTED_ROUTER = _JOINING_ROUTER.where(
    (ROUTERS.c.project_id == SUBNETS.c.project_id)
    | (ROUTERS.c.project_id == bindparam("project_id"))
)


def create(ctx: Context, drafts: list[FloatingIpDraft]) -> None:
    quotas.claim(ctx, "floatingip", drafts)
    networks = NETWORKS.fetch_all(ctx, dict.fromkeys(d.floating_network_id for d in drafts))
    router_ports.check_external(ctx, networks)
    qos.check_usable(ctx, (draft.qos_policy_id for draft in drafts))
    new = [drafted(FloatingIp, draft) for draft in drafts]
    _lock_targets(ctx, new, networks)
    new = _addressed(ctx, _associated(ctx, new), drafts)
    _check_routers(ctx, new)
    FLOATING_IPS.add(ctx.tx, new)
    _tell_of_ports(ctx, [draft.port_id for draft in drafts])


def lock_new_target(ctx: Context, floating: FloatingIp, patch: FloatingIpPatch) -> None:
    """Before the floating IP, which the delete of its port may be waiting for."""
    if _association(after := _patched(floating, patch)) != _association(floating):
        _lock_targets(ctx, [after])


def update(ctx: Context, floating: FloatingIp, patch: FloatingIpPatch) -> None:
    after = _patched(floating, patch)
    qos.check_change(ctx, floating.qos_policy_id, after.qos_policy_id)
    if is_redirected := _association(after) != _association(floating):
        _lock_targets(ctx, [after])  # they are held, unless it was moved meanwhile
        [after] = _associated(ctx, [after])
        _check_routers(ctx, [after])
        _tell_of_ports(ctx, [floating.port_id, after.port_id])
    FLOATING_IPS.change(ctx.tx, floating, after, parts_changed=is_redirected)


def lock_own_port(ctx: Context, floating: FloatingIp) -> None:
    PORTS.lock_all(ctx.tx, PORTS.find(ctx.tx, id=floating.floating_port_id))


def delete(ctx: Context, floating: FloatingIp) -> None:
    if floating.forwards_ports:
        raise _in_use(floating)
    FLOATING_IPS.remove(ctx, floating)  # before the port that it refers to
    router_ports.delete(ctx, floating.floating_port_id)
    _tell_of_ports(ctx, [floating.port_id])


def _tell_of_ports(ctx: Context, port_ids: list[str | None]) -> None:
    """Each got a floating IP, or lost one. Octavia learns of that from the port's labels."""
    nova_events.queue_changed(ctx.tx, port_ids)
    if ctx.settings.neutron_labels:
        PORTS.mark(ctx.tx, filter(None, port_ids))


def _in_use(floating: FloatingIp) -> Conflict:
    message = f"Floating IP {floating.id} has port forwardings. Delete them first."
    return Conflict(message, "FipInUseByPortForwarding")


def _patched(floating: FloatingIp, patch: FloatingIpPatch) -> FloatingIp:
    if floating.forwards_ports:  # they choose its router, and there is no port to give up
        other_router = patch.router_id and patch.router_id != floating.router_id
        if patch.port_id or patch.fixed_ip_address or other_router:
            raise _in_use(floating)
        return replace(patched(floating, patch), router_id=floating.router_id)
    # As in Neutron, an empty update disassociates.
    after = floating.disassociated() if patch == FloatingIpPatch() else patched(floating, patch)
    if _association(after) == _association(floating):
        return after
    # Unless the patch names them, the router is chosen anew, and on another port the address.
    kept = floating.fixed_ip_address if after.port_id == floating.port_id else None
    address, router_id = given(patch.fixed_ip_address, kept), given(patch.router_id, None)
    return replace(after, fixed_ip_address=address, router_id=router_id)


def _addressed(
    ctx: Context, new: list[FloatingIp], drafts: list[FloatingIpDraft]
) -> list[FloatingIp]:
    """Each with a port of its own, which keeps the address from being given out."""
    reservations = list(map(_reservation, drafts))
    router_ports.create_external(ctx, reservations)
    held, addressed = fixed_ips_of(ctx.tx, [port.id for port in reservations]), []
    for floating, port in zip(new, reservations, strict=True):
        if not (own := held[port.id]) or spans.version(own[0].ip_address) != 4:
            message = f"A floating IP needs an IPv4 subnet on network {port.network_id}."
            raise BadRequest(message, "BadRequest")
        if floating.floating_ip_address and not _is_in_a_pool(ctx, own[0]):
            _OUTSIDE_THE_POOLS.enforce(ctx.caller)
        address = own[0].ip_address
        addressed.append(replace(floating, floating_port_id=port.id, floating_ip_address=address))
    return addressed


def _reservation(draft: FloatingIpDraft) -> PortDraft:
    wanted = WantedIp(subnet_id=draft.subnet_id, ip_address=draft.floating_ip_address)
    return PortDraft(
        project_id="",
        network_id=draft.floating_network_id,
        device_id=draft.id,
        device_owner=FLOATING_IP,
        fixed_ips=UNSET if wanted == WantedIp() else (wanted,),
    )


def _is_in_a_pool(ctx: Context, held: FixedIp) -> bool:
    pools = SUBNETS.fetch(ctx, held.subnet_id, as_admin=True).pool_spans
    return any(spans.contains(pool, spans.number(held.ip_address)) for pool in pools)


def _association(floating: FloatingIp) -> tuple[str | None, ...]:
    return floating.port_id, floating.fixed_ip_address, floating.router_id


def _lock_targets(
    ctx: Context, wanted: list[FloatingIp], network_ids: Collection[str] = ()
) -> None:
    """Routers come first, so they are found with no lock, and must be found again afterwards."""
    if ctx.tx.has_concurrent_writers:
        routed = _routed(ctx, wanted)
        ROUTERS.lock(ctx.tx, {each.router_id for each in routed if each.router_id}, shared=True)
        NETWORKS.lock(ctx.tx, network_ids)
        PORTS.lock(ctx.tx, {each.port_id for each in routed if each.port_id})


def _associated(ctx: Context, wanted: list[FloatingIp]) -> list[FloatingIp]:
    routed = _routed(ctx, wanted)
    leading_to = FLOATING_IPS.group_by(ctx.tx, "port_id", (each.port_id for each in routed))
    for floating in (each for each in routed if each.port_id):
        for other in leading_to[floating.port_id]:
            if other.id == floating.id or other.fixed_ip_address != floating.fixed_ip_address:
                continue
            # A router sends all of one address's replies out one way, so a second would get none.
            same_network = other.floating_network_id == floating.floating_network_id
            if other.router_id == floating.router_id or same_network:
                raise Conflict(
                    f"{floating.fixed_ip_address} of port {floating.port_id} already has a"
                    " floating IP on that external network or router.",
                    "FloatingIPPortAlreadyAssociated",
                )
        leading_to[floating.port_id].append(floating)
    return routed


def _routed(ctx: Context, wanted: list[FloatingIp]) -> list[FloatingIp]:
    """With the fixed IP and the router checked or, where they name none, chosen."""
    if any(not each.port_id and (each.fixed_ip_address or each.router_id) for each in wanted):
        raise BadRequest("fixed_ip_address and router_id need a port_id.", "BadRequest")
    port_ids = [each.port_id for each in wanted if each.port_id]
    # Addresses first: a port that is deleted meanwhile must not seem to be there without any.
    held, ports = fixed_ips_of(ctx.tx, port_ids), PORTS.fetch_all(ctx, port_ids)
    named = ROUTERS.fetch_all(ctx, [each.router_id for each in wanted if each.router_id])
    topologies, nearest = outsides(ctx.tx, named.values()), cache(partial(nearest_router, ctx))

    def routed(floating: FloatingIp, port: Port) -> FloatingIp:
        fixed_ip = _fixed_ip(ctx, floating, port, held[port.id])
        network_id, router_id = floating.floating_network_id, floating.router_id
        if not router_id:
            if not (router_id := nearest(fixed_ip.subnet_id, port.project_id, network_id)):
                raise NotFound(
                    f"External network {network_id} is not reachable from subnet"
                    f" {fixed_ip.subnet_id}. Connect them with a router first.",
                    "ExternalGatewayForFloatingIPNotFound",
                )
        elif not topologies[router_id].gateways_on(network_id):  # it may be further away
            message = f"Router {router_id} has no gateway on network {network_id}."
            raise Conflict(message, "FloatingIPRouterGatewayMismatch")
        return replace(floating, fixed_ip_address=fixed_ip.ip_address, router_id=router_id)

    return [routed(each, ports[each.port_id]) if each.port_id else each for each in wanted]


def check_may_lead_to(ctx: Context, floating: FloatingIp, port: Port) -> None:
    if not ADMIN.allows(ctx.caller) and port.project_id != floating.project_id:
        raise BadRequest(f"Port {port.id} belongs to another project.", "BadRequest")


def _fixed_ip(ctx: Context, wanted: FloatingIp, port: Port, held: list[FixedIp]) -> FixedIp:
    check_may_lead_to(ctx, wanted, port)
    ipv4 = [ip for ip in held if spans.version(ip.ip_address) == 4]
    fitting = [ip for ip in ipv4 if wanted.fixed_ip_address in (None, ip.ip_address)]
    if len(fitting) != 1:
        choices = ", ".join(ip.ip_address for ip in ipv4) or "it has none"
        message = f"fixed_ip_address must name one IPv4 address of port {port.id}: {choices}."
        raise BadRequest(message, "BadRequest")
    return fitting[0]


def nearest_router(ctx: Context, subnet_id: str, project_id: str, network_id: str) -> str:
    """The ID of the one that joins the subnet to that external network, or an empty one."""
    between = {"subnet_id": subnet_id, "network_id": network_id}
    return str(
        ctx.tx.scalar(_DEFAULT_ROUTER, **between)
        or ctx.tx.scalar(_TRUSTED_ROUTER, project_id=project_id, **between)
        or ""
    )


def _check_routers(ctx: Context, floating_ips: list[FloatingIp]) -> None:
    topologies = outsides_by_id(ctx.tx, (floating.router_id for floating in floating_ips))
    for floating in floating_ips:
        if floating.router_id:
            validation.check_can_carry(topologies[floating.router_id], floating)
    multihomed = {key for key, topology in topologies.items() if len(topology.gateways) > 1}
    validation.check_not_forwarded_to(
        ctx.tx, [f for f in floating_ips if f.router_id in multihomed]
    )
