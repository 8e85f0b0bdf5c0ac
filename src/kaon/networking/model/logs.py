"""Logs of what security groups let through and drop."""

from collections.abc import Collection
from typing import Annotated

from msgspec import UNSET
from sqlalchemy import and_, or_, select

from kaon.networking.model.base import Maybe, Owned, OwnedDraft, Patch
from kaon.networking.model.objects import ObjectTable
from kaon.networking.model.ports import PORTS
from kaon.networking.model.security import SECURITY_GROUPS
from kaon.store.schema import among
from kaon.store.tables import Column, reference
from kaon.store.transaction import Transaction

ACCEPT, DROP, ALL = EVENTS = "ACCEPT", "DROP", "ALL"
RESOURCE_TYPE = "security_group"
# The kind of a mark that says that the logs of a whole project have changed.
LOGGED_PROJECT = "logged_project"


class Log(Owned):
    """With neither a group nor a port, it is of all the ports of its project."""

    name: str
    resource_type: Annotated[str, Column(36)]
    resource_id: Annotated[str | None, reference(SECURITY_GROUPS, cascades=True)]
    target_id: Annotated[str | None, reference(PORTS, cascades=True)]
    event: Annotated[str, Column(8)]
    enabled: bool

    @property
    def subject_id(self) -> str:
        """The narrowest of its port, its group and its project."""
        return self.target_id or self.resource_id or self.project_id

    def records(self, event: str) -> bool:
        return self.event in (event, ALL)


LOGS = ObjectTable(
    "logs", Log, noun="log", reading_role="manager", not_found_kind="LogResourceNotFound"
)


class LogDraft(OwnedDraft):
    resource_type: str
    resource_id: str | None = None
    target_id: str | None = None
    event: str = ALL
    enabled: bool = True


class LogPatch(Patch):
    enabled: Maybe[bool] = UNSET


_log = LOGS.c
IS_OF_PROJECT = and_(_log.resource_id.is_(None), _log.target_id.is_(None))
_IN_FORCE = (
    select(LOGS.sql)
    .where(
        _log.enabled,
        or_(
            among(_log.target_id, "ids"),
            and_(among(_log.resource_id, "ids"), _log.target_id.is_(None)),
            and_(among(_log.project_id, "project_ids"), IS_OF_PROJECT),
        ),
    )
    .order_by(_log.resource_id.is_(None), _log.created_at, _log.id)
)
_EVENTS = select(_log.event).where(_log.enabled).distinct()


def logs_of(tx: Transaction, objects: Collection[Owned]) -> dict[str, list[Log]]:
    """The enabled logs of these ports or groups and of their projects, by `subject_id`.

    Those that name a group come first, and then the oldest.
    """
    ids, project_ids = [each.id for each in objects], {each.project_id for each in objects}
    by_subject: dict[str, list[Log]] = {}
    for log in LOGS.all(tx, _IN_FORCE, ids=ids, project_ids=project_ids):
        by_subject.setdefault(log.subject_id, []).append(log)
    return by_subject


def logged_events(tx: Transaction) -> set[str]:
    """Of all enabled logs."""
    return set(tx.scalars(_EVENTS))
