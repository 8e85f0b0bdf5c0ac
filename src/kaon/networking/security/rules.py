"""Security group rules."""

from sqlalchemy import select

from kaon.errors import Conflict
from kaon.networking import quotas
from kaon.networking.security import traffic
from kaon.networking.security.address_groups import ADDRESS_GROUPS
from kaon.networking.security.groups import RULE_FIELDS, SECURITY_GROUPS
from kaon.networking.security.tables import security_group_rules, security_groups
from kaon.rest import reading, standard
from kaon.rest.context import Context
from kaon.rest.policy import ADMIN, parent_owner
from kaon.rest.resource import CALLER_PROJECT, Operation, Resource
from kaon.store.transaction import Row

_GROUP_OWNER = ADMIN | parent_owner("group")


def create(ctx: Context, rules: list[Row]) -> None:
    for key, resource in (
        ("remote_group_id", SECURITY_GROUPS),
        ("remote_address_group_id", ADDRESS_GROUPS),
    ):
        reading.refer(ctx, resource, {rule[key] for rule in rules} - {None})
    for rule in rules:
        traffic.settle(rule)
    quotas.claim(ctx, "security_group_rule", rules)
    for rule in rules:
        alike = {name: rule[name] for name in ("security_group_id", "signature")}
        if twin := ctx.tx.get(security_group_rules, **alike):
            # Ansible and others read the ID from this sentence.
            message = f"Security group rule already exists. Rule id is {twin['id']}."
            raise Conflict(message, "SecurityGroupRuleExists")
        ctx.tx.insert(security_group_rules, [rule])
    _groups_changed(ctx, rules)


def _groups_changed(ctx: Context, rules: list[Row]) -> None:
    group_ids = {rule["security_group_id"] for rule in rules}
    standard.touch(ctx.tx, security_groups, group_ids)
    ctx.tx.mark(SECURITY_GROUPS.name, group_ids)


SECURITY_GROUP_RULES = Resource(
    "security_group_rule",
    "Lets one kind of traffic into or out of a group's ports.",
    security_group_rules,
    RULE_FIELDS,
    create=Operation(create, _GROUP_OWNER),
    delete=Operation(lambda ctx, rule: _groups_changed(ctx, [rule]), _GROUP_OWNER),
    parent=SECURITY_GROUPS,
    visible=security_group_rules.c.security_group_id.in_(
        select(security_groups.c.id).where(security_groups.c.project_id == CALLER_PROJECT)
    ),
)
