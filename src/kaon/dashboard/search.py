"""One search over every kind of object, within what the caller may read.

A name matches by any part. An ID, a MAC, an address or a segment's ID is looked for only if the
text could be one, so that `db` or `200` does not find every UUID that has those digits. A field
that the caller may not read matches nothing, since a match would give its value away.
"""

import re
from collections.abc import Callable, Iterator, Mapping
from functools import lru_cache
from typing import Any

import msgspec
from sqlalchemy import (
    BigInteger,
    ColumnElement,
    Select,
    String,
    and_,
    bindparam,
    false,
    or_,
    select,
)

from kaon.dashboard import port_rows, queries
from kaon.dashboard.port_rows import Addresses
from kaon.dashboard.queries import Paged
from kaon.dashboard.wanted import Wanted, like
from kaon.networking.api.assembly import RESOURCES
from kaon.networking.crud.inputs import parse_value
from kaon.networking.crud.resource import Body, Resource
from kaon.networking.model.agents import AGENTS
from kaon.networking.model.context import Context
from kaon.networking.model.networks import NETWORKS
from kaon.networking.model.objects import Clause
from kaon.networking.model.port_addresses import FIXED_IPS
from kaon.networking.model.ports import FLOATING_IP, PORTS
from kaon.networking.model.routers import FLOATING_IPS, ROUTER_LINKS, ROUTERS
from kaon.networking.model.segments import SEGMENT_RANGES, SEGMENTS
from kaon.networking.model.subnets import SUBNETS
from kaon.rest import values
from kaon.store.caseless import contains
from kaon.store.documents import as_text
from kaon.store.schema import among

# Of each kind at first, and on a page of one kind.
FIRST_FEW, PAGE = 10, 50
# How many of the objects that one object refers to are given their names.
MAX_NAMED = 500

KINDS = {
    resource.name: resource
    for resource in RESOURCES
    if resource.name not in ("network_ip_availability", "host_token")
    and not resource.name.startswith("alias_")
}
# What a row shows, of those that its kind has.
_BRIEF = (
    *("id", "name", "project_id", "network_id", "cidr", "host", "agent_type", "alive", "port_id"),
    *("floating_ip_address", "fixed_ip_address", "status_reason", "gateway_paths"),
    *("provider:network_type", "provider:physical_network", "provider:segmentation_id"),
    *("network_type", "physical_network", "segmentation_id", "minimum", "maximum", "default"),
)
# A range's lists of IDs, for which it has a page of its own.
_BULKY = ("used", "available", "available_ranges")
# Those of a `Wanted`.
_READINGS = ("id_start", "mac_part", "address", "address_part", "number")
_UUID = re.compile(r"[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}")

_TEXT, _NUMBER = bindparam("search", type_=String), bindparam("number", type_=BigInteger)
_PAIRS = as_text(PORTS.c.allowed_address_pairs)
_Fits = Callable[[ColumnElement[str]], Clause]
# A field, and the objects that match by it.
_Way = tuple[str, Clause]


def summarise(ctx: Context) -> Body:
    wanted, kinds = queries.wanted(ctx), _served(ctx)
    if chosen := queries.last(ctx, "type"):
        kinds = {chosen: kinds[parse_value("type", values.one_of(*kinds), chosen)]}
    size = PAGE if chosen else FIRST_FEW
    given = queries.parameters(ctx, wanted)
    given |= _overlapping(ctx, wanted, given)
    found: dict[str, Body] = {}
    whole: Body = {}
    for name, resource in kinds.items() if wanted.text else ():
        if (query := _query_for(ctx, resource, wanted, size)) is None:
            continue
        rows, total = query.read(ctx, given)
        ids = [key for (key,) in rows]
        if total:
            found[name] = {"total": total, **_rows(ctx, resource, ids)}
        for object_id in set(ids) & {wanted.id_start, wanted.text}:
            whole = _whole(ctx, resource, object_id)
    return {"found": found, "page_size": size, **whole}


def _served(ctx: Context) -> dict[str, Resource]:
    off = () if ctx.settings.segment_range_api else (SEGMENT_RANGES.noun,)
    return {name: resource for name, resource in KINDS.items() if name not in off}


def _rows(ctx: Context, resource: Resource, ids: list[str]) -> Body:
    if resource.table is PORTS:
        return port_rows.describe(ctx, ids)
    shown = queries.show(ctx, resource, ids, _BRIEF)
    return {"objects": [shown[key] for key in ids]}


def _whole(ctx: Context, resource: Resource, object_id: str) -> Body:
    """The object whose very ID was asked for, and the names of those that it refers to."""
    fields = [name for name in resource.by_name if name not in _BULKY]
    shown = queries.show(ctx, resource, [object_id], fields)[object_id]
    ids = [*dict.fromkeys(_UUID.findall(msgspec.json.encode(shown).decode()))][:MAX_NAMED]
    named = (each for each in _served(ctx).values() if "name" in each.by_name)
    names = {k: v for each in named for k, v in queries.show(ctx, each, ids, ("name",)).items()}
    return {"object": {"type": resource.name, "fields": shown, "refers_to": names}}


