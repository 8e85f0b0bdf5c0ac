"""Loads stored objects with what their rows depend on, and compiles them."""

from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from dataclasses import dataclass
from functools import cache
from typing import Any, Generic, NamedTuple, TypeVar

from sqlalchemy import Select, select

from kaon.networking.model.agents import AGENTS
from kaon.networking.model.base import Identified
from kaon.networking.model.logs import logged_events, logs_of
from kaon.networking.model.networks import NETWORKS, Network
from kaon.networking.model.objects import ObjectTable
from kaon.networking.model.port_addresses import locate
from kaon.networking.model.port_forwardings import PORT_FORWARDINGS
from kaon.networking.model.ports import PORTS, Port
from kaon.networking.model.qos import QOS_RULES
from kaon.networking.model.routers import FLOATING_IPS, ROUTER_LINKS, ROUTERS, FloatingIp, Router
from kaon.networking.model.security import (
    ADDRESS_GROUPS,
    SECURITY_GROUP_RULES,
    SECURITY_GROUPS,
    AddressGroup,
    SecurityGroup,
    addresses_in,
    groups_of,
)
from kaon.networking.model.segments import SEGMENTS, Segment, segments_of
from kaon.networking.model.subnets import SUBNETS, Subnet, all_host_routes
from kaon.networking.model.topology import Topology, topologies, topologies_by_id
from kaon.networking.model.trunks import trunk_parents
from kaon.networking.subjects import rbac
from kaon.networking.subjects.ports import dhcp_options, virtual_ips
from kaon.networking.subjects.routers import distribution, external_ports
from kaon.ovn import balancers, labels
from kaon.ovn.compile import dhcp, logs, metadata, qos, security, switches, tunnels
from kaon.ovn.compile import labels as label
from kaon.ovn.compile.floating_ips import AT_GATEWAY, Site, floating_ip_rows
from kaon.ovn.compile.port_forwardings import forwarding_rows
from kaon.ovn.compile.ports import PortInputs, port_rows
from kaon.ovn.compile.routers import router_rows
from kaon.ovn.inheritance import LEFTOVER
from kaon.ovn.rows import NbRow, Owner
from kaon.settings import Settings
from kaon.store.marks import CLOUD_ID, CLOUD_KIND
from kaon.store.transaction import Transaction


class Context(NamedTuple):
    """What rows depend on besides the store."""

    settings: Settings
    # Whether ports join the `DROP_PARTS`.
    drops_in_parts: bool = False


T = TypeVar("T", bound=Identified)
# The rows of each object, in the order in which the objects were given.
Compiled = Iterator[list[NbRow]]
Compiler = Callable[[Transaction, list[T], Context], Compiled]

# Owns what there is only one of.
CLOUD = Owner(CLOUD_KIND, CLOUD_ID)
# Owns the parts of the group that drops, which stay for good once they are written.
DROP_PARTS = Owner(CLOUD_KIND, "drop")


def _each(compile_one: Callable[[T], list[NbRow]]) -> Compiler[T]:
    """For objects whose rows depend on nothing else."""
    return lambda _, records, __: map(compile_one, records)


def _address_groups(tx: Transaction, groups: list[AddressGroup], _: Context) -> Compiled:
    cidrs = addresses_in(tx, [group.id for group in groups])
    return (security.address_group_rows(group, cidrs[group.id]) for group in groups)


def _security_groups(tx: Transaction, groups: list[SecurityGroup], _: Context) -> Compiled:
    rules = SECURITY_GROUP_RULES.group_by(tx, "security_group_id", (group.id for group in groups))
    in_force = logs_of(tx, groups)
    for group in groups:
        own = rules[group.id]
        yield security.group_rows(group, own) + logs.group_rows(group, own, in_force)


def _networks(tx: Transaction, networks: list[Network], context: Context) -> Compiled:
    settings = context.settings
    external = rbac.external_among(tx, ids := [network.id for network in networks])
    left, cidrs = labels.metadata_ports(tx, ids, settings), labels.ipv4_cidrs(tx, ids, settings)
    segments = segments_of(tx, ids) if settings.neutron_labels else {}
    for network in networks:
        rows = switches.network_rows(network, settings, is_external=network.id in external)
        neutrons = left.get(switches.switch_name(network.id, None))
        rows += metadata.network_rows(network, neutrons, settings)
        if settings.neutron_labels:
            label.on_switch(rows, segments[network.id])
            label.on_metadata_port(rows, network, neutrons, cidrs[network.id])
        yield rows


def _segments(tx: Transaction, segments: list[Segment], context: Context) -> Compiled:
    settings = context.settings
    # A network's first segment has no rows if it is a tunnel's.
    with_rows = {each.network_id for each in segments if each.position or each.physical_network}
    networks, external = NETWORKS.by_id(tx, with_rows), rbac.external_among(tx, with_rows)
    ids = {segment.network_id for segment in segments if segment.position}
    left, cidrs = labels.metadata_ports(tx, ids, settings), labels.ipv4_cidrs(tx, ids, settings)
    for segment in segments:
        if not (network := networks.get(segment.network_id)):
            yield []
            continue
        rows = switches.segment_rows(segment, network, settings, is_external=network.id in external)
        neutrons = left.get(switches.switch_name(network.id, segment))
        rows += metadata.segment_rows(segment, neutrons, settings)
        if settings.neutron_labels:
            label.on_metadata_port(rows, network, neutrons, cidrs[network.id])
        yield rows


