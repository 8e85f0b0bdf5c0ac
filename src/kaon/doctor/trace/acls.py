"""Finds the security group, and its rule, behind one of OVN's ACLs."""

import re

from kaon.doctor.findings import Subject, blank, shell
from kaon.doctor.trace.lookups import Lookups
from kaon.doctor.trace.ovn_trace import Packet, Stage
from kaon.doctor.trace.report import Ending, Report, dropped
from kaon.networking.model import spans
from kaon.networking.model.ports import Port
from kaon.networking.model.security import SecurityGroup, SecurityGroupRule
from kaon.ovn.compile import logs, security

_ACL = re.compile(r"(in|out)port == @(\w+)")
_LOG = r'log\(name="neutron-(\S+) .*verdict=(\w+)'
# Those from which Linux and Windows open connections.
_CLIENT_PORTS = "32768:65535"


def follow(lookups: Lookups, report: Report, stage: Stage, packet: Packet) -> None:
    if not (acl := _ACL.search(stage.match)):
        return
    direction = "egress" if acl[1] == "in" else "ingress"
    port = lookups.port(stage.outport or stage.inport).port
    groups = lookups.groups_of(port.id)
    if line := stage.find(_LOG):
        host = port.binding_host_id or "its host"
        report.notes.append(
            f"For log {line[1]}, ovn-controller on {host} writes a line with verdict={line[2]}."
        )
    if acl[2] in (security.DROP_GROUP, *security.DROP_PARTS) or (line and line[2] == "drop"):
        raise _refusal(port, groups, direction, packet)
    port_group = acl[2].removesuffix(logs.OWN_PORTS)
    match = stage.match.replace(acl[2], port_group)
    for group in (group for group in groups if security.group_name(group.id) == port_group):
        subject, way = Subject.of("security_group", group), "out" if acl[1] == "in" else "in"
        rule_ids = _rule_ids(group, lookups.rules_of(group), match)
        rules = [Subject("security_group_rule", key) for key in rule_ids[:1]]
        by = "".join(f", by rule {rule.id}" for rule in rules)
        report.tell("security_group", f"Let {way} by {subject}{by}", subject, *rules)


def _rule_ids(group: SecurityGroup, rules: list[SecurityGroupRule], match: str) -> list[str]:
    """Longest match first: that of a wider rule can be the start of a narrower one's."""
    acls = [row.columns for row in security.group_rows(group, rules) if row.table == "ACL"]
    met = sorted((acl for acl in acls if acl["match"] in match), key=lambda a: -len(a["match"]))
    return [acl["external_ids"]["neutron:security_group_rule_id"] for acl in met]


def _refusal(port: Port, groups: list[SecurityGroup], direction: str, packet: Packet) -> Ending:
    subject = Subject.of("port", port)
    if not groups:
        command = shell("openstack port set --security-group", blank("SECURITY_GROUP"), port.id)
        text = f"{subject} has port security and no security group."
        return dropped("security_group", text, subject, command=command)
    version = spans.version(packet.source)
    remote = packet.source if direction == "ingress" else packet.destination
    options = [f"--{direction}", "--ethertype", f"IPv{version}", "--remote-ip", remote]
    if packet.port:
        ports = _CLIENT_PORTS if packet.is_reply else str(packet.port)
        options += ["--protocol", packet.protocol, "--dst-port", ports]
    else:
        options += ["--protocol", "icmp" if version == 4 else "ipv6-icmp"]
    subjects = [Subject.of("security_group", group) for group in groups]
    way = "into" if direction == "ingress" else "out of"
    why = " A stateless group needs a rule for replies too." if packet.is_reply else ""
    return dropped(
        "security_group",
        f"no {direction} rule of {' or '.join(map(str, subjects))} lets it {way} {subject}.{why}",
        *subjects,
        subject,
        command=shell("openstack security group rule create", *options, groups[0].id),
    )
