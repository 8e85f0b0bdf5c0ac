"""Loads stored objects with what their rows depend on, and compiles them."""

from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Mapping
from dataclasses import dataclass
from functools import cache
from typing import Any

from sqlalchemy import ColumnElement, Select, Table, select

from kaon.networking.agents.tables import agents
from kaon.networking.bandwidth.requests import policy_of
from kaon.networking.networks.tables import networks
from kaon.networking.ports import dhcp_options, filtering, surroundings, virtual
from kaon.networking.ports.owners import is_network_device
from kaon.networking.ports.tables import fixed_ips, ports
from kaon.networking.qos.tables import qos_policies, qos_rules
from kaon.networking.routers import serving, topology
from kaon.networking.routers.scheduling import SERVED
from kaon.networking.routers.tables import floating_ips, router_ports, routers
from kaon.networking.security.address_groups import load_addresses
from kaon.networking.security.tables import address_groups, security_group_rules, security_groups
from kaon.networking.segments.tables import segments
from kaon.networking.subnets.resource import add_peer_routes
from kaon.networking.subnets.tables import subnets
from kaon.networking.trunks import members
from kaon.ovn.compile import dhcp, qos, security, switches, tunnels
from kaon.ovn.compile.floating_ips import floating_ip_rows
from kaon.ovn.compile.ports import port_rows
from kaon.ovn.compile.routers import router_rows
from kaon.ovn.rows import NbRow, Owner
from kaon.settings import Settings
from kaon.store.schema import among
from kaon.store.transaction import Row, Transaction

# Owns what there is only one of.
CLOUD = Owner("cloud", "all")


def _complete_groups(tx: Transaction, groups: list[Row]) -> None:
    rules = tx.group_among(security_group_rules, "security_group_id", [g["id"] for g in groups])
    for group in groups:
        group["rules"] = rules[group["id"]]


def _complete_subnets(tx: Transaction, rows: list[Row]) -> None:
    add_peer_routes(tx, rows)
    parents = tx.by_id(networks, (subnet["network_id"] for subnet in rows))
    for subnet in rows:
        subnet["network"] = parents[subnet["network_id"]]


def _complete_ports(tx: Transaction, rows: list[Row]) -> None:
    surroundings.load(tx, rows)
    on_subnets = {ip["subnet_id"]: ip["subnet"] for port in rows for ip in port["fixed_ips"]}
    add_peer_routes(tx, list(on_subnets.values()))
    groups = filtering.groups_of(tx, [port["id"] for port in rows])
    virtual.load_parents(tx, rows)
    serving.load_hosts(tx, rows)
    members.load_trunks(tx, rows)
    devices = [port["id"] for port in rows if is_network_device(port)]
    links = {link["port_id"]: link for link in tx.find_among(router_ports, "port_id", devices)}
    for port, translation in zip(rows, dhcp_options.of_ports(tx, rows), strict=True):
        port["served_dhcp_opts"] = translation.served
        for fixed_ip in port["fixed_ips"]:
            fixed_ip["subnet"]["network"] = port["network"]
        port["security_groups"] = groups[port["id"]]
        port["router_link"] = links.get(port["id"])
        port["qos_network_policy_id"] = port["network"]["qos_policy_id"]
    _add_qos_rules(tx, rows, list(map(policy_of, rows)))


def _complete_floating_ips(tx: Transaction, rows: list[Row]) -> None:
    by_id = tx.by_id(routers, (floating["router_id"] for floating in rows))
    topology.load(tx, list(by_id.values()))
    for floating in rows:
        floating["router"] = by_id.get(floating["router_id"])
    outside = tx.by_id(networks, (floating["floating_network_id"] for floating in rows))
    policies = [
        f["qos_policy_id"] or outside[f["floating_network_id"]]["qos_policy_id"] for f in rows
    ]
    _add_qos_rules(tx, rows, policies)


def _add_qos_rules(tx: Transaction, rows: list[Row], policy_ids: list[str | None]) -> None:
    rules = tx.group_among(qos_rules, "qos_policy_id", set(policy_ids) - {None})
    for row, policy_id in zip(rows, policy_ids, strict=True):
        row["qos_rules"] = rules[policy_id]


@dataclass(frozen=True)
class Kind:
    table: Table
    compile: Callable[[Row, Settings], list[NbRow]]
    complete: Callable[[Transaction, list[Row]], None] = lambda *_: None
    # Whose rows depend on such an object: their kind, their ID and their reference to it.
    dependents: tuple[tuple[str, ColumnElement[Any], ColumnElement[Any]], ...] = ()
    # Columns that its rows do not depend on, and that a full pass saves time by not loading.
    unread: tuple[str, ...] = ()


