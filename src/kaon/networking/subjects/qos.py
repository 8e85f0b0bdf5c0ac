"""QoS policies, and who may put one on a network, port or floating IP."""

from collections.abc import Iterable

from kaon.errors import Conflict, Forbidden, NotFound
from kaon.networking.model.base import drafted, patched
from kaon.networking.model.context import Context
from kaon.networking.model.networks import NETWORKS
from kaon.networking.model.ports import PORTS
from kaon.networking.model.qos import QOS_POLICIES, QosPolicy, QosPolicyDraft, QosPolicyPatch
from kaon.networking.model.routers import FLOATING_IPS
from kaon.networking.subjects import rbac
from kaon.store.transaction import Transaction


def create(ctx: Context, drafts: list[QosPolicyDraft]) -> None:
    for draft in drafts:
        policy = drafted(QosPolicy, draft)
        if policy.is_default:
            _check_has_no_default(ctx.tx, policy.project_id)
        QOS_POLICIES.add(ctx.tx, [policy])
        if draft.shared:
            rbac.open_to_everyone(ctx.tx, policy)


def update(ctx: Context, policy: QosPolicy, patch: QosPolicyPatch) -> None:
    after = patched(policy, patch)
    if after.is_default and not policy.is_default:
        _check_has_no_default(ctx.tx, policy.project_id)
    sharing_changed = rbac.set_shared(ctx.tx, policy, patch.shared, "QosPolicyInUse")
    QOS_POLICIES.change(ctx.tx, policy, after, parts_changed=sharing_changed)


def delete(ctx: Context, policy: QosPolicy) -> None:
    for noun, table in ("network", NETWORKS), ("port", PORTS), ("floating IP", FLOATING_IPS):
        if user := table.get(ctx.tx, qos_policy_id=policy.id):
            raise Conflict(f"QoS policy {policy.id} is used by {noun} {user.id}.", "QosPolicyInUse")
    rbac.forget(ctx.tx, policy)
    QOS_POLICIES.remove(ctx, policy)


def check_usable(ctx: Context, policy_ids: Iterable[str | None]) -> None:
    QOS_POLICIES.refer(ctx, policy_ids)


def check_change(ctx: Context, before: str | None, after: str | None) -> None:
    """A policy that an admin imposed, and the caller cannot see, is not the caller's to lift."""
    if after == before:
        return
    check_usable(ctx, [after])
    try:
        QOS_POLICIES.fetch_all(ctx, [before] if before else [])
    except NotFound:
        raise Forbidden("Only an admin can replace the QoS policy that an admin set.") from None


def default_for(tx: Transaction, project_id: str) -> str | None:
    policy = QOS_POLICIES.get(tx, project_id=project_id, is_default=True)
    return policy.id if policy else None


def _check_has_no_default(tx: Transaction, project_id: str) -> None:
    tx.lock_name(f"default QoS policy {project_id}")
    if other_id := default_for(tx, project_id):
        message = f"QoS policy {other_id} is the project's default already."
        raise Conflict(message, "QoSPolicyDefaultAlreadyExists")
