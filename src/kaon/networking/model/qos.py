"""QoS policies and their rules."""

from typing import Annotated

from msgspec import UNSET
from sqlalchemy import UniqueConstraint, select

from kaon.networking.model.base import Identified, Maybe, Owned, OwnedDraft, Patch, UnownedDraft
from kaon.networking.model.objects import ObjectTable
from kaon.networking.model.rbac import is_owned_or_granted
from kaon.rest.policy import OPERATOR
from kaon.store.tables import Column, reference


class QosPolicy(Owned):
    name: str
    is_default: bool


QOS_POLICIES = ObjectTable(
    "qos_policies",
    QosPolicy,
    noun="qos_policy",
    sees_all=OPERATOR,
    visible=is_owned_or_granted,
    has_tags=True,
)
QosPolicyId = Annotated[str | None, reference(QOS_POLICIES)]


class QosPolicyDraft(OwnedDraft):
    shared: bool = False
    is_default: bool = False


class QosPolicyPatch(Patch):
    shared: Maybe[bool] = UNSET
    is_default: Maybe[bool] = UNSET


class QosRule(Identified):
    qos_policy_id: Annotated[str, reference(QOS_POLICIES, cascades=True, index=False)]
    type: Annotated[str, Column(32)]
    # Each type of rule fills its own.
    direction: Annotated[str, Column(8)] = ""
    min_kbps: int | None = None
    max_kbps: int | None = None
    max_burst_kbps: int | None = None
    min_kpps: int | None = None
    dscp_mark: int | None = None


QOS_RULES = ObjectTable(
    "qos_rules",
    QosRule,
    UniqueConstraint("qos_policy_id", "type", "direction"),
    noun="qos_rule",
    parent=QOS_POLICIES,
    sees_all=OPERATOR,
    visible=lambda rules: rules.c.qos_policy_id.in_(
        select(QOS_POLICIES.c.id).where(QOS_POLICIES.visible)
    ),
)


class QosRuleDraft(UnownedDraft):
    qos_policy_id: str


class MinimumBandwidthDraft(QosRuleDraft):
    type: str = "minimum_bandwidth"
    min_kbps: int
    direction: str = "egress"


class MinimumPacketRateDraft(QosRuleDraft):
    type: str = "minimum_packet_rate"
    min_kpps: int
    direction: str = "egress"


class BandwidthLimitDraft(QosRuleDraft):
    type: str = "bandwidth_limit"
    max_kbps: int
    max_burst_kbps: int = 0
    direction: str = "egress"


class DscpMarkingDraft(QosRuleDraft):
    type: str = "dscp_marking"
    dscp_mark: int


class QosRulePatch(Patch):
    direction: Maybe[str] = UNSET
    min_kbps: Maybe[int] = UNSET
    max_kbps: Maybe[int] = UNSET
    max_burst_kbps: Maybe[int] = UNSET
    min_kpps: Maybe[int] = UNSET
    dscp_mark: Maybe[int] = UNSET
