"""Whose rows a change can alter, and what must be in OVN before an object's rows.

A test watches the compiler, and fails if it reads a field that is not listed here.
"""

from collections import defaultdict
from collections.abc import Collection, Iterable, Sequence
from typing import Any, NamedTuple

from sqlalchemy import ColumnElement, Select, exists, select, union_all

from kaon.networking.model.logs import IS_OF_PROJECT, LOGGED_PROJECT, LOGS
from kaon.networking.model.networks import NETWORKS
from kaon.networking.model.port_addresses import FIXED_IPS
from kaon.networking.model.port_forwardings import FORWARDS_PORTS
from kaon.networking.model.ports import PORTS
from kaon.networking.model.routers import FLOATING_IPS, ROUTER_LINKS
from kaon.networking.model.security import GROUP_MEMBERS, SECURITY_GROUP_RULES, SECURITY_GROUPS
from kaon.networking.model.segments import SEGMENTS
from kaon.networking.model.subnets import SUBNETS
from kaon.networking.model.trunks import TRUNKS
from kaon.networking.subjects.ports.dhcp_catalog import HAS_OPTIONS
from kaon.networking.subjects.ports.virtual_ips import HELD_BY, PARENTS
from kaon.networking.subjects.routers.external_ports import IS_EXTERNAL
from kaon.networking.subjects.routers.scheduling import SERVED
from kaon.ovn.rows import Owner
from kaon.settings import Settings
from kaon.store.marks import MARKS, Mark
from kaon.store.schema import among
from kaon.store.transaction import Transaction


class Reader(NamedTuple):
    """Objects whose rows depend on another's parts, such as its addresses, and on these fields."""

    kind: str
    fields: Collection[str]
    # Each query takes the IDs that the one before gave.
    path: Sequence[Select[Any]]
    # Then a new port, whose mark names no fields, takes no statement.
    reads_only_fields: bool = False


def _ids(key: ColumnElement[str], given: ColumnElement[str]) -> Select[Any]:
    return select(key).where(among(given, "ids"))


_port, _floating, _link, _held = PORTS.c, FLOATING_IPS.c, ROUTER_LINKS.c, FIXED_IPS.c
_rule, _member = SECURITY_GROUP_RULES.c, GROUP_MEMBERS.c

_POLICYS_NETWORKS = _ids(NETWORKS.c.id, NETWORKS.c.qos_policy_id)
_NETWORKS_PORTS = _ids(_port.id, _port.network_id)
_NETWORKS_FLOATING = _ids(_floating.id, _floating.floating_network_id)
_NETWORKS_ROUTERS = _ids(_link.router_id, _port.network_id).where(_link.port_id == _port.id)
_SUBNETS_PORTS = _ids(_port.id, _held.subnet_id).where(_held.port_id == _port.id)
_SUBNETS_ROUTERS = _ids(_link.router_id, _held.subnet_id).where(_link.port_id == _held.port_id)
_PORTS_ROUTER = _ids(_link.router_id, _link.port_id)
_PORTS_TRUNK = _ids(_port.id, TRUNKS.c.port_id).where(_port.trunk_id == TRUNKS.c.id)
_ROUTERS_FLOATING = _ids(_floating.id, _floating.router_id)
_ROUTERS_FORWARDING = _ROUTERS_FLOATING.where(FORWARDS_PORTS)
_PORTS_FORWARDING = _ids(_floating.id, _floating.floating_port_id).where(FORWARDS_PORTS)
_ROUTERS_EXTERNAL = _ids(SERVED.c.port_id, SERVED.c.router_id)

_group = SECURITY_GROUPS.c
_PORTS_GROUPS = _ids(_member.security_group_id, _member.port_id)
# Where nothing is logged, no group's members are gone through.
_GROUPS_IF_LOGS = _ids(_group.id, _group.id).where(exists(LOGS.sql.select()))
# The members that have logged copies of the group's rules for themselves.
_GROUPS_LOGGED_PORTS = _ids(_port.id, _group.id).where(
    _member.security_group_id == _group.id,
    _member.port_id == _port.id,
    _port.id.in_(select(LOGS.c.target_id))
    | (
        (_port.project_id != _group.project_id)
        & _port.project_id.in_(select(LOGS.c.project_id).where(IS_OF_PROJECT))
    ),
)

# A port with DHCP options of its own has a copy of its subnet's, which are made of these.
_DHCP = {"mtu", "dns_domain", "gateway_ip", "dns_nameservers", "host_routes"}
# A floating IP's front copies its router's.
_ROUTING = {
    *("admin_state_up", "enable_snat", "routes"),
    *("enable_default_route_ecmp", "enable_default_route_bfd"),
}

