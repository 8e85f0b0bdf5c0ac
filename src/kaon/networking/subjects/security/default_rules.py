"""The templates from which each new security group gets its first rules."""

from collections.abc import Sequence
from itertools import product

from kaon.errors import BadRequest, Conflict
from kaon.networking.model.base import drafted
from kaon.networking.model.context import Context, timestamp
from kaon.networking.model.security import (
    ADDRESS_GROUPS,
    DEFAULT_RULES,
    PARENT,
    SECURITY_GROUPS,
    DefaultRule,
    DefaultRuleDraft,
    SecurityGroup,
    SecurityGroupRule,
)
from kaon.networking.subjects.security import traffic
from kaon.store import facts
from kaon.store.transaction import Transaction

# That the new groups of one request get from the templates.
MAX_FIRST_RULES = 20_000

_SEEDED = "default_rules_seeded"


def seed(tx: Transaction) -> None:
    """Neutron's own templates: all out, and in from the default group. Once, so edits last."""
    tx.lock_name("default rules")
    if facts.read(tx, _SEEDED):
        return
    forgo_seed(tx)
    for direction, ethertype in product(("egress", "ingress"), ("IPv4", "IPv6")):
        template = DefaultRule(
            description=f"Legacy default SG rule for {direction} traffic",
            direction=direction,
            ethertype=ethertype,
            remote_group_id=PARENT if direction == "ingress" else None,
            used_in_default_sg=True,
            used_in_non_default_sg=direction == "egress",
        )
        DEFAULT_RULES.add(tx, [traffic.checked(template)])


def forgo_seed(tx: Transaction) -> None:
    """The templates are in place, or are to come from elsewhere."""
    facts.write(tx, _SEEDED, timestamp())


def create(ctx: Context, drafts: list[DefaultRuleDraft]) -> None:
    ctx.tx.lock_name("default rules")
    new = [traffic.checked(drafted(DefaultRule, draft)) for draft in drafts]
    SECURITY_GROUPS.refer(ctx, {template.remote_group_id for template in new} - {PARENT})
    ADDRESS_GROUPS.refer(ctx, (template.remote_address_group_id for template in new))
    alike = DEFAULT_RULES.group_by(ctx.tx, "signature", (template.signature for template in new))
    for template in new:
        for twin in alike[template.signature]:
            if (twin.used_in_default_sg and template.used_in_default_sg) or (
                twin.used_in_non_default_sg and template.used_in_non_default_sg
            ):
                message = f"Default security group rule {twin.id} lets the same traffic through."
                raise Conflict(message, "DefaultSecurityGroupRuleExists")
        if template.used_in_default_sg or template.used_in_non_default_sg:
            alike[template.signature].append(template)
    DEFAULT_RULES.add(ctx.tx, new)


def first_rules(tx: Transaction, groups: Sequence[SecurityGroup]) -> list[SecurityGroupRule]:
    """For a default group, or for any number of others."""
    is_default = bool(groups[0].default_for)
    templates = [
        template
        for template in DEFAULT_RULES.find(tx)
        if (template.used_in_default_sg if is_default else template.used_in_non_default_sg)
    ]
    if len(groups) > (most := max(MAX_FIRST_RULES // (len(templates) or 1), 1)):
        raise BadRequest(
            f"Each new group gets {len(templates)} default rules, so a request makes at most"
            f" {most} groups."
        )
    rules = (
        traffic.checked_rule(_rule_from(template, group))
        for group, template in product(groups, templates)
    )
    return list({(rule.security_group_id, rule.signature): rule for rule in rules}.values())


def _rule_from(template: DefaultRule, group: SecurityGroup) -> SecurityGroupRule:
    remote_group_id = template.remote_group_id
    return SecurityGroupRule(
        project_id=group.project_id,
        security_group_id=group.id,
        direction=template.direction,
        ethertype=template.ethertype,
        protocol=template.protocol,
        port_range_min=template.port_range_min,
        port_range_max=template.port_range_max,
        remote_ip_prefix=template.remote_ip_prefix,
        remote_group_id=group.id if remote_group_id == PARENT else remote_group_id,
        remote_address_group_id=template.remote_address_group_id,
    )
