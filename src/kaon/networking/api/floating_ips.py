"""Floating IPs."""

from collections.abc import Iterator
from functools import lru_cache
from typing import Any

from sqlalchemy import ColumnElement, Select, case, exists, select

from kaon.networking.api import port_forwardings, qos_fields
from kaon.networking.crud import fields
from kaon.networking.crud.resource import Body, Create, Delete, Field, Resource, Update
from kaon.networking.crud.service import Service
from kaon.networking.model.context import Context
from kaon.networking.model.objects import Clause, reader_project
from kaon.networking.model.port_addresses import FIXED_IPS
from kaon.networking.model.ports import ACTIVE, DOWN, PORTS
from kaon.networking.model.rbac import is_external
from kaon.networking.model.routers import (
    FLOATING_IPS,
    ROUTER_LINKS,
    ROUTERS,
    FloatingIp,
    FloatingIpDraft,
    FloatingIpPatch,
)
from kaon.networking.model.subnets import SUBNETS
from kaon.networking.model.topology import outsides_by_id
from kaon.networking.operations import floating_ips, router_ports
from kaon.networking.subjects.routers import health
from kaon.rest import values
from kaon.rest.http import Reply, Request, Route
from kaon.rest.policy import ADMIN, ANYONE, MANAGER
from kaon.store.documents import json_object

_ID, _ADDRESS = values.optional(values.uuid), values.optional(values.address)
_DETAILS = PORTS.c[
    "name", "network_id", "mac_address", "admin_state_up", "status", "device_id", "device_owner"
]
_PORT_DETAILS = select(json_object(dict(_DETAILS))).where(PORTS.c.id == FLOATING_IPS.c.port_id)


@lru_cache(maxsize=64)
def _pools(sight: Clause) -> Select[Any]:
    return SUBNETS.seen(sight).where(SUBNETS.c.ip_version == 4, is_external(SUBNETS.c.network_id))


def _is_on_its_subnet(port_id: ColumnElement[str]) -> Clause:
    own, other = FIXED_IPS.sql.alias(), FIXED_IPS.sql.alias()
    is_own = own.c.port_id == FLOATING_IPS.c.floating_port_id
    is_beside = exists().where(is_own, other.c.subnet_id == own.c.subnet_id)
    return is_beside.where(other.c.port_id == port_id).correlate_except(own, other)


_HAS_PORT = FLOATING_IPS.c.port_id.is_not(None)
_IS_DISTRIBUTED = _HAS_PORT & FLOATING_IPS.c.distributed
_CENTRALIZED_REASON = case(
    (_HAS_PORT, FLOATING_IPS.c.centralized_reason),
    (FLOATING_IPS.c.router_id.is_not(None), "It forwards single ports, which only a gateway does."),
)
_sibling = ROUTER_LINKS.sql.alias()
_HAS_GATEWAY_ON_ITS_SUBNET = (
    exists()
    .where(
        _sibling.c.router_id == FLOATING_IPS.c.router_id,
        _sibling.c.is_gateway,
        _is_on_its_subnet(_sibling.c.port_id),
    )
    .correlate_except(_sibling)
)
# Among those that `Topology.gateways_for` gives, here in SQL so that it can be filtered on.
_HAS_WORKING_GATEWAY = exists().where(
    ROUTERS.c.id == FLOATING_IPS.c.router_id,
    ROUTERS.c.admin_state_up,
    ROUTER_LINKS.c.router_id == ROUTERS.c.id,
    ROUTER_LINKS.c.is_gateway,
    ROUTER_LINKS.c.uplink_answers,
    PORTS.c.id == ROUTER_LINKS.c.port_id,
    PORTS.c.network_id == FLOATING_IPS.c.floating_network_id,
    # One that is distributed needs no host to carry the gateway.
    (PORTS.c.status == ACTIVE) | (_IS_DISTRIBUTED & PORTS.c.admin_state_up),
    exists().where(FIXED_IPS.c.port_id == PORTS.c.id).correlate(PORTS.sql),
    _is_on_its_subnet(PORTS.c.id) | ~_HAS_GATEWAY_ON_ITS_SUBNET,
)


