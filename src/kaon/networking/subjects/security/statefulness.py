"""Whether a new security group is stateful, where its request does not say."""

from collections.abc import Collection

from kaon.errors import Conflict
from kaon.networking.model.base import drafted
from kaon.networking.model.context import Context
from kaon.networking.model.security import (
    STATEFULNESS,
    WHOLE_CLOUD,
    Statefulness,
    StatefulnessDraft,
)
from kaon.store.transaction import Transaction


def create(ctx: Context, drafts: list[StatefulnessDraft]) -> None:
    ctx.tx.lock_name("default statefulness")
    for draft in drafts:
        if other := STATEFULNESS.get(ctx.tx, project_id=draft.project_id):
            whose = f"Project {draft.project_id}" if draft.project_id else "The cloud"
            raise Conflict(
                f"{whose} has the setting {other.id} already. Change that one.",
                "SecurityGroupDefaultStatefulnessAlreadyExists",
            )
        STATEFULNESS.add(ctx.tx, [drafted(Statefulness, draft)])


def of_projects(tx: Transaction, project_ids: Collection[str]) -> dict[str, bool]:
    """A project's own setting comes before the cloud's."""
    found = STATEFULNESS.find_among(tx, "project_id", {*project_ids, WHOLE_CLOUD})
    stored = {setting.project_id: setting.stateful for setting in found}
    return {key: stored.get(key, stored.get(WHOLE_CLOUD, True)) for key in project_ids}
