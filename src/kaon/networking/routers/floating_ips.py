"""Floating IPs."""

from typing import Any

from sqlalchemy import ColumnElement, case, exists

from kaon.errors import BadRequest
from kaon.networking import quotas, spans
from kaon.networking.networks.resource import NETWORKS
from kaon.networking.ports import events, owners, status
from kaon.networking.ports.tables import fixed_ips, ports
from kaon.networking.qos import attachment
from kaon.networking.routers import association, health, own_ports, topology
from kaon.networking.routers.guards import UNASSOCIATED
from kaon.networking.routers.tables import floating_ip_tags, floating_ips, router_ports, routers
from kaon.networking.sharing import grants
from kaon.networking.subnets.resource import SUBNETS
from kaon.networking.subnets.tables import subnets
from kaon.rest import reading, standard, tags, values
from kaon.rest.context import Context, Service
from kaon.rest.http import Reply, Request, Route
from kaon.rest.policy import ADMIN, ANYONE, MANAGER
from kaon.rest.resource import REQUIRED, Changes, Field, Operation, Resource
from kaon.store.transaction import Row

_DETAILS = (
    "name",
    "network_id",
    "mac_address",
    "admin_state_up",
    "status",
    "device_id",
    "device_owner",
)


def _is_on_its_subnet(port_id: ColumnElement[str]) -> ColumnElement[bool]:
    own, other = fixed_ips.alias(), fixed_ips.alias()
    return (
        exists()
        .where(
            own.c.port_id == floating_ips.c.floating_port_id,
            other.c.subnet_id == own.c.subnet_id,
            other.c.port_id == port_id,
        )
        .correlate_except(own, other)
    )


_sibling = router_ports.alias()
_HAS_GATEWAY_ON_ITS_SUBNET = (
    exists()
    .where(_sibling.c.router_id == floating_ips.c.router_id, _is_on_its_subnet(_sibling.c.port_id))
    .correlate_except(_sibling)
)
# Among those that `topology.gateways_for` gives, here in SQL so that it can be filtered on.
_HAS_WORKING_GATEWAY = exists().where(
    routers.c.id == floating_ips.c.router_id,
    routers.c.admin_state_up,
    router_ports.c.router_id == routers.c.id,
    router_ports.c.is_gateway,
    router_ports.c.uplink_answers,
    ports.c.id == router_ports.c.port_id,
    ports.c.network_id == floating_ips.c.floating_network_id,
    ports.c.status == status.ACTIVE,
    exists().where(fixed_ips.c.port_id == ports.c.id).correlate(ports),
    _is_on_its_subnet(ports.c.id) | ~_HAS_GATEWAY_ON_ITS_SUBNET,
)


def create(ctx: Context, rows: list[Row]) -> None:
    attachment.check(ctx, rows)
    for floating in rows:
        own_ports.check_external(ctx, reading.fetch(ctx, NETWORKS, floating["floating_network_id"]))
        floating.setdefault("qos_policy_id", None)
        floating |= association.settle(ctx, floating, floating)
        floating |= _reserve_address(ctx, floating)
        _check_layout(ctx, floating)
        ctx.tx.insert(floating_ips, [floating])
    events.queue_changed(ctx.tx, (floating["port_id"] for floating in rows))
    quotas.claim(ctx, "floatingip", rows, inserted=True)


def _reserve_address(ctx: Context, floating: Row) -> Row:
    network = own_ports.external_network(ctx, floating["floating_network_id"])
    named = {"subnet_id": floating["subnet_id"], "ip_address": floating["floating_ip_address"]}
    wanted = {key: value for key, value in named.items() if value}
    fields = {"project_id": "", "device_id": floating["id"], "device_owner": owners.FLOATING_IP}
    port = own_ports.create(ctx, network, fixed_ips=[wanted] if wanted else None, **fields)
    if not port["fixed_ips"] or spans.version(port["fixed_ips"][0]["ip_address"]) != 4:
        message = f"A floating IP needs an IPv4 subnet on network {network['id']}."
        raise BadRequest(message, "BadRequest")
    subnet_id, address = (port["fixed_ips"][0][key] for key in named)
    pools = map(spans.of_pool, ctx.tx.by_id(subnets, [subnet_id])[subnet_id]["allocation_pools"])
    if not any(spans.contains(pool, spans.number(address)) for pool in pools):
        # It may be the upstream router's own.
        ADMIN.enforce(ctx.caller, floating, "A floating IP outside the allocation pools")
    return {"floating_port_id": port["id"], "floating_ip_address": address}


def _check_layout(ctx: Context, floating: Row) -> None:
    for router in ctx.tx.by_id(routers, [floating["router_id"]]).values():
        topology.load(ctx.tx, [router])
        topology.check_can_carry(router, floating)


