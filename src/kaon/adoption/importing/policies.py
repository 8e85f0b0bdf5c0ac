"""QoS policies, grants and quotas."""

from collections.abc import Iterator, Mapping, Sequence

import msgspec

from kaon.adoption import kinds
from kaon.adoption.importing.intake import Intake
from kaon.networking.api.qos_rules import RULE_TYPES
from kaon.networking.model.qos import QOS_POLICIES, QOS_RULES, QosPolicy, QosRule
from kaon.networking.model.quotas import INHERITED, QUOTAS, Quota
from kaon.networking.model.rbac import RBAC_POLICIES, RbacPolicy
from kaon.networking.subjects import quotas, rbac


class _Rule(msgspec.Struct):
    id: str
    type: str
    direction: str = ""
    min_kbps: int | None = None
    max_kbps: int | None = None
    max_burst_kbps: int | None = None
    min_kpps: int | None = None
    dscp_mark: int | None = None


class _Rules(msgspec.Struct):
    rules: Sequence[_Rule] = ()


def add_qos(intake: Intake) -> None:
    intake.add(QOS_POLICIES, intake.records(kinds.QOS_POLICY, QosPolicy))
    intake.add(QOS_RULES, _qos_rules(intake))


def add_grants(intake: Intake) -> None:
    """After all that can be shared."""
    intake.add(
        RBAC_POLICIES,
        (
            grant
            for grant in intake.records(kinds.GRANT, RbacPolicy)
            if (table := rbac.SHAREABLE.get(grant.object_type))
            and intake.has(table, grant.object_id)
        ),
    )


def add_quotas(intake: Intake) -> None:
    """Neutron does not say which of a project's limits were set, so one that equals the default
    is taken to follow it.
    """
    theirs, ours = intake.snapshot.default_quotas, _inherit_defaults(intake)
    listed = intake.snapshot.each(kinds.QUOTA, Mapping[str, int | str])  # type: ignore[type-abstract]
    for project_id, shown in zip(intake.snapshot.of(kinds.QUOTA), listed, strict=True):
        limits = {name: int(shown[name]) for name in ours if name in shown}
        own = [name for name in limits if not limits[name] == theirs.get(name) == ours[name]]
        for name in shown.keys() - ours.keys():
            if shown[name] == theirs.get(name):  # a default, for what Kaon does not have
                intake.findings.explain(kinds.QUOTA, project_id, name)
        intake.add(
            QUOTAS,
            (Quota(project_id=project_id, resource=n, limit=limits[n]) for n in own or limits),
        )


def _inherit_defaults(intake: Intake) -> dict[str, int]:
    """Neutron has defaults of its own where no file sets one. Returns those that Kaon then has."""
    theirs, configured = intake.snapshot.default_quotas, quotas.limits(intake.settings)
    inherited = []
    for name in sorted(configured.keys() & theirs.keys()):
        if theirs[name] == configured[name]:
            continue
        line = f"quota_{name} = {theirs[name]}"
        if name in quotas.COUNTED and name not in intake.settings.quotas:
            inherited.append(Quota(project_id=INHERITED, resource=name, limit=theirs[name]))
            what = "Neutron's default quota goes on applying, though no config file sets it."
            intake.findings.note("setting", line, what, "To change it, set it under [quotas].")
        else:
            what = "The config files give another default quota than Neutron has."
            intake.findings.loss("setting", line, what, "Put these lines under [quotas].")
    intake.add(QUOTAS, inherited)
    return quotas.limits(intake.settings, inherited)


def _qos_rules(intake: Intake) -> Iterator[QosRule]:
    for policy_id, policy in intake.extras(kinds.QOS_POLICY, _Rules).items():
        for rule in policy.rules:
            if rule.type in RULE_TYPES:
                yield QosRule(qos_policy_id=policy_id, **msgspec.structs.asdict(rule))
                continue
            intake.findings.explain(kinds.QOS_POLICY.words, policy_id, "rules")
            intake.findings.loss(
                "QoS rule",
                f"{rule.id} of policy {policy_id}",
                f"Kaon has no rules of the type {rule.type}, which OVN cannot enforce.",
                "Delete it in Neutron, or do without it.",
            )
