"""Security groups, their rules, templates and logs, and address groups."""

from collections.abc import Iterator, Sequence
from typing import TypeVar

import msgspec

from kaon.adoption import kinds
from kaon.adoption.importing.intake import Intake
from kaon.networking.model.logs import LOGS, RESOURCE_TYPE, Log
from kaon.networking.model.security import (
    ADDRESS_GROUP_ENTRIES,
    ADDRESS_GROUPS,
    DEFAULT_RULES,
    ICMP,
    SECURITY_GROUP_RULES,
    SECURITY_GROUPS,
    STATEFULNESS,
    WHOLE_CLOUD,
    WITH_PORTS,
    AddressGroup,
    AddressGroupEntry,
    DefaultRule,
    SecurityGroup,
    SecurityGroupRule,
    Statefulness,
    Traffic,
)
from kaon.networking.subjects.security import default_rules, groups, traffic
from kaon.rest import values
from kaon.store.tables import replace

T = TypeVar("T", bound=Traffic)


class _Addresses(msgspec.Struct):
    addresses: Sequence[str] = ()


def add(intake: Intake) -> None:
    intake.add(ADDRESS_GROUPS, intake.records(kinds.ADDRESS_GROUP, AddressGroup))
    intake.add(ADDRESS_GROUP_ENTRIES, _entries(intake))
    intake.add(SECURITY_GROUPS, _groups(intake))
    intake.add(SECURITY_GROUP_RULES, _rules(intake))
    if kinds.DEFAULT_RULE.words in intake.snapshot.objects:
        default_rules.forgo_seed(intake.tx)
        templates = intake.records(kinds.DEFAULT_RULE, DefaultRule)
        intake.add(DEFAULT_RULES, intake.checked(kinds.DEFAULT_RULE, templates, _signed))
    settings = intake.records(kinds.STATEFULNESS, Statefulness, project_id=WHOLE_CLOUD)
    intake.add(STATEFULNESS, settings)


def add_logs(intake: Intake) -> None:
    """After the ports."""
    listed = intake.records(kinds.LOG, Log)
    added = {
        log.id for log in intake.add(LOGS, (g for g in listed if g.resource_type == RESOURCE_TYPE))
    }
    findings, words = intake.findings, kinds.LOG.words
    for log in listed:
        findings.explain(words, log.id)
        if log.resource_type != RESOURCE_TYPE:
            what = f"Kaon logs security groups, and no {log.resource_type}."
            findings.loss(words, log.id, what, "Delete it in Neutron, or do without it.")
        elif log.id not in added:
            findings.note(words, log.id, "Its group or port has gone, so it is left out.")
        elif log.enabled and not (log.resource_id or log.target_id):
            findings.loss(
                words,
                log.id,
                "It logs the whole cloud, and in Kaon only its own project.",
                "Afterwards, make a log in each other project that needs one.",
            )


def _entries(intake: Intake) -> Iterator[AddressGroupEntry]:
    for group_id, group in intake.extras(kinds.ADDRESS_GROUP, _Addresses).items():
        for address in group.addresses:
            try:
                yield AddressGroupEntry(address_group_id=group_id, cidr=values.cidr(address))
            except ValueError:
                continue  # the comparison misses it


def _groups(intake: Intake) -> Iterator[SecurityGroup]:
    """Neutron lets no other group have the default one's name."""
    served: set[str] = set()
    for group in sorted(intake.records(kinds.GROUP, SecurityGroup), key=lambda g: g.created_at):
        if group.name == groups.DEFAULT and group.project_id not in served:
            served.add(group.project_id)
            group = replace(group, default_for=group.project_id)
        yield group


def _rules(intake: Intake) -> Iterator[SecurityGroupRule]:
    seen: set[tuple[str, str]] = set()
    for rule in intake.checked(kinds.RULE, intake.records(kinds.RULE, SecurityGroupRule), _signed):
        number = rule.protocol_number
        if rule.port_range_min is not None and number not in (*WITH_PORTS, *ICMP):
            intake.findings.note(
                kinds.RULE.words,
                rule.id,
                "OVN cannot match the ports of its protocol. As under Neutron, all of them pass.",
            )
        if (key := (rule.security_group_id, rule.signature)) in seen:
            # Neutron takes some that differ only in spelling. Each keeps its ID.
            rule = replace(rule, signature=rule.id)
        seen.add(key)
        yield replace(rule, normalized_cidr=rule.remote_cidr)


def _signed(rule: T) -> T:
    prefix = rule.remote_ip_prefix
    rule = replace(rule, remote_ip_prefix=prefix and values.interface(prefix))
    low, high = rule.port_range_min, rule.port_range_max
    if rule.protocol_number in WITH_PORTS and (low is None) != (high is None):
        raise ValueError("its port range has only one end")
    return replace(rule, signature=traffic.signature(rule))
