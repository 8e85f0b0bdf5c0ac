"""Security groups, their rules, the templates of those, and address groups."""

from collections import defaultdict
from collections.abc import Collection
from typing import Annotated

from msgspec import UNSET
from sqlalchemy import UniqueConstraint, select

from kaon.networking.model import spans
from kaon.networking.model.base import (
    Draft,
    Identified,
    Indexed,
    Maybe,
    Owned,
    OwnedDraft,
    Patch,
    Timestamp,
)
from kaon.networking.model.objects import ObjectTable, is_callers
from kaon.networking.model.ports import PortKey
from kaon.networking.model.rbac import is_owned_or_granted
from kaon.rest.policy import role
from kaon.store.tables import Column, Record, Table, reference
from kaon.store.transaction import Transaction

# IANA's numbers for the names that Neutron knows.
PROTOCOLS = {
    "ip": 0, "hopopt": 0, "icmp": 1, "igmp": 2, "ipip": 4, "tcp": 6, "egp": 8, "udp": 17,
    "dccp": 33, "ipv6-encap": 41, "ipv6-route": 43, "ipv6-frag": 44, "rsvp": 46, "gre": 47,
    "esp": 50, "ah": 51, "ipv6-icmp": 58, "icmpv6": 58, "ipv6-nonxt": 59, "ipv6-opts": 60,
    "ospf": 89, "vrrp": 112, "pgm": 113, "sctp": 132, "udplite": 136,
}  # fmt: skip
ICMP = (1, 58)
# OVN can match the ports of these alone.
WITH_PORTS = {6: "tcp", 17: "udp", 132: "sctp"}
# As a template's remote group: whichever group the rule lands in.
PARENT = "PARENT"


class SecurityGroup(Owned):
    name: str
    stateful: bool = True
    # The project, on its one default group.
    default_for: Annotated[str | None, Column(unique=True)] = None


SECURITY_GROUPS = ObjectTable(
    "security_groups",
    SecurityGroup,
    noun="security_group",
    visible=is_owned_or_granted,
    has_tags=True,
    in_ovn=True,
)


class SecurityGroupDraft(OwnedDraft):
    stateful: Maybe[bool] = UNSET


class SecurityGroupPatch(Patch):
    stateful: Maybe[bool] = UNSET


class AddressGroup(Owned):
    name: str


ADDRESS_GROUPS = ObjectTable(
    "address_groups", AddressGroup, noun="address_group", visible=is_owned_or_granted, in_ovn=True
)


class AddressGroupDraft(OwnedDraft):
    addresses: tuple[str, ...] = ()


class AddressGroupEntry(Record):
    address_group_id: Annotated[str, reference(ADDRESS_GROUPS, cascades=True, primary_key=True)]
    cidr: Annotated[str, Column(64, primary_key=True)]


ADDRESS_GROUP_ENTRIES = Table("address_group_entries", AddressGroupEntry)


class Traffic(Identified):
    """What a rule, or a template of one, lets through."""

    description: str = ""
    direction: Annotated[str, Column(8)]
    ethertype: Annotated[str, Column(4)]
    protocol: Annotated[str | None, Column(16)] = None
    port_range_min: int | None = None
    port_range_max: int | None = None
    remote_ip_prefix: Annotated[str | None, Column(64)] = None
    remote_group_id: Annotated[str | None, Column(36)] = None
    remote_address_group_id: Annotated[str | None, reference(ADDRESS_GROUPS)] = None
    # The same for all rules that let the same traffic through.
    signature: str = ""

    @property
    def protocol_number(self) -> int | None:
        """None stands for every protocol, and so does 0, as in iptables."""
        protocol = self.protocol or "0"
        return (PROTOCOLS[protocol] if protocol in PROTOCOLS else int(protocol)) or None

    @property
    def remote_cidr(self) -> str | None:
        """Without the host bits that `remote_ip_prefix` may have."""
        return self.remote_ip_prefix and spans.network_of(self.remote_ip_prefix)


class TrafficDraft(Draft):
    direction: str
    ethertype: str = "IPv4"
    protocol: str | None = None
    port_range_min: int | None = None
    port_range_max: int | None = None
    remote_ip_prefix: str | None = None
    remote_group_id: str | None = None
    remote_address_group_id: str | None = None


class SecurityGroupRule(Traffic):
    # What an `Owned` has. A struct can have only one base with fields, and a rule never changes.
    project_id: Indexed
    created_at: Timestamp = ""
    updated_at: Timestamp = ""
    revision_number: int = 1
    security_group_id: Annotated[str, reference(SECURITY_GROUPS, cascades=True, index=False)]
    normalized_cidr: Annotated[str | None, Column(64)] = None
    remote_group_id: Annotated[str | None, reference(SECURITY_GROUPS, cascades=True)] = None


SECURITY_GROUP_RULES = ObjectTable(
    "security_group_rules",
    SecurityGroupRule,
    UniqueConstraint("security_group_id", "signature"),
    noun="security_group_rule",
    parent=SECURITY_GROUPS,
    visible=lambda rules: rules.c.security_group_id.in_(
        select(SECURITY_GROUPS.c.id).where(is_callers(SECURITY_GROUPS.sql))
    ),
)


class SecurityGroupRuleDraft(TrafficDraft):
    project_id: str
    security_group_id: str


class DefaultRule(Traffic):
    """A template, from which each new security group gets a rule."""

    used_in_default_sg: bool
    used_in_non_default_sg: bool


DEFAULT_RULES = ObjectTable(
    "default_security_group_rules",
    DefaultRule,
    noun="default_security_group_rule",
    sees_all=role("reader"),
)


class DefaultRuleDraft(TrafficDraft):
    project_id: str | None = None  # dropped
    used_in_default_sg: bool = False
    used_in_non_default_sg: bool = True


class Statefulness(Identified):
    """The default of `stateful` for the new groups of a project, or of the `WHOLE_CLOUD`."""

    project_id: Annotated[str, Column(unique=True)]
    stateful: bool


WHOLE_CLOUD = ""
STATEFULNESS = ObjectTable(
    "default_statefulness", Statefulness, noun="security_group_default_statefulness"
)


class StatefulnessDraft(OwnedDraft):
    stateful: bool = True


class StatefulnessPatch(Patch):
    stateful: Maybe[bool] = UNSET


class GroupMember(Record):
    port_id: PortKey
    security_group_id: Annotated[str, reference(SECURITY_GROUPS, primary_key=True, index=True)]


GROUP_MEMBERS = Table("port_security_groups", GroupMember, sqlite_with_rowid=False)


def groups_of(tx: Transaction, port_ids: Collection[str]) -> dict[str, list[str]]:
    by_port = defaultdict(list)
    for member in GROUP_MEMBERS.find_among(tx, "port_id", port_ids):
        by_port[member.port_id].append(member.security_group_id)
    return by_port


def addresses_in(tx: Transaction, address_group_ids: Collection[str]) -> dict[str, list[str]]:
    entries = ADDRESS_GROUP_ENTRIES.group_by(tx, "address_group_id", address_group_ids)
    return {key: [entry.cidr for entry in entries[key]] for key in address_group_ids}
