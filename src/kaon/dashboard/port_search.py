"""Finds ports by a part of a name, an address or an ID, and lists them or counts them in groups."""

from functools import lru_cache

from sqlalchemy import ColumnElement, case, func, or_, select

from kaon.dashboard import queries
from kaon.dashboard.queries import Paged, contains
from kaon.networking.networks.resource import NETWORKS
from kaon.networking.ports import status
from kaon.networking.ports.resource import PORTS
from kaon.networking.ports.tables import fixed_ips, ports
from kaon.rest import filters, reading, values
from kaon.rest.context import Context
from kaon.rest.inputs import parse_value
from kaon.store.transaction import Row

PAGE = 50
GROUPS = ("network_id", "project_id", "device_owner", "binding:host_id", "binding:vif_type")

_FIELDS = (
    *("id", "name", "status", "admin_state_up", "network_id", "fixed_ips", "device_owner"),
    *("binding:host_id", "binding:vif_type"),
)
COUNTS = (
    func.count().label("ports"),
    func.count(case((ports.c.status == status.ACTIVE, 1))).label("active"),
)


def summarise(ctx: Context) -> Row:
    """Takes the filters of the port list too."""
    given = queries.parameters(ctx)
    wanted = {k: v for k, v in ctx.query.items() if k not in {*queries.CONTROLS, "group_by"}}
    conditions = filters.conditions(PORTS, ctx.caller, wanted)
    for _, more in conditions:
        given |= more
    if group_by := queries.last(ctx, "group_by"):
        group_by = parse_value("group_by", values.one_of(*GROUPS), group_by)
        PORTS.by_name[group_by].read.enforce(ctx.caller, {}, f"Grouping by {group_by}")
    clauses = tuple(clause for clause, _ in conditions)
    restricted = reading.is_restricted(PORTS, ctx.caller)
    rows, total = _query(clauses, restricted, bool(given["search"]), group_by).read(ctx, given)
    if group_by:
        found: Row = {"groups": rows}
        network_ids = {row["value"] for row in rows if group_by == "network_id"}
    else:
        shown = queries.show(ctx, PORTS, [row["id"] for row in rows], _FIELDS)
        found = {"ports": [shown[row["id"]] for row in rows if row["id"] in shown]}
        network_ids = {row["network_id"] for row in rows}
    networks = queries.show(ctx, NETWORKS, network_ids, ("id", "name"))
    return found | {"networks": networks, "total": total, "page_size": PAGE}


@lru_cache(maxsize=64)
def _query(
    clauses: tuple[ColumnElement[bool], ...], restricted: bool, searching: bool, group_by: str
) -> Paged:
    query = select(*ports.c["id", "network_id"]).where(queries.seen(PORTS, restricted), *clauses)
    if searching:
        addressed = select(fixed_ips.c.port_id).where(contains(fixed_ips.c.ip_address))
        texts = ports.c["name", "id", "mac_address", "device_id"]
        query = query.where(or_(*map(contains, texts), ports.c.id.in_(addressed)))
    if not group_by:
        return Paged(query.order_by(ports.c.name == "", ports.c.name, ports.c.id), PAGE)
    value = ports.c[group_by]
    groups = query.with_only_columns(value.label("value"), *COUNTS).group_by(value)
    return Paged(groups.order_by(func.count().desc(), value), PAGE)
