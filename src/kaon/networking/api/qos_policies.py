"""QoS policies."""

from collections.abc import Iterator

from msgspec.structs import asdict

from kaon.networking.crud import fields
from kaon.networking.crud.resource import Body, Create, Delete, Field, Resource, Update
from kaon.networking.model.context import Context
from kaon.networking.model.qos import (
    QOS_POLICIES,
    QOS_RULES,
    QosPolicy,
    QosPolicyDraft,
    QosPolicyPatch,
)
from kaon.networking.subjects import qos
from kaon.rest import values
from kaon.rest.policy import ADMIN, MANAGER


def _load_rules(ctx: Context, policies: list[QosPolicy]) -> Iterator[Body]:
    by_policy = QOS_RULES.group_by(ctx.tx, "qos_policy_id", (policy.id for policy in policies))
    for policy in policies:
        rules = (asdict(rule).items() for rule in by_policy[policy.id])
        yield {"rules": [{k: v for k, v in rule if v not in (None, "")} for rule in rules]}


QOS_POLICY_RESOURCE = Resource(
    QOS_POLICIES,
    "Limits, marks and guarantees for ports, networks, floating IPs and gateways.",
    [
        *fields.owned(QOS_POLICIES),
        fields.shared(
            QOS_POLICIES, "Whether the caller's project may use it. Setting it opens it to all."
        ),
        Field("is_default", "Whether the project's new networks get it.", values.boolean),
        Field("rules", "Its rules, each with its `type`.", load=_load_rules),
    ],
    create=Create(QosPolicyDraft, qos.create, ADMIN | MANAGER),
    update=Update(QosPolicyPatch, qos.update, ADMIN | MANAGER),
    delete=Delete(qos.delete, ADMIN | MANAGER),
    forgives_marker=True,
    wrapper="policy",
    policy_noun="policy",
    # Neutron serves a policy's tags at the second.
    own_paths=("/qos/policies", "/policies"),
)