def _subnets(tx: Transaction, subnets: list[Subnet], context: Context) -> Compiled:
    settings = context.settings
    routes = all_host_routes(tx, subnets)
    networks = NETWORKS.by_id(tx, (subnet.network_id for subnet in subnets))
    for_all = dhcp_options.of_cloud(tx, settings).served
    hops = metadata.next_hops(labels.metadata_ports(tx, networks, settings).values())
    for subnet in subnets:
        network, extra = networks[subnet.network_id], for_all[subnet.ip_version]
        hop = hops.get(subnet.id)
        options = dhcp.options(subnet, network, routes[subnet.id], settings, extra, hop)
        yield [dhcp.options_row(subnet.id, subnet, options)] if dhcp.is_served(subnet) else []


def _ports(tx: Transaction, ports: list[Port], context: Context) -> Compiled:
    settings = context.settings
    located = locate(tx, ports)
    devices = [port.id for port in ports if port.is_network_device]
    links = {link.port_id: link for link in ROUTER_LINKS.find_among(tx, "port_id", devices)}
    parents = trunk_parents(tx, ports)
    groups = groups_of(tx, [port.id for port in ports])
    policy_ids = [each.port.effective_policy_id(each.network) for each in located]
    rules = QOS_RULES.group_by(tx, "qos_policy_id", policy_ids)
    translations = dhcp_options.of_ports(tx, ports)
    for_all = dhcp_options.of_cloud(tx, settings).served
    with_routes = (each for each in located if each.port.extra_dhcp_opts or settings.metadata)
    routes = all_host_routes(tx, (subnet for each in with_routes for subnet in each.subnets))
    virtual_parents = virtual_ips.parents_of(tx, located)
    behind_other_macs = virtual_ips.behind_other_macs(tx, ports)
    serving_hosts = external_ports.serving_hosts(tx, located)
    left = labels.metadata_ports(tx, (port.network_id for port in ports), settings)
    in_service = {each.id for each in left.values()}
    floating = labels.floating_addresses(tx, ports) if settings.neutron_labels else {}
    logged = _logs_of_ports(tx, ports, groups)
    for each, policy_id, translation in zip(located, policy_ids, translations, strict=True):
        port_id = each.port.id
        if port_id in in_service:  # its row is its network's or its segment's
            yield []
            continue
        switch = switches.switch_name(each.port.network_id, each.segment) if left else ""
        inputs = PortInputs(
            located=each,
            router_link=links.get(port_id),
            trunk_parent=parents.get(port_id),
            security_group_ids=groups[port_id],
            drop_group=security.drop_part_name(each.network.id)
            if context.drops_in_parts
            else security.DROP_GROUP,
            qos_rules=rules[policy_id],
            dhcp_options=translation.served,
            global_dhcp_options=for_all,
            host_routes=routes,
            virtual_parents=virtual_parents.get(port_id),
            virtual_ips=behind_other_macs.get(port_id, ()),
            serving_hosts=serving_hosts.get(port_id, ()),
            metadata_port=left.get(switch),
            logs=logged.get(port_id),
        )
        rows = port_rows(inputs, settings)
        if settings.neutron_labels:
            label.on_port(rows, each, floating.get(port_id))
        yield rows


def _logs_of_ports(
    tx: Transaction, ports: list[Port], group_ids: Mapping[str, list[str]]
) -> dict[str, logs.PortLogs]:
    if not (in_force := logs_of(tx, ports)):
        return {}
    filtered = (port for port in ports if port.port_security_enabled)
    ids = [port.id for port in filtered if port.id in in_force or port.project_id in in_force]
    groups = SECURITY_GROUPS.by_id(tx, (key for port_id in ids for key in group_ids[port_id]))
    rules = SECURITY_GROUP_RULES.group_by(tx, "security_group_id", groups)
    return {
        port_id: logs.PortLogs(in_force, [groups[key] for key in group_ids[port_id]], rules)
        for port_id in ids
    }


def _routers(tx: Transaction, routers: list[Router], context: Context) -> Compiled:
    settings = context.settings
    found = topologies(tx, routers)
    is_on = settings.distributes_floating_ips
    lacking = distribution.lacking_router_macs(tx, found.values()) if is_on else {}
    for key, topology in found.items():
        rows = router_rows(topology, settings, everywhere=is_on and not lacking[key])
        if settings.neutron_labels:
            label.on_router(rows, topology)
        yield rows


