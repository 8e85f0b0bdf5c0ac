"""The templates from which each new security group gets its first rules."""

from itertools import product

from kaon.errors import Conflict, NotFound
from kaon.networking.security import traffic
from kaon.networking.security.address_groups import ADDRESS_GROUPS
from kaon.networking.security.tables import default_rules, security_groups
from kaon.rest import inputs, reading, standard, values
from kaon.rest.context import Context, timestamp
from kaon.rest.policy import ADMIN, ANYONE, role
from kaon.rest.resource import Field, Operation, Resource, no_rules
from kaon.store import facts
from kaon.store.transaction import Row, Transaction

# As a remote group: whichever group the rule lands in.
PARENT = "PARENT"

_USES = ("used_in_default_sg", "used_in_non_default_sg")


def seed(tx: Transaction) -> None:
    """Neutron's own templates: all out, and in from the default group. Once, so edits last."""
    tx.lock_name("default rules")
    if facts.read(tx, "default_rules_seeded"):
        return
    facts.write(tx, "default_rules_seeded", timestamp())
    for direction, ethertype in product(("egress", "ingress"), ("IPv4", "IPv6")):
        template = standard.new_row(timestamp(), **inputs.defaults(DEFAULT_RULES))
        template.update(direction=direction, ethertype=ethertype, used_in_default_sg=True)
        template["description"] = f"Legacy default SG rule for {direction} traffic"
        if direction == "ingress":
            template.update(remote_group_id=PARENT, used_in_non_default_sg=False)
        traffic.settle(template)
        tx.insert(default_rules, [template])


def first_rules(ctx: Context, group: Row, templates: list[Row]) -> list[Row]:
    use = _USES[0] if group["default_for"] else _USES[1]
    rules = {}
    for template in templates:
        if template[use]:
            owner = {"project_id": group["project_id"], "security_group_id": group["id"]}
            rule = template | standard.new_row(ctx.now, **owner)
            if rule["remote_group_id"] == PARENT:
                rule["remote_group_id"] = group["id"]
            traffic.settle(rule)
            rules[rule["signature"]] = rule
    return list(rules.values())


def create(ctx: Context, templates: list[Row]) -> None:
    ctx.tx.lock_name("default rules")
    for template in templates:
        traffic.settle(template)
        group_id = template["remote_group_id"]
        if group_id not in (None, PARENT):
            ctx.tx.lock_rows(security_groups, [group_id], shared=True)
            if not ctx.tx.get(security_groups, id=group_id):
                message = f"Security group {group_id} could not be found."
                raise NotFound(message, "SecurityGroupNotFound")
        if template["remote_address_group_id"]:
            reading.refer(ctx, ADDRESS_GROUPS, [template["remote_address_group_id"]])
        for twin in ctx.tx.find(default_rules, signature=template["signature"]):
            if any(twin[use] and template[use] for use in _USES):
                raise Conflict(
                    f"Default security group rule {twin['id']} lets the same traffic through.",
                    "DefaultSecurityGroupRuleExists",
                )
        ctx.tx.insert(default_rules, [template])


DEFAULT_RULES = Resource(
    "default_security_group_rule",
    f"A rule that new security groups start with. The remote group may be `{PARENT}`.",
    default_rules,
    [
        standard.ID,
        Field("description", "Free text.", create=ANYONE, default=""),
        *traffic.fields(lambda value: PARENT if value == PARENT else values.uuid(value)),
        Field(
            _USES[0],
            "For projects' `default` groups.",
            values.boolean,
            create=ANYONE,
            default=False,
        ),
        Field(_USES[1], "For all other groups.", values.boolean, create=ANYONE, default=True),
        *standard.DROPPED_OWNER,
    ],
    create=Operation(create, ADMIN),
    delete=Operation(no_rules, ADMIN),
    sees_all=role("reader"),
)