def _overlapping(ctx: Context, wanted: Wanted, given: Mapping[str, object]) -> dict[str, object]:
    """The subnets, and the ports' pairs, that are prefixes around the address. SQL cannot tell."""
    if not wanted.address:
        return {"subnet_ids": (), "paired_ids": ()}
    cidrs, pairs = _prefixes(SUBNETS.sight(ctx.caller), PORTS.sight(ctx.caller))

    def has_address(pair: Mapping[str, str]) -> bool:
        """A pair that allows every address says nothing of this one."""
        return not pair["ip_address"].endswith("/0") and wanted.overlaps(pair["ip_address"])

    subnets, ports = ctx.tx.tuples(cidrs, **given), ctx.tx.tuples(pairs, **given)
    return {
        "subnet_ids": [key for key, cidr in subnets if wanted.overlaps(cidr)],
        "paired_ids": [key for key, own in ports if any(map(has_address, own))],
    }


@lru_cache(maxsize=64)
def _prefixes(sees_subnet: Clause, sees_port: Clause) -> tuple[Select[Any], Select[Any]]:
    return (
        select(*SUBNETS.c["id", "cidr"]).where(sees_subnet),
        select(*PORTS.c["id", "allowed_address_pairs"]).where(_PAIRS.like("%/%"), sees_port),
    )


def _query_for(ctx: Context, resource: Resource, wanted: Wanted, size: int) -> Paged | None:
    """None if nothing of this kind can match."""
    needed = port_rows.NEEDED if resource.table is PORTS else ("id", "name")
    sight = queries.seen(ctx, resource, needed)
    readings = frozenset(name for name in _READINGS if getattr(wanted, name) is not None)
    ways = tuple(
        (readable, clause)
        for field, clause in _ways(resource, readings, Addresses.seen(ctx))
        if (readable := resource.readable(ctx.caller, field)) is not false()
    )
    return _query(resource, sight, ways, size) if ways and sight is not false() else None


@lru_cache(maxsize=512)
def _query(
    resource: Resource, sight: Clause, ways: tuple[tuple[Clause, Clause], ...], size: int
) -> Paged:
    columns = resource.table.c
    found = resource.table.seen(sight).where(or_(*(and_(*way) for way in ways)))
    order = [columns.name != _TEXT, columns.name == "", columns.name] if "name" in columns else []
    is_other = ~like(columns.id, "id_start")
    return Paged(found.with_only_columns(columns.id).order_by(is_other, *order, columns.id), size)


@lru_cache(maxsize=512)
def _ways(resource: Resource, readings: frozenset[str], addresses: Addresses) -> tuple[_Way, ...]:
    own = list(_by_name(resource))
    if "id_start" in readings:
        own += _by_id(resource)
    if "mac_part" in readings and resource.table is PORTS:
        own += [
            ("mac_address", like(PORTS.c.mac_address, "mac_part")),
            ("allowed_address_pairs", like(_PAIRS, "mac_part")),
        ]
    if "address_part" in readings:
        own += _by_address(resource, _is_address if "address" in readings else _has_part, addresses)
    if "number" in readings:
        own += _by_number(resource)
    return tuple(own)


def _by_name(resource: Resource) -> Iterator[_Way]:
    if resource.table is AGENTS:
        yield "host", contains(AGENTS.c.host)
        yield "id", AGENTS.c.id == _TEXT  # that of a chassis may be any name
    elif "name" in resource.by_name:
        yield "name", contains(resource.table.c.name)


def _by_id(resource: Resource) -> Iterator[_Way]:
    """Its own, that of its server or its project, or that of an agent's resource provider."""
    columns = resource.table.c
    for name in "id", "device_id":
        if name in columns:
            yield name, like(columns[name], "id_start")
    if "project_id" in columns:
        yield "project_id", columns.project_id == _TEXT
    if resource.table is AGENTS:
        yield "configurations", like(as_text(AGENTS.c.providers), "any_part")


def _is_address(column: ColumnElement[str]) -> Clause:
    return column == bindparam("address", type_=String)


def _has_part(column: ColumnElement[str]) -> Clause:
    return like(column, "address_part")


def _by_address(resource: Resource, fits: _Fits, addresses: Addresses) -> Iterator[_Way]:
    if resource.table is PORTS:
        # The floating IP is listed, and not the port that stands for it.
        yield "fixed_ips", addresses.lead_to_port(fits) & (PORTS.c.device_owner != FLOATING_IP)
        yield "allowed_address_pairs", among(PORTS.c.id, "paired_ids")
    elif resource.table is FLOATING_IPS:
        for name in "floating_ip_address", "fixed_ip_address":
            yield name, fits(FLOATING_IPS.c[name])
    elif resource.table is SUBNETS:
        yield "cidr", among(SUBNETS.c.id, "subnet_ids") | fits(SUBNETS.c.cidr)
    elif resource.table is ROUTERS:  # its project does not see a gateway's port
        gateways = select(ROUTER_LINKS.c.router_id).where(
            ROUTER_LINKS.c.is_gateway,
            FIXED_IPS.c.port_id == ROUTER_LINKS.c.port_id,
            fits(FIXED_IPS.c.ip_address),
        )
        yield "external_gateway_info", ROUTERS.c.id.in_(gateways)


def _by_number(resource: Resource) -> Iterator[_Way]:
    if resource.table is NETWORKS:
        holders = select(SEGMENTS.c.network_id).where(
            SEGMENTS.c.segmentation_id == _NUMBER, like(SEGMENTS.c.network_type, "network_type")
        )
        yield "provider:segmentation_id", NETWORKS.c.id.in_(holders)
    elif resource.table is SEGMENT_RANGES:
        holds = _NUMBER.between(*SEGMENT_RANGES.c["minimum", "maximum"])
        yield "minimum", holds & like(SEGMENT_RANGES.c.network_type, "network_type")
