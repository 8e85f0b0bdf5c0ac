"""Loads stored objects with what their rows depend on, and compiles them."""

from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Mapping
from dataclasses import dataclass
from functools import cache
from typing import Any

from sqlalchemy import Column, Select, Table, select

from kaon.networking.networks.tables import networks
from kaon.networking.ports import addresses, filtering
from kaon.networking.ports.tables import fixed_ips, ports
from kaon.networking.security.address_groups import load_addresses
from kaon.networking.security.tables import address_groups, security_group_rules, security_groups
from kaon.networking.segments.tables import segments
from kaon.networking.subnets.resource import add_peer_routes
from kaon.networking.subnets.tables import subnets
from kaon.ovn.compile import dhcp, security, switches
from kaon.ovn.compile.ports import port_rows
from kaon.ovn.rows import NbRow, Owner
from kaon.settings import Settings
from kaon.store.schema import among
from kaon.store.transaction import Row, Transaction

# Owns what there is only one of.
CLOUD = Owner("cloud", "all")


def _by_id(tx: Transaction, table: Table, ids: Iterable[str | None]) -> dict[str, Row]:
    return {row["id"]: row for row in tx.find_among(table, "id", set(ids) - {None})}


def _complete_groups(tx: Transaction, groups: list[Row]) -> None:
    rules = tx.group_among(security_group_rules, "security_group_id", [g["id"] for g in groups])
    for group in groups:
        group["rules"] = rules[group["id"]]


def _complete_subnets(tx: Transaction, rows: list[Row]) -> None:
    add_peer_routes(tx, rows)
    parents = _by_id(tx, networks, (subnet["network_id"] for subnet in rows))
    for subnet in rows:
        subnet["network"] = parents[subnet["network_id"]]


def _complete_ports(tx: Transaction, rows: list[Row]) -> None:
    ids = [port["id"] for port in rows]
    held, groups = addresses.of_ports(tx, ids), filtering.groups_of(tx, ids)
    on_networks = _by_id(tx, networks, (port["network_id"] for port in rows))
    on_segments = _by_id(tx, segments, (port["segment_id"] for port in rows))
    on_subnets = _by_id(tx, subnets, (ip["subnet_id"] for ips in held.values() for ip in ips))
    _complete_subnets(tx, list(on_subnets.values()))
    for port in rows:
        port["network"] = on_networks[port["network_id"]]
        port["segment"] = on_segments.get(port["segment_id"])
        port["security_groups"] = groups[port["id"]]
        port["fixed_ips"] = [
            ip | {"subnet": on_subnets[ip["subnet_id"]]} for ip in held[port["id"]]
        ]


@dataclass(frozen=True)
class Kind:
    table: Table
    compile: Callable[[Row, Settings], list[NbRow]]
    complete: Callable[[Transaction, list[Row]], None] = lambda *_: None
    # Whose rows depend on such an object: their kind, their ID and their reference to it.
    dependents: tuple[tuple[str, Column[Any], Column[Any]], ...] = ()


# What a row refers to comes before it.
KINDS: Mapping[str, Kind] = {
    "address_group": Kind(
        address_groups, lambda row, _: security.address_group_rows(row), load_addresses
    ),
    "security_group": Kind(
        security_groups, lambda row, _: security.group_rows(row), _complete_groups
    ),
    "network": Kind(
        networks,
        lambda row, _: switches.network_rows(row),
        dependents=(
            ("segment", segments.c.id, segments.c.network_id),
            ("subnet", subnets.c.id, subnets.c.network_id),
            ("port", ports.c.id, ports.c.network_id),
        ),
    ),
    "segment": Kind(segments, lambda row, _: switches.segment_rows(row)),
    "subnet": Kind(
        subnets,
        dhcp.subnet_rows,
        _complete_subnets,
        dependents=(("port", fixed_ips.c.port_id, fixed_ips.c.subnet_id),),
    ),
    "port": Kind(ports, port_rows, _complete_ports),
}
_RANK = {kind: rank for rank, kind in enumerate([CLOUD.kind, *KINDS])}


def in_order(owners: Iterable[Owner]) -> list[Owner]:
    return sorted(owners, key=lambda owner: _RANK.get(owner.kind, -1))


def everything(tx: Transaction) -> set[Owner]:
    stored = ((name, tx.scalars(_ids(kind.table.c.id))) for name, kind in KINDS.items())
    return {CLOUD} | {Owner(name, object_id) for name, ids in stored for object_id in ids}


def with_dependents(tx: Transaction, owners: Collection[Owner]) -> set[Owner]:
    affected = set(owners)
    for name, ids in _ids_by_kind(owners).items():
        for kind, key, reference in KINDS[name].dependents:
            affected.update(Owner(kind, i) for i in tx.scalars(_ids(key, reference), ids=ids))
    return affected


def rows_of(tx: Transaction, owners: list[Owner], settings: Settings) -> dict[Owner, list[NbRow]]:
    """An object that does not exist has no rows."""
    compiled: dict[Owner, list[NbRow]] = {owner: [] for owner in owners}
    if CLOUD in compiled:
        compiled[CLOUD] = security.drop_group_rows()
    for name, ids in _ids_by_kind(owners).items():
        kind = KINDS[name]
        objects = tx.find_among(kind.table, "id", ids)
        kind.complete(tx, objects)
        compiled.update({Owner(name, row["id"]): kind.compile(row, settings) for row in objects})
    return compiled


def _ids_by_kind(owners: Iterable[Owner]) -> dict[str, list[str]]:
    by_kind = defaultdict(list)
    for owner in owners:
        if owner.kind in KINDS:
            by_kind[owner.kind].append(owner.id)
    return by_kind


@cache
def _ids(key: Column[Any], reference: Column[Any] | None = None) -> Select[Any]:
    return select(key) if reference is None else select(key).where(among(reference, "ids"))
