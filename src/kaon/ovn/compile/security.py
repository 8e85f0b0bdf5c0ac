"""Security groups and address groups.

Every port with port security is in one group that drops IP both ways; each security group then
allows, at a higher priority. Only parsed numbers, addresses and UUIDs enter a match.

For each port that joins a group, northd and every host go through all of its members. So a large
cloud has the group that drops in parts. A network's ports share one, since a group's first port on
a switch makes northd compute every flow again.
"""

from zlib import crc32

from kaon.networking.model import spans
from kaon.networking.model.security import (
    ICMP,
    WITH_PORTS,
    AddressGroup,
    SecurityGroup,
    SecurityGroupRule,
)
from kaon.ovn.rows import NbRow, named, place

DROP_GROUP = "neutron_pg_drop"
DROP_PARTS = tuple(f"kaon_drop_{number}" for number in range(32))
DROP, ALLOW = 1001, 1002

# What a guest needs before any rule can matter. OVN lets its own DHCP replies through.
_BOOTSTRAP = {
    "egress": (
        "ip4 && udp.src == 68 && udp.dst == 67",
        "ip6.dst == ff02::1:2 && udp.src == 546 && udp.dst == 547",
        "(nd || nd_rs || mldv1 || mldv2)",
    ),
    "ingress": ("(nd || nd_ra || mldv1)",),
}


def group_name(group_id: str) -> str:
    return f"pg_{group_id.replace('-', '_')}"


def drop_part_name(network_id: str) -> str:
    return DROP_PARTS[crc32(network_id.encode()) % len(DROP_PARTS)]


def _address_set_name(group_id: str, family: str) -> str:
    return f"ag_{group_id.replace('-', '_')}_{family}"


def _acl(group: str, direction: str, match: str, priority: int, action: str) -> NbRow:
    stage, port = ("to-lport", "outport") if direction == "ingress" else ("from-lport", "inport")
    match = f"{port} == @{group} && {match}"
    columns = {"direction": stage, "priority": priority, "match": match, "action": action}
    return NbRow("ACL", match, columns, frozenset({place("Port_Group", group, "acls")}))


def drop_acl(port_group: str, direction: str, priority: int) -> NbRow:
    return _acl(port_group, direction, "ip", priority, "drop")


def rule_acl(
    port_group: str, group: SecurityGroup, rule: SecurityGroupRule, priority: int
) -> NbRow:
    action = "allow-related" if group.stateful else "allow-stateless"
    return _acl(port_group, rule.direction, _match(rule), priority, action)


def drop_group_rows(name: str, drop_priority: int) -> list[NbRow]:
    rows = [named("Port_Group", name)]
    for direction, needed in _BOOTSTRAP.items():
        rows.append(drop_acl(name, direction, drop_priority))
        rows += [_acl(name, direction, match, ALLOW, "allow-stateless") for match in needed]
    return rows


def group_rows(group: SecurityGroup, rules: list[SecurityGroupRule]) -> list[NbRow]:
    name = group_name(group.id)
    rows = [named("Port_Group", name, external_ids={"neutron:security_group_id": group.id})]
    for rule in rules:
        rows.append(acl := rule_acl(name, group, rule, ALLOW))
        acl.columns["external_ids"] = {"neutron:security_group_rule_id": rule.id}
    return rows


def address_group_rows(group: AddressGroup, cidrs: list[str]) -> list[NbRow]:
    return [
        named(
            "Address_Set",
            _address_set_name(group.id, f"ip{version}"),
            addresses={cidr for cidr in cidrs if spans.version(cidr) == version},
        )
        for version in (4, 6)
    ]


def _match(rule: SecurityGroupRule) -> str:
    family = "ip4" if rule.ethertype == "IPv4" else "ip6"
    remote = rule.normalized_cidr
    if rule.remote_group_id:
        remote = f"${group_name(rule.remote_group_id)}_{family}"  # OVN keeps this set itself
    elif rule.remote_address_group_id:
        remote = f"${_address_set_name(rule.remote_address_group_id, family)}"
    end = "src" if rule.direction == "ingress" else "dst"
    terms = [family, *([f"{family}.{end} == {remote}"] if remote else []), *_protocol_terms(rule)]
    return " && ".join(terms)


def _protocol_terms(rule: SecurityGroupRule) -> list[str]:
    number = rule.protocol_number
    low, high = rule.port_range_min, rule.port_range_max
    if number is None:
        return []
    if number in ICMP:
        icmp = "icmp4" if number == 1 else "icmp6"
        parts = {"type": low, "code": high}
        return [icmp, *(f"{icmp}.{part} == {v}" for part, v in parts.items() if v is not None)]
    if number not in WITH_PORTS:
        return [f"ip.proto == {number}"]
    name = WITH_PORTS[number]
    if low is None:
        return [name]
    return [f"{name}.dst == {low}" if low == high else f"{low} <= {name}.dst <= {high}"]