# By the kind that they read. Those who read agents are marked by the observer.
_READERS = {
    "qos_policy": [
        Reader("port", (), [_ids(_port.id, _port.qos_policy_id)]),
        Reader("port", (), [_POLICYS_NETWORKS, _NETWORKS_PORTS]),
        Reader("floatingip", (), [_ids(_floating.id, _floating.qos_policy_id)]),
        Reader("floatingip", (), [_POLICYS_NETWORKS, _NETWORKS_FLOATING]),
    ],
    LOGGED_PROJECT: [
        Reader("security_group", (), [_ids(_group.id, _group.project_id)]),
        Reader("port", (), [_ids(_port.id, _port.project_id)]),
    ],
    "security_group": [
        Reader("security_group", {"name"}, [_GROUPS_IF_LOGS]),
        Reader("port", {"name", "stateful"}, [_GROUPS_IF_LOGS, _GROUPS_LOGGED_PORTS]),
    ],
    "network": [
        Reader("segment", {"router_external"}, [_ids(SEGMENTS.c.id, SEGMENTS.c.network_id)]),
        Reader("subnet", _DHCP, [_ids(SUBNETS.c.id, SUBNETS.c.network_id)]),
        Reader("port", {"qos_policy_id"}, [_NETWORKS_PORTS]),
        Reader("port", {"dns_domain"}, [_NETWORKS_PORTS.where(_port.dns_name != "")]),
        Reader("port", _DHCP, [_NETWORKS_PORTS.where(HAS_OPTIONS)]),
        Reader("router", {"mtu"}, [_NETWORKS_ROUTERS]),
        Reader("floatingip", {"mtu"}, [_NETWORKS_ROUTERS, _ROUTERS_FORWARDING]),
        Reader("floatingip", {"qos_policy_id"}, [_NETWORKS_FLOATING]),
    ],
    "subnet": [
        Reader("port", {"enable_dhcp"}, [_SUBNETS_PORTS]),
        Reader("port", _DHCP, [_SUBNETS_PORTS.where(HAS_OPTIONS)]),
        Reader("port", {"gateway_ip"}, [_SUBNETS_PORTS.where(IS_EXTERNAL)]),
        Reader("router", {"gateway_ip", "enable_dhcp", "dns_nameservers"}, [_SUBNETS_ROUTERS]),
        Reader("floatingip", {"gateway_ip"}, [_SUBNETS_ROUTERS, _ROUTERS_FLOATING]),
    ],
    "port": [
        Reader("port", {"binding_host_id", "binding_profile", "binding_vif_type"}, [_PORTS_TRUNK]),
        Reader("port", {"binding_vif_type"}, [PARENTS]),
        Reader("port", {"segment_id"}, [_PORTS_ROUTER, _ROUTERS_EXTERNAL]),
        Reader("router", {"segment_id", "mac_address", "admin_state_up"}, [_PORTS_ROUTER]),
        Reader("floatingip", {"segment_id", "device_owner"}, [_PORTS_ROUTER, _ROUTERS_FLOATING]),
        Reader(
            "floatingip",
            {"admin_state_up"},
            [_PORTS_ROUTER, _ROUTERS_FORWARDING],
            reads_only_fields=True,
        ),
        Reader("floatingip", {"mac_address"}, [_PORTS_FORWARDING], reads_only_fields=True),
    ],
    "router": [
        Reader("port", (), [_ROUTERS_EXTERNAL]),
        Reader("floatingip", _ROUTING, [_ROUTERS_FORWARDING]),
        Reader("floatingip", (), [_ROUTERS_FLOATING]),
    ],
}

# With the metadata service, each port's labels describe its guest.
_METADATA_READERS = {
    "network": [Reader("port", {"mtu"}, [_NETWORKS_PORTS])],
    "subnet": [Reader("port", _DHCP, [_SUBNETS_PORTS])],
    "port": [Reader("port", {"device_id"}, [])],
}

# With Neutron's labels. Requests mark what reads a metadata port, or a floating IP's port.
_LABEL_READERS = {
    "network": [
        Reader("segment", {"mtu", "subnets"}, [_ids(SEGMENTS.c.id, SEGMENTS.c.network_id)])
    ],
    "port": [Reader("port", {"device_id"}, [])],
}

# Where a floating IP is distributed to follows from its port, and from its gateway's QoS rules.
_PORTS_FLOATING = _ids(_floating.id, _floating.port_id)
_POLICYS_GATEWAYS = _ids(_link.router_id, _port.qos_policy_id).where(_link.port_id == _port.id)
_BINDING = {"binding_host_id", "binding_profile", "binding_vif_type"}
_WHEREABOUTS = {*_BINDING, "binding_vif_details", "segment_id", "trunk_id", "vlan_tag"}
_DISTRIBUTION_READERS = {
    "qos_policy": [Reader("floatingip", (), [_POLICYS_GATEWAYS, _ROUTERS_FLOATING])],
    "port": [
        Reader("floatingip", _WHEREABOUTS, [_PORTS_FLOATING]),
        Reader("floatingip", _WHEREABOUTS, [HELD_BY, _PORTS_FLOATING]),
        Reader("floatingip", _BINDING, [_PORTS_TRUNK, _PORTS_FLOATING]),
        Reader("floatingip", _BINDING, [_PORTS_TRUNK, HELD_BY, _PORTS_FLOATING]),
        Reader("floatingip", {"mac_address"}, [_ids(_floating.id, _floating.floating_port_id)]),
        Reader("floatingip", {"qos_policy_id"}, [_PORTS_ROUTER, _ROUTERS_FLOATING]),
    ],
}