# What a row refers to or depends on comes before it.
KINDS: Mapping[str, Kind] = {
    "agent": Kind(
        agents,
        lambda row, _: tunnels.agent_rows(row),
        unread=tuple(set(agents.c.keys()) - {"id", "watched_peers"}),
    ),
    "address_group": Kind(
        address_groups, lambda row, _: security.address_group_rows(row), load_addresses
    ),
    "security_group": Kind(
        security_groups, lambda row, _: security.group_rows(row), _complete_groups
    ),
    "qos_policy": Kind(
        qos_policies,
        lambda *_: [],
        dependents=(
            ("network", networks.c.id, networks.c.qos_policy_id),
            ("port", ports.c.id, ports.c.qos_policy_id),
            ("floatingip", floating_ips.c.id, floating_ips.c.qos_policy_id),
        ),
    ),
    "network": Kind(
        networks,
        lambda row, _: switches.network_rows(row),
        dependents=(
            ("segment", segments.c.id, segments.c.network_id),
            ("subnet", subnets.c.id, subnets.c.network_id),
            ("port", ports.c.id, ports.c.network_id),
            ("floatingip", floating_ips.c.id, floating_ips.c.floating_network_id),
        ),
    ),
    "segment": Kind(segments, lambda row, _: switches.segment_rows(row)),
    "subnet": Kind(
        subnets,
        dhcp.subnet_rows,
        _complete_subnets,
        dependents=(("port", fixed_ips.c.port_id, fixed_ips.c.subnet_id),),
    ),
    "port": Kind(
        ports,
        port_rows,
        _complete_ports,
        dependents=(("router", router_ports.c.router_id, router_ports.c.port_id),),
        unread=(
            *("description", "created_at", "updated_at", "revision_number", "status", "device_id"),
            *("ip_allocation", "binding:vnic_type", "binding:vif_details", "claims", "bound_at"),
            "binding:failure_reason",
        ),
    ),
    "router": Kind(
        routers,
        router_rows,
        topology.load,
        dependents=(
            ("floatingip", floating_ips.c.id, floating_ips.c.router_id),
            ("port", SERVED.c.port_id, SERVED.c.router_id),
        ),
    ),
    "floatingip": Kind(
        floating_ips,
        lambda row, _: floating_ip_rows(row) + qos.floating_ip_rows(row),
        _complete_floating_ips,
    ),
}
_RANK = {kind: rank for rank, kind in enumerate([CLOUD.kind, *KINDS])}


def in_order(owners: Iterable[Owner]) -> list[Owner]:
    return sorted(owners, key=lambda owner: _RANK.get(owner.kind, -1))


def everything(tx: Transaction) -> list[Owner]:
    """In order, and by network, so that a batch has few networks to load."""
    stored = ((name, tx.scalars(_all_ids(kind.table))) for name, kind in KINDS.items())
    return [CLOUD, *(Owner(name, object_id) for name, ids in stored for object_id in ids)]


def with_dependents(tx: Transaction, owners: Collection[Owner]) -> set[Owner]:
    by_kind = _ids_by_kind(owners)
    for name, kind in KINDS.items():
        for dependent, key, reference in kind.dependents if by_kind[name] else ():
            by_kind[dependent] += tx.scalars(_ids(key, reference), ids=by_kind[name])
    return {
        *owners,
        *(Owner(name, object_id) for name, ids in by_kind.items() for object_id in ids),
    }


def rows_of(tx: Transaction, owners: list[Owner], settings: Settings) -> dict[Owner, list[NbRow]]:
    """An object that does not exist has no rows."""
    compiled: dict[Owner, list[NbRow]] = {owner: [] for owner in owners}
    if CLOUD in compiled:
        compiled[CLOUD] = security.drop_group_rows()
    for name, ids in _ids_by_kind(owners).items():
        kind = KINDS[name]
        objects = tx.all(_load(kind.table, kind.unread), ids=ids)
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
def _load(table: Table, unread: tuple[str, ...]) -> Select[Any]:
    columns = (column for column in table.c if column.key not in unread)
    return select(*columns).where(among(table.c.id, "ids"))


@cache
def _all_ids(table: Table) -> Select[Any]:
    return select(table.c.id).order_by(table.c.get("network_id", table.c.id))


@cache
def _ids(key: ColumnElement[Any], reference: ColumnElement[Any]) -> Select[Any]:
    return select(key).where(among(reference, "ids"))
