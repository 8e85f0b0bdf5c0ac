"""Finds ports by a part of a name, an address or an ID, and lists them or counts them in groups."""

from functools import lru_cache

from sqlalchemy import String, bindparam, or_, select

from kaon.dashboard import port_rows, port_states, queries
from kaon.dashboard.port_rows import Addresses
from kaon.dashboard.queries import Paged
from kaon.dashboard.wanted import like
from kaon.networking.api.networks import NETWORK_RESOURCE
from kaon.networking.api.ports import PORT_RESOURCE
from kaon.networking.crud import filters
from kaon.networking.crud.inputs import parse_value
from kaon.networking.crud.resource import Body, Condition
from kaon.networking.model.context import Context
from kaon.networking.model.objects import Clause
from kaon.networking.model.ports import PORTS
from kaon.rest import values
from kaon.store.caseless import contains

PAGE = 50
GROUPS = ("network_id", "project_id", "device_owner", "binding:host_id", "binding:vif_type")

_CONTROLS = {*queries.CONTROLS, "group_by", "state"}
_SEARCHED = ("mac_address", "device_id")
_IN_STATE = bindparam("wanted_state", type_=String) == port_states.STATE


def summarise(ctx: Context) -> Body:
    """Takes the filters of the port list too."""
    wanted, conditions = queries.wanted(ctx), _filters(ctx)
    given = queries.parameters(ctx, wanted)
    for _, more in conditions:
        given |= more
    if group_by := queries.last(ctx, "group_by"):
        group_by = parse_value("group_by", values.one_of(*GROUPS), group_by)
        conditions.append((PORT_RESOURCE.check_readable(ctx.caller, group_by), {}))
    read = (*port_rows.NEEDED, *(_SEARCHED if wanted.text else ()))
    clauses = [queries.seen(ctx, PORT_RESOURCE, read), *(clause for clause, _ in conditions)]
    if wanted.text:
        clauses.append(_fits(Addresses.seen(ctx)))
    rows, total = _query(tuple(clauses), group_by).read(ctx, given)
    if group_by:
        network_ids = {value for value, *_ in rows if group_by == "network_id"}
        found: Body = {
            "groups": [{"value": value, **port_states.counts(*n)} for value, *n in rows],
            "networks": queries.show(ctx, NETWORK_RESOURCE, network_ids, ("id", "name")),
        }
    else:
        found = port_rows.describe(ctx, [port_id for (port_id,) in rows])
    return {**found, "total": total, "page_size": PAGE}


def _filters(ctx: Context) -> list[Condition]:
    of_list = {name: texts for name, texts in ctx.query.items() if name not in _CONTROLS}
    conditions = filters.conditions(PORT_RESOURCE, ctx.caller, of_list)
    if state := queries.last(ctx, "state"):
        state = parse_value("state", values.one_of(*port_states.STATES), state)
        conditions.append((_IN_STATE, {"wanted_state": state}))
    return conditions


@lru_cache(maxsize=64)
def _fits(addresses: Addresses) -> Clause:
    return or_(
        *map(contains, PORTS.c["name", "device_id"]),
        like(PORTS.c.id, "any_part"),
        like(PORTS.c.mac_address, "mac_part"),
        addresses.lead_to_port(lambda address: like(address, "address_part")),
    )


@lru_cache(maxsize=64)
def _query(clauses: tuple[Clause, ...], group_by: str) -> Paged:
    if not group_by:
        ports = select(PORTS.c.id).where(*clauses)
        return Paged(ports.order_by(PORTS.c.name == "", PORTS.c.name, PORTS.c.id), PAGE)
    groups = port_states.counted_by(PORTS.c[PORT_RESOURCE.by_name[group_by].attribute], *clauses)
    columns = groups.selected_columns
    return Paged(groups.order_by(columns.ports.desc(), columns.value), PAGE)
