"""Creates, changes and deletes QoS rules, and has the claims of their ports follow."""

from collections.abc import Mapping

from kaon.errors import Conflict
from kaon.networking.model.base import drafted, patched
from kaon.networking.model.context import Context
from kaon.networking.model.qos import (
    QOS_POLICIES,
    QOS_RULES,
    QosPolicy,
    QosRule,
    QosRuleDraft,
    QosRulePatch,
)
from kaon.networking.subjects.bandwidth import claims
from kaon.store.transaction import Transaction


def create(ctx: Context, drafts: list[QosRuleDraft], _: Mapping[str, QosPolicy]) -> None:
    """The drafts are of one type, and for one policy."""
    rules = [drafted(QosRule, draft) for draft in drafts]
    for rule in rules:
        _check_fits_policy(ctx.tx, rule)
        QOS_RULES.add(ctx.tx, [rule])
    _revise_policy(ctx, rules[0])


def update(ctx: Context, before: QosRule, patch: QosRulePatch) -> None:
    if (rule := patched(before, patch)) != before:
        _check_fits_policy(ctx.tx, rule)
        QOS_RULES.save(ctx.tx, before, rule)
        _revise_policy(ctx, rule)


def delete(ctx: Context, rule: QosRule) -> None:
    QOS_RULES.remove(ctx, rule)
    _revise_policy(ctx, rule)


def _revise_policy(ctx: Context, rule: QosRule) -> None:
    """After the write, since the claims are worked out from the rules as they are stored."""
    if rule.type.startswith("minimum_"):
        claims.follow_policy(ctx, rule.qos_policy_id)
    QOS_POLICIES.touch(ctx.tx, [rule.qos_policy_id])
    ctx.tx.mark(QOS_POLICIES.noun, [rule.qos_policy_id])


def _check_fits_policy(tx: Transaction, rule: QosRule) -> None:
    for other in QOS_RULES.find(tx, qos_policy_id=rule.qos_policy_id):
        directions = {rule.direction, other.direction}
        if other.id == rule.id or (len(directions) > 1 and "any" not in directions):
            continue
        if other.type == rule.type:
            message = f"The policy's {rule.type} rule {other.id} covers this direction."
            raise Conflict(message, "QoSRulesConflict")
        minimum, limit = rule.min_kbps or other.min_kbps, rule.max_kbps or other.max_kbps
        if minimum and limit and limit < minimum:
            raise Conflict(
                f"With rule {other.id}, the limit of {limit} kbit/s would lie below the"
                f" guarantee of {minimum}.",
                "QoSRuleParameterConflict",
            )
