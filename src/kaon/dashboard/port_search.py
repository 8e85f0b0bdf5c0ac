"""Finds ports by a part of a name, an address or an ID, and lists them or counts them in groups."""

from functools import lru_cache

from sqlalchemy import ColumnElement, case, func, or_, select

from kaon.dashboard import queries
from kaon.dashboard.queries import Paged, contains
from kaon.networking.api.networks import NETWORK_RESOURCE
from kaon.networking.api.ports import PORT_RESOURCE
from kaon.networking.crud import filters
from kaon.networking.crud.inputs import parse_value
from kaon.networking.crud.resource import Body
from kaon.networking.model.context import Context
from kaon.networking.model.port_addresses import FIXED_IPS
from kaon.networking.model.ports import ACTIVE, PORTS
from kaon.rest import values

PAGE = 50
GROUPS = ("network_id", "project_id", "device_owner", "binding:host_id", "binding:vif_type")

_NEEDED = ("id", "name", "status", "admin_state_up", "network_id", "fixed_ips", "device_owner")
_FIELDS = (*_NEEDED, "binding:host_id", "binding:vif_type")
_SEARCHED = ("mac_address", "device_id")
COUNTS = (
    func.count().label("ports"),
    func.count(case((PORTS.c.status == ACTIVE, 1))).label("active"),
)


def summarise(ctx: Context) -> Body:
    """Takes the filters of the port list too."""
    given = queries.parameters(ctx)
    wanted = {k: v for k, v in ctx.query.items() if k not in {*queries.CONTROLS, "group_by"}}
    conditions = filters.conditions(PORT_RESOURCE, ctx.caller, wanted)
    for _, more in conditions:
        given |= more
    if group_by := queries.last(ctx, "group_by"):
        group_by = parse_value("group_by", values.one_of(*GROUPS), group_by)
        conditions.append((PORT_RESOURCE.check_readable(ctx.caller, group_by), {}))
    clauses = tuple(clause for clause, _ in conditions)
    sight = queries.seen(ctx, PORT_RESOURCE, (*_NEEDED, *(_SEARCHED if given["search"] else ())))
    rows, total = _query((sight, *clauses), bool(given["search"]), group_by).read(ctx, given)
    if group_by:
        found: Body = {"groups": [{"value": v, "ports": n, "active": up} for v, n, up in rows]}
        network_ids = {value for value, _, _ in rows if group_by == "network_id"}
    else:
        shown = queries.show(ctx, PORT_RESOURCE, [port_id for port_id, _ in rows], _FIELDS)
        found = {"ports": [shown[port_id] for port_id, _ in rows if port_id in shown]}
        network_ids = {network_id for _, network_id in rows}
    networks = queries.show(ctx, NETWORK_RESOURCE, network_ids, ("id", "name"))
    return {**found, "networks": networks, "total": total, "page_size": PAGE}


@lru_cache(maxsize=64)
def _query(clauses: tuple[ColumnElement[bool], ...], searching: bool, group_by: str) -> Paged:
    query = select(*PORTS.c["id", "network_id"]).where(*clauses)
    if searching:
        addressed = select(FIXED_IPS.c.port_id).where(contains(FIXED_IPS.c.ip_address))
        texts = PORTS.c["name", "id", "mac_address", "device_id"]
        query = query.where(or_(*map(contains, texts), PORTS.c.id.in_(addressed)))
    if not group_by:
        return Paged(query.order_by(PORTS.c.name == "", PORTS.c.name, PORTS.c.id), PAGE)
    value = PORTS.c[PORT_RESOURCE.by_name[group_by].attribute]
    groups = query.with_only_columns(value, *COUNTS).group_by(value)
    return Paged(groups.order_by(func.count().desc(), value), PAGE)