def update(ctx: Context, floating: Row, changes: Changes) -> None:
    attachment.check_change(ctx, floating, changes)
    if not changes.given:  # as in Neutron, an empty update disassociates
        changes |= UNASSOCIATED if floating["port_id"] else {}
    elif changes.keys() & UNASSOCIATED.keys():
        kept = UNASSOCIATED if "port_id" in changes else floating
        changes |= association.settle(ctx, floating, {**kept, "router_id": None, **changes.given})
        _check_layout(ctx, floating | changes)
    if changes.keys() & UNASSOCIATED.keys():
        events.queue_changed(ctx.tx, [floating["port_id"], changes.get("port_id")])


def delete(ctx: Context, floating: Row) -> None:
    ctx.tx.delete(floating_ips, id=floating["id"])  # before the port that it refers to
    own_ports.delete(ctx, floating["floating_port_id"])
    events.queue_changed(ctx.tx, [floating["port_id"]])


def _load_port_details(ctx: Context, rows: list[Row]) -> None:
    by_id = ctx.tx.by_id(ports, (floating["port_id"] for floating in rows))
    for floating in rows:
        port = by_id.get(floating["port_id"])
        floating["port_details"] = port and {name: port[name] for name in _DETAILS}


def _load_reason(ctx: Context, rows: list[Row]) -> None:
    down = [f for f in rows if f["router_id"] and f["status"] == status.DOWN]
    by_id = ctx.tx.by_id(routers, (floating["router_id"] for floating in down))
    topology.load(ctx.tx, list(by_id.values()))
    paths = {key: health.describe(router, with_hosts=False) for key, router in by_id.items()}
    for floating in rows:
        floating["status_reason"] = None if floating["port_id"] else "It has no port."
    for floating in down:
        own = {g["id"] for g in topology.gateways_for(by_id[floating["router_id"]], floating)}
        reasons = (p["reason"] for p in paths[floating["router_id"]] if p["port_id"] in own)
        floating["status_reason"] = next(filter(None, reasons), None)


def _optional(name: str, about: str, parse: values.Parser, **who: Any) -> Field:
    return Field(name, about, values.optional(parse), default=None, **who)


FLOATING_IPS = Resource(
    "floatingip",
    "An address on an external network that a router translates to a port's.",
    floating_ips,
    [
        *standard.owned_fields(floating_ips),
        Field("floating_network_id", "External.", values.uuid, create=ANYONE, default=REQUIRED),
        _optional(
            "floating_ip_address",
            "By default the lowest free.",
            values.address,
            create=ADMIN | MANAGER,
        ),
        _optional("subnet_id", "Input only: where to take it from.", values.uuid, create=ANYONE),
        _optional("port_id", "Null disassociates.", values.uuid, create=ANYONE, update=ANYONE),
        _optional(
            "fixed_ip_address",
            "Needed if the port has several.",
            values.address,
            create=ANYONE,
            update=ANYONE,
        ),
        _optional(
            "router_id",
            "By default the one on the port's subnet.",
            values.uuid,
            create=ANYONE,
            update=ANYONE,
        ),
        Field(
            "status",
            "ACTIVE while it is associated and its router has a working gateway on its network.",
            sql=case((_HAS_WORKING_GATEWAY, status.ACTIVE), else_=status.DOWN),
        ),
        Field("status_reason", "Why it is DOWN.", load=_load_reason),
        Field("port_details", "Some fields of the port.", load=_load_port_details),
        Field("dns_name", "Information only.", values.dns_name, create=ANYONE, default=""),
        Field("dns_domain", "Information only.", values.dns_zone, create=ANYONE, default=""),
        attachment.policy_field("Limits and marks for its traffic."),
        attachment.network_policy_field(floating_ips.c.floating_network_id),
        tags.field(floating_ip_tags),
    ],
    create=Operation(create),
    update=Operation(update),
    delete=Operation(delete),
    tags=floating_ip_tags,
    max_bulk=own_ports.MAX_BULK,
    in_ovn=True,
    not_found_kind="FloatingIPNotFound",
)


def pool_routes(service: Service) -> list[Route]:
    """`/floatingip-pools`: the subnets that the caller can take a floating IP from."""

    def pools(ctx: Context) -> list[Row]:
        query = _POOLS[reading.is_restricted(SUBNETS, ctx.caller)]
        return [
            {"subnet_id": subnet["id"], "subnet_name": subnet["name"]}
            | {name: subnet[name] for name in ("network_id", "cidr", "project_id", "tenant_id")}
            for subnet in ctx.tx.all(query, **reading.caller_parameters(ctx.caller))
        ]

    def index(request: Request) -> Reply:
        return Reply({"floatingip_pools": service.read(request, pools)})

    return [Route("GET", "/floatingip-pools", index, ANYONE)]


_POOLS = {
    restricted: reading.base_query(SUBNETS, restricted).where(
        subnets.c.ip_version == 4, grants.is_external(subnets.c.network_id)
    )
    for restricted in (True, False)
}
