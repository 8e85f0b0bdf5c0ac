"""Makes, changes and removes the ports that routers and floating IPs own."""

from collections import defaultdict
from collections.abc import Iterable, Mapping

from sqlalchemy import bindparam, exists, select

from kaon.errors import BadRequest
from kaon.networking.model import spans
from kaon.networking.model.context import Context
from kaon.networking.model.networks import NETWORKS, Network
from kaon.networking.model.port_addresses import FIXED_IPS, fixed_ips_of
from kaon.networking.model.ports import GATEWAY, PORTS, PortDraft, PortPatch, WantedIp
from kaon.networking.model.rbac import EVERYONE, EXTERNAL
from kaon.networking.model.routers import ROUTER_LINKS
from kaon.networking.model.subnets import SUBNETS, Subnet
from kaon.networking.operations import ports
from kaon.networking.subjects import rbac
from kaon.networking.subjects.routers import validation
from kaon.rest.policy import ADMIN, OWNER, Target

MAX_BULK = 500

_GATEWAYS_LACKING = (
    select(ROUTER_LINKS.c.router_id, PORTS.c.id, PORTS.c.segment_id)
    .join_from(ROUTER_LINKS.sql, PORTS.sql)
    .where(
        PORTS.c.network_id == bindparam("network_id"),
        ROUTER_LINKS.c.is_gateway,
        ~exists().where(
            FIXED_IPS.c.port_id == PORTS.c.id,
            SUBNETS.c.id == FIXED_IPS.c.subnet_id,
            SUBNETS.c.ip_version == bindparam("version"),
        ),
    )
    .order_by(ROUTER_LINKS.c.router_id, ROUTER_LINKS.c.position)
)


def check_external(ctx: Context, networks: Mapping[str, Network]) -> None:
    """Each must be external to the caller."""
    external = rbac.external_among(ctx.tx, networks)
    for key, network in networks.items():
        if key not in external or not (
            (ADMIN | OWNER).allows(ctx.caller, Target(network.project_id))
            or rbac.granted(ctx.tx, key, [EVERYONE, ctx.caller.project_id], EXTERNAL)
        ):
            raise BadRequest(f"Network {key} is not an external network.", "BadRequest")


def create_external(ctx: Context, drafts: list[PortDraft]) -> None:
    networks = NETWORKS.hold_all(ctx, dict.fromkeys(draft.network_id for draft in drafts))
    check_external(ctx, networks)
    create(ctx, drafts, networks)


def create(ctx: Context, drafts: list[PortDraft], held: Mapping[str, Network]) -> None:
    for port in ports.create(ctx, drafts, held):
        if port.ip_allocation == "deferred":
            raise BadRequest(
                f"Network {port.network_id} is routed, so name the subnet to take an address from.",
                "BadRequest",
            )


def update(ctx: Context, port_id: str, patch: PortPatch) -> None:
    ports.update(ctx, PORTS.hold(ctx, port_id, as_admin=True), patch, by_router=True)


def add_address(ctx: Context, port_id: str, wanted: WantedIp) -> None:
    held = fixed_ips_of(ctx.tx, [port_id])[port_id]
    update(ctx, port_id, PortPatch(fixed_ips=(*(ip.wanted for ip in held), wanted)))


def delete(ctx: Context, port_id: str) -> None:
    port = PORTS.hold(ctx, port_id, as_admin=True)
    ROUTER_LINKS.delete(ctx.tx, port_id=port_id)  # which makes it a port like any other
    ports.delete(ctx, port)


def address_waiting_gateways(ctx: Context, new: Iterable[Subnet]) -> None:
    """New subnets serve the gateways on their held networks that lack their IP version."""
    serving = defaultdict(list)
    for subnet in new:
        if not subnet.service_types or GATEWAY in subnet.service_types:
            serving[subnet.network_id, subnet.ip_version].append(subnet)
    for (network_id, version), subnets in serving.items():
        waiting = ctx.tx.tuples(_GATEWAYS_LACKING, network_id=network_id, version=version)
        PORTS.lock(ctx.tx, [port_id for _, port_id, _ in waiting])
        routers = validation.connected(ctx.tx, [router_id for router_id, _, _ in waiting])
        room = {subnet.id: spans.size(subnet.pool_spans) for subnet in subnets}
        for router_id, port_id, segment_id in waiting:
            cidrs = routers[router_id].cidrs.values()
            for subnet in subnets:
                is_open = room[subnet.id] and subnet.segment_id == segment_id
                # One project's clash must not keep an admin from adding the subnet.
                if is_open and not spans.find_cidr_overlap([subnet.cidr, *cidrs]):
                    add_address(ctx, port_id, WantedIp(subnet_id=subnet.id))
                    room[subnet.id] -= 1
                    break
