"""Security groups and their rules."""

from collections.abc import Collection, Mapping
from itertools import groupby
from operator import attrgetter

from sqlalchemy import bindparam, select

from kaon.errors import Conflict
from kaon.networking.model.base import drafted, given, patched
from kaon.networking.model.context import Context
from kaon.networking.model.security import (
    ADDRESS_GROUPS,
    DEFAULT_RULES,
    GROUP_MEMBERS,
    SECURITY_GROUP_RULES,
    SECURITY_GROUPS,
    SecurityGroup,
    SecurityGroupDraft,
    SecurityGroupPatch,
    SecurityGroupRule,
    SecurityGroupRuleDraft,
)
from kaon.networking.subjects import quotas, rbac
from kaon.networking.subjects.security import default_rules, statefulness, traffic
from kaon.rest.policy import ADMIN, ANYONE, Target
from kaon.store.schema import among
from kaon.store.tables import replace
from kaon.store.transaction import Transaction

DEFAULT = "default"
MAKES_DEFAULT = ANYONE.named("create_default_security_group")

_TWINS = select(SECURITY_GROUP_RULES.sql).where(
    SECURITY_GROUP_RULES.c.security_group_id == bindparam("group_id"),
    among(SECURITY_GROUP_RULES.c.signature, "signatures"),
)


def ensure_default(ctx: Context, project_id: str) -> str | None:
    """The ID of the project's default group, which is made when first needed, within no quota.

    None if there is none, and a policy file does not let the caller make it.
    """
    if group := SECURITY_GROUPS.get(ctx.tx, default_for=project_id):
        return group.id
    if not MAKES_DEFAULT.in_force(ctx.caller).allows(ctx.caller, Target(project_id)):
        return None
    about = "Default security group"
    group = SecurityGroup(
        project_id=project_id, name=DEFAULT, description=about, default_for=project_id
    )
    SECURITY_GROUPS.add(ctx.tx, [group])
    SECURITY_GROUP_RULES.add(ctx.tx, default_rules.first_rules(ctx.tx, [group]))
    return group.id


def create(ctx: Context, drafts: list[SecurityGroupDraft]) -> None:
    for draft in drafts:
        _check_name(draft.name)
    project_ids = sorted({draft.project_id for draft in drafts})
    for project_id in project_ids:
        ensure_default(ctx, project_id)
    quotas.claim(ctx, "security_group", drafts)
    usual = statefulness.of_projects(ctx.tx, project_ids)
    groups = [
        replace(drafted(SecurityGroup, each), stateful=given(each.stateful, usual[each.project_id]))
        for each in drafts
    ]
    first_rules = default_rules.first_rules(ctx.tx, groups)
    quotas.claim(ctx, "security_group_rule", first_rules)
    SECURITY_GROUPS.add(ctx.tx, groups)
    SECURITY_GROUP_RULES.add(ctx.tx, first_rules)


def update(ctx: Context, group: SecurityGroup, patch: SecurityGroupPatch) -> None:
    after = patched(group, patch)
    if after.name != group.name:
        if group.default_for:
            message = "The default security group cannot be renamed."
            raise Conflict(message, "SecurityGroupCannotUpdateDefault")
        _check_name(after.name)
    if after.stateful != group.stateful:
        _check_unused(ctx.tx, group)
    SECURITY_GROUPS.change(ctx.tx, group, after)


def delete(ctx: Context, group: SecurityGroup) -> None:
    _check_unused(ctx.tx, group)
    if group.default_for and not ADMIN.allows(ctx.caller):
        message = "Only an admin can delete a default security group."
        raise Conflict(message, "SecurityGroupCannotRemoveDefault")
    # Other groups' rules that name this one go with it.
    _revise_groups_of(ctx.tx, SECURITY_GROUP_RULES.find(ctx.tx, remote_group_id=group.id))
    DEFAULT_RULES.delete(ctx.tx, remote_group_id=group.id)
    rbac.forget(ctx.tx, group)
    SECURITY_GROUPS.remove(ctx, group)


def lock_with_referrers(ctx: Context, group: SecurityGroup) -> None:
    """Groups may name each other, so all that a request touches are locked in one step."""
    naming = SECURITY_GROUP_RULES.find(ctx.tx, remote_group_id=group.id)
    SECURITY_GROUPS.lock(ctx.tx, {group.id, *(rule.security_group_id for rule in naming)})


def lock_with_remotes(ctx: Context, drafts: list[SecurityGroupRuleDraft]) -> None:
    if remotes := {draft.remote_group_id for draft in drafts if draft.remote_group_id}:
        SECURITY_GROUPS.lock(ctx.tx, remotes | {draft.security_group_id for draft in drafts})


def create_rules(
    ctx: Context, drafts: list[SecurityGroupRuleDraft], _: Mapping[str, SecurityGroup]
) -> None:
    quotas.claim(ctx, "security_group_rule", drafts)
    SECURITY_GROUPS.refer(ctx, (draft.remote_group_id for draft in drafts))
    ADDRESS_GROUPS.refer(ctx, (draft.remote_address_group_id for draft in drafts))
    rules = [traffic.checked_rule(drafted(SecurityGroupRule, draft)) for draft in drafts]
    in_group = attrgetter("security_group_id")
    for group_id, own in groupby(sorted(rules, key=in_group), in_group):
        _check_are_new(ctx.tx, group_id, list(own))
    SECURITY_GROUP_RULES.add(ctx.tx, rules)
    _revise_groups_of(ctx.tx, rules)


def delete_rule(ctx: Context, rule: SecurityGroupRule) -> None:
    _revise_groups_of(ctx.tx, [rule])
    SECURITY_GROUP_RULES.remove(ctx, rule)


def _check_are_new(tx: Transaction, group_id: str, rules: list[SecurityGroupRule]) -> None:
    signatures = {rule.signature for rule in rules}
    stored = SECURITY_GROUP_RULES.all(tx, _TWINS, group_id=group_id, signatures=signatures)
    first = {twin.signature: twin.id for twin in stored}
    for rule in rules:
        if (twin_id := first.setdefault(rule.signature, rule.id)) != rule.id:
            # Ansible and others read the ID from this sentence.
            message = f"Security group rule already exists. Rule id is {twin_id}."
            raise Conflict(message, "SecurityGroupRuleExists")


def _revise_groups_of(tx: Transaction, rules: Collection[SecurityGroupRule]) -> None:
    group_ids = {rule.security_group_id for rule in rules}
    SECURITY_GROUPS.touch(tx, group_ids)
    SECURITY_GROUPS.mark(tx, group_ids)


def _check_name(name: str) -> None:
    if name.lower() == DEFAULT:
        message = "Each project has its default security group already. Choose another name."
        raise Conflict(message, "SecurityGroupDefaultAlreadyExists")


def _check_unused(tx: Transaction, group: SecurityGroup) -> None:
    if GROUP_MEMBERS.get(tx, security_group_id=group.id):
        raise Conflict(
            f"Security group {group.id} is in use. List its ports with"
            f" `openstack port list --security-group {group.id}`.",
            "SecurityGroupInUse",
        )
