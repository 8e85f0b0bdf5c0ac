"""The northbound rows that Kaon writes.

Each row belongs to one stored object, its owner, and says so in `external_ids`. Its UUID follows
from its table and a key, so rows can refer to each other without a lookup, and none can be made
twice. Where a row is a member of another, as a port is of its switch, the member says so: a
switch is compiled without its ports, and one new port is one insert and one mutation.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import lru_cache
from hashlib import sha1
from typing import Any, NamedTuple
from uuid import UUID

OWNER_KEY = "kaon:owner"
# Lists the keys that Kaon set in a switch's `other_config`. The rest are an operator's, and stay.
CONFIG_KEY = "kaon:config"

# What is compared and written. A column that a row leaves out must be empty.
COLUMNS: Mapping[str, tuple[str, ...]] = {
    "Logical_Switch": ("name", "other_config"),
    "Logical_Switch_Port": (
        "name",
        "type",
        "addresses",
        "port_security",
        "enabled",
        "options",
        "tag_request",
        "tag",
        "dhcpv4_options",
        "dhcpv6_options",
        "parent_name",
        "ha_chassis_group",
    ),
    "HA_Chassis_Group": ("name",),
    "HA_Chassis": ("chassis_name", "priority"),
    "DHCP_Options": ("cidr", "options"),
    "QoS": ("direction", "priority", "match", "action", "bandwidth"),
    "DNS": ("records", "options"),
    "Port_Group": ("name",),
    "ACL": ("direction", "priority", "match", "action", "log", "name", "severity", "meter"),
    "Meter": ("name", "unit", "fair", "bands"),
    "Meter_Band": ("action", "rate", "burst_size"),
    "Address_Set": ("name", "addresses"),
    "Logical_Router": ("name", "enabled", "options"),
    "Logical_Router_Port": (
        *("name", "mac", "networks", "enabled", "options", "ipv6_ra_configs"),
        "peer",
        "ha_chassis_group",  # Neutron's, which would overrule the gateway's own hosts
    ),
    "Gateway_Chassis": ("name", "chassis_name", "priority"),
    "Logical_Router_Static_Route": ("ip_prefix", "nexthop", "output_port", "route_table", "bfd"),
    "Logical_Router_Policy": ("priority", "match", "action", "nexthops"),
    "NAT": (
        *("type", "external_ip", "logical_ip", "gateway_port", "options"),
        *("logical_port", "external_mac"),
    ),
    "Load_Balancer": ("name", "protocol", "vips"),
    "BFD": ("logical_port", "dst_ip", "min_tx", "min_rx", "detect_mult"),
}
# Those that an older OVN lacks, and is not given.
NEWER_COLUMNS = {("DNS", "options")}
# Columns that list members. Others may add their own rows to them.
MEMBER_COLUMNS: Mapping[str, tuple[str, ...]] = {
    "Logical_Switch": ("ports", "dns_records", "qos_rules", "acls", "load_balancer"),
    "Port_Group": ("ports", "acls"),
    "HA_Chassis_Group": ("ha_chassis",),
    "Logical_Router": ("ports", "static_routes", "policies", "nat", "load_balancer"),
    "Logical_Router_Port": ("gateway_chassis",),
}

_NAMESPACE = UUID("0c6f5d0e-7b0b-4c57-9d3e-6b616f6e2d31").bytes
_VARIANT = dict(zip("0123456789abcdef", "89ab" * 4, strict=True))


class Owner(NamedTuple):
    kind: str
    id: str

    def __str__(self) -> str:
        return f"{self.kind} {self.id}"


class Place(NamedTuple):
    """One of the member columns, in one row."""

    table: str
    uuid: str
    column: str


@dataclass(slots=True)
class NbRow:
    table: str
    key: str
    columns: dict[str, Any]
    places: frozenset[Place] = frozenset()

    @property
    def uuid(self) -> str:
        return uuid_of(self.table, self.key)


@lru_cache(maxsize=4096)
def uuid_of(table: str, key: str) -> str:
    """A UUID of version 5, in a quarter of the time that `uuid5` takes."""
    text = sha1(_NAMESPACE + f"{table} {key}".encode(), usedforsecurity=False).hexdigest()
    variant = _VARIANT[text[16]]
    return f"{text[:8]}-{text[8:12]}-5{text[13:16]}-{variant}{text[17:20]}-{text[20:32]}"


@lru_cache(maxsize=4096)
def place(table: str, key: str, column: str) -> Place:
    return Place(table, uuid_of(table, key), column)


def named(table: str, name: str, *places: Place, **columns: Any) -> NbRow:
    return NbRow(table, name, {"name": name, **columns}, frozenset(places))