def _sites(
    tx: Transaction, found: list[FloatingIp], routers: Mapping[str, Topology]
) -> dict[str, Site]:
    obstacles = distribution.obstacles(tx, found, routers)
    free = [each for each in found if each.id in obstacles and not obstacles[each.id]]
    own_ports = PORTS.by_id(tx, (each.floating_port_id for each in free))
    return {
        **{key: Site(centralized_reason=each.reason) for key, each in obstacles.items() if each},
        **{each.id: Site(mac=own_ports[each.floating_port_id].mac_address) for each in free},
    }


def _floating_ips(tx: Transaction, found: list[FloatingIp], context: Context) -> Compiled:
    settings = context.settings
    routers = topologies_by_id(tx, (floating.router_id for floating in found))
    networks = NETWORKS.by_id(tx, (floating.floating_network_id for floating in found))
    policy_ids = [f.qos_policy_id or networks[f.floating_network_id].qos_policy_id for f in found]
    rules = QOS_RULES.group_by(tx, "qos_policy_id", policy_ids)
    forwarders = [floating for floating in found if floating.forwards_ports]
    forwardings = PORT_FORWARDINGS.group_by(tx, "floatingip_id", (f.id for f in forwarders))
    holders = PORTS.by_id(tx, (floating.floating_port_id for floating in forwarders))
    sites = _sites(tx, found, routers) if settings.distributes_floating_ips else {}
    if sites and settings.neutron_labels:
        balanced = balancers.leading_to_members(tx, found)
        sites |= dict.fromkeys(balanced, Site(centralized_reason=balancers.REASON))
    for floating, policy_id in zip(found, policy_ids, strict=True):
        if (topology := routers.get(floating.router_id or "")) and floating.forwards_ports:
            own = holders[floating.floating_port_id], forwardings[floating.id]
            yield forwarding_rows(floating, *own, topology, rules[policy_id], settings)
        elif topology:
            site, limits = sites.get(floating.id, AT_GATEWAY), rules[policy_id]
            rows = qos.floating_ip_rows(floating, topology, limits, is_distributed=bool(site.mac))
            rows = floating_ip_rows(floating, topology, settings, site) + rows
            if settings.neutron_labels:
                label.on_floating_ip(rows, floating)
            yield rows
        else:
            yield []


@dataclass(frozen=True)
class Kind(Generic[T]):
    table: ObjectTable[T]
    compile: Compiler[T]


# What a row refers to or depends on comes before it.
_KINDS: list[Kind[Any]] = [
    Kind(AGENTS, _each(tunnels.agent_rows)),
    Kind(ADDRESS_GROUPS, _address_groups),
    Kind(SECURITY_GROUPS, _security_groups),
    Kind(NETWORKS, _networks),
    Kind(SEGMENTS, _segments),
    Kind(SUBNETS, _subnets),
    Kind(PORTS, _ports),
    Kind(ROUTERS, _routers),
    Kind(FLOATING_IPS, _floating_ips),
]
KINDS = {kind.table.noun: kind for kind in _KINDS}
_RANK = {kind: rank for rank, kind in enumerate([CLOUD.kind, *KINDS, LEFTOVER])}


def in_order(owners: Iterable[Owner]) -> list[Owner]:
    return sorted(owners, key=lambda owner: _RANK.get(owner.kind, -1))


def everything(tx: Transaction) -> list[Owner]:
    """In order, and by network, so that a batch has few networks to load."""
    stored = ((name, tx.scalars(_all_ids(kind.table))) for name, kind in KINDS.items())
    return [CLOUD, *(Owner(name, object_id) for name, ids in stored for object_id in ids)]


def rows_of(
    tx: Transaction, owners: Collection[Owner], context: Context
) -> dict[Owner, list[NbRow]]:
    """An object that does not exist has no rows."""
    compiled: dict[Owner, list[NbRow]] = {owner: [] for owner in owners}
    if CLOUD in compiled:
        events = logged_events(tx)
        compiled[CLOUD] = security.drop_group_rows(security.DROP_GROUP, logs.drop_priority(events))
        compiled[CLOUD] += metadata.group_rows(context.settings)
        compiled[CLOUD] += logs.meter_rows(context.settings) if events else []
    if DROP_PARTS in compiled:
        priority = logs.drop_priority(logged_events(tx))
        for part in security.DROP_PARTS:
            compiled[DROP_PARTS] += security.drop_group_rows(part, priority)
    for name, ids in _ids_by_kind(owners).items():
        records = KINDS[name].table.find_among(tx, "id", ids)
        rows = KINDS[name].compile(tx, records, context)
        compiled.update(zip((Owner(name, record.id) for record in records), rows, strict=True))
    return compiled


def _ids_by_kind(owners: Iterable[Owner]) -> dict[str, list[str]]:
    by_kind = defaultdict(list)
    for owner in owners:
        if owner.kind in KINDS:
            by_kind[owner.kind].append(owner.id)
    return by_kind


@cache
def _all_ids(table: ObjectTable[Any]) -> Select[Any]:
    return select(table.c.id).order_by(table.c.get("network_id", table.c.id))
