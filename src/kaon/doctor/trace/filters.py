"""Finds the security group, and its rule, behind one of OVN's ACLs."""

import re

from kaon.doctor.findings import Subject, shell
from kaon.doctor.trace.atlas import Atlas
from kaon.doctor.trace.story import Ending, Story, dropped
from kaon.doctor.trace.tracer import Packet, Stage
from kaon.networking import spans
from kaon.ovn.compile import security
from kaon.store.transaction import Row

_ACL = re.compile(r"(in|out)port == @(\w+)")


def follow(atlas: Atlas, story: Story, stage: Stage, packet: Packet) -> None:
    if not (acl := _ACL.search(stage.match)):
        return
    direction = "egress" if acl[1] == "in" else "ingress"
    port = atlas.port(stage.outport or stage.inport)
    groups = atlas.groups_of(port)
    if acl[2] == security.DROP_GROUP:
        raise _refusal(port, groups, direction, packet)
    for group in (group for group in groups if security.group_name(group["id"]) == acl[2]):
        subject, way = Subject.of("security_group", group), "out" if acl[1] == "in" else "in"
        rules = [Subject("security_group_rule", key) for key in _rule_ids(group, stage)[:1]]
        by = "".join(f", by rule {rule.id}" for rule in rules)
        story.tell("security_group", f"Let {way} by {subject}{by}", subject, *rules)
        if not group["stateful"]:
            story.notes.append(f"The {subject} is stateless, so replies need a rule of their own.")


def _rule_ids(group: Row, stage: Stage) -> list[str]:
    """Longest match first: that of a wider rule can be the start of a narrower one's."""
    acls = [row.columns for row in security.group_rows(group) if row.table == "ACL"]
    met = sorted(
        (acl for acl in acls if acl["match"] in stage.match), key=lambda a: -len(a["match"])
    )
    return [acl["external_ids"]["neutron:security_group_rule_id"] for acl in met]


def _refusal(port: Row, groups: list[Row], direction: str, packet: Packet) -> Ending:
    subject = Subject.of("port", port)
    if not groups:
        command = shell("openstack port set --security-group GROUP", port["id"])
        text = f"{subject} has port security and no security group."
        return dropped("security_group", text, subject, command=command)
    version = spans.version(packet.source)
    remote = packet.source if direction == "ingress" else packet.destination
    options = [f"--{direction}", "--ethertype", f"IPv{version}", "--remote-ip", remote]
    if packet.port:
        options += ["--protocol", packet.protocol, "--dst-port", str(packet.port)]
    else:
        options += ["--protocol", "icmp" if version == 4 else "ipv6-icmp"]
    subjects = [Subject.of("security_group", group) for group in groups]
    way = "into" if direction == "ingress" else "out of"
    return dropped(
        "security_group",
        f"no {direction} rule of {' or '.join(map(str, subjects))} lets it {way} {subject}.",
        *subjects,
        subject,
        command=shell("openstack security group rule create", *options, groups[0]["id"]),
    )