# An object's own rows, and its status, are taken to depend on all but its description and these.
_UNREAD = {
    "address_group": {"name"},
    "security_group": {"name"},
    "network": {"admin_state_up", "port_security_enabled", "is_default"},
    "segment": {"name"},
    "subnet": {"name", "allocation_pools", "service_types", "subnetpool_id"},
    "port": {"device_id", "claims"},
}


def _marks_of(*ids: Select[Any]) -> Select[Any]:
    return select(MARKS.sql).where(MARKS.c.object_id.in_(union_all(*ids)))


def _switches(key: ColumnElement[str], network_id: ColumnElement[str]) -> list[Select[Any]]:
    segments = _ids(SEGMENTS.c.id, key).where(SEGMENTS.c.network_id == network_id)
    return [_ids(network_id, key), segments]


# What the rows of each kind refer to. A kind comes before those that it needs.
_NEEDED = {
    "floatingip": _marks_of(
        _ids(_floating.router_id, _floating.id),
        *_switches(_floating.id, _floating.floating_network_id),
        *(
            query.where(
                FORWARDS_PORTS, _link.router_id == _floating.router_id, _port.id == _link.port_id
            )
            for query in _switches(_floating.id, _port.network_id)
        ),
    ),
    "port": _marks_of(
        _PORTS_GROUPS,
        _ids(_port.project_id, _port.id),
        _ids(SUBNETS.c.id, _held.port_id).where(
            SUBNETS.c.id == _held.subnet_id, SUBNETS.c.enable_dhcp
        ),
        *_switches(_port.id, _port.network_id),
    ),
    "segment": _marks_of(_ids(SEGMENTS.c.network_id, SEGMENTS.c.id)),
    "security_group": _marks_of(
        _ids(_rule.remote_group_id, _rule.security_group_id),
        _ids(_rule.remote_address_group_id, _rule.security_group_id),
    ),
}


def altered(marks: Iterable[Mark]) -> set[Owner]:
    """The marked objects, but those where OVN has no use for what changed."""
    return {
        Owner(mark.kind, mark.object_id)
        for mark in marks
        if mark.concerns(set(mark.fields) - {"description", *_UNREAD.get(mark.kind, ())})
    }


def affected(tx: Transaction, marks: Collection[Mark], settings: Settings) -> set[Owner]:
    """Every object whose rows these changes can alter."""
    owners = altered(marks)
    optional = _METADATA_READERS if settings.metadata else {}
    labelled = _LABEL_READERS if settings.neutron_labels else {}
    distributed = _DISTRIBUTION_READERS if settings.distributes_floating_ips else {}
    tables = _READERS, optional, labelled, distributed
    for kind, readers in (entry for table in tables for entry in table.items()):
        own = [mark for mark in marks if mark.kind == kind]
        for reader in readers:
            marked = (mark for mark in own if mark.fields) if reader.reads_only_fields else own
            ids = {mark.object_id for mark in marked if mark.concerns(reader.fields)}
            for query in reader.path:
                ids = set(tx.scalars(query, ids=ids)) if ids else ids
            owners.update(Owner(reader.kind, key) for key in ids)
    return owners


def with_needed(tx: Transaction, owners: Iterable[Owner]) -> set[Owner]:
    """And what their rows refer to, as far as that is still waiting for its own turn."""
    by_kind = defaultdict(set)
    for owner in owners:
        by_kind[owner.kind].add(owner.id)
    # Up to 25.03.1, northd goes on ignoring a virtual IP's parent that was written after it.
    by_kind["port"].update(tx.scalars(PARENTS, ids=by_kind["port"]) if by_kind["port"] else ())
    for kind, query in _NEEDED.items() if MARKS.get(tx) else ():
        for owner in altered(MARKS.all(tx, query, ids=by_kind[kind]) if by_kind[kind] else ()):
            by_kind[owner.kind].add(owner.id)
        # A project's log gives each of its groups a further port group, which its ports join.
        if kind == "port" and by_kind[LOGGED_PROJECT]:
            by_kind["security_group"].update(tx.scalars(_PORTS_GROUPS, ids=by_kind["port"]))
    return {Owner(kind, key) for kind, ids in by_kind.items() for key in ids}