def _load_reasons(ctx: Context, down: list[FloatingIp]) -> Iterator[Body]:
    by_id = outsides_by_id(ctx.tx, (floating.router_id for floating in down))
    paths = {key: health.paths(topology) for key, topology in by_id.items()}

    def reason(floating: FloatingIp, router_id: str) -> str | None:
        own = {gateway.id for gateway in by_id[router_id].gateways_for(floating)}
        return next((p.reason for p in paths[router_id] if p.reason and p.gateway.id in own), None)

    for floating in down:
        yield {"status_reason": reason(floating, floating.router_id)} if floating.router_id else {}


FLOATING_IP_RESOURCE = Resource(
    FLOATING_IPS,
    "An address on an external network that a router translates to a port's.",
    [
        *fields.owned(FLOATING_IPS),
        Field("floating_network_id", "External.", values.uuid),
        Field(
            "floating_ip_address", "By default the lowest free.", _ADDRESS, create=ADMIN | MANAGER
        ),
        Field("subnet_id", "Input only: where to take it from.", _ID),
        Field("port_id", "Null disassociates.", _ID),
        Field("fixed_ip_address", "Needed if the port has several.", _ADDRESS),
        Field("router_id", "By default the one on the port's subnet.", _ID),
        Field(
            "status",
            "ACTIVE while it leads somewhere and its router has a working gateway on its network.",
            sql=case((_HAS_WORKING_GATEWAY, ACTIVE), else_=DOWN),
        ),
        Field(
            "status_reason",
            "Why it is DOWN.",
            shown=case((FLOATING_IPS.c.router_id.is_(None), "It has no port.")),
            load=_load_reasons,
            load_if=FLOATING_IPS.c.router_id.is_not(None) & ~_HAS_WORKING_GATEWAY,
        ),
        Field(
            "distributed",
            "Whether its traffic enters and leaves by its port's own host.",
            values.boolean,
            sql=_IS_DISTRIBUTED,
        ),
        Field(
            "centralized_reason",
            "Why it is not distributed, in a cloud that distributes floating IPs.",
            sql=_CENTRALIZED_REASON,
        ),
        Field("port_details", "Some fields of the port.", shown=_PORT_DETAILS.scalar_subquery()),
        port_forwardings.FLOATING_IPS_FIELD,
        Field("dns_name", "Information only.", values.dns_name),
        Field("dns_domain", "Information only.", values.dns_zone),
        qos_fields.policy_field("Limits and marks for its traffic."),
        qos_fields.network_policy_field(FLOATING_IPS.c.floating_network_id),
    ],
    create=Create(FloatingIpDraft, floating_ips.create),
    update=Update(FloatingIpPatch, floating_ips.update, lock_first=floating_ips.lock_new_target),
    delete=Delete(floating_ips.delete, lock_first=floating_ips.lock_own_port),
    max_bulk=router_ports.MAX_BULK,
)


def routes(service: Service) -> list[Route]:
    """`/floatingip-pools`: the subnets that the caller can take a floating IP from."""

    def pools(ctx: Context) -> list[Body]:
        query = _pools(SUBNETS.sight(ctx.caller))
        return [
            {
                "subnet_id": subnet.id,
                "subnet_name": subnet.name,
                "network_id": subnet.network_id,
                "cidr": subnet.cidr,
                "project_id": subnet.project_id,
                "tenant_id": subnet.project_id,
            }
            for subnet in SUBNETS.all(ctx.tx, query, caller_project=reader_project(ctx.caller))
        ]

    def index(request: Request) -> Reply:
        return Reply({"floatingip_pools": service.read(request, pools)})

    return [Route("GET", "/floatingip-pools", index, ANYONE.named("get_floatingip_pool"))]
