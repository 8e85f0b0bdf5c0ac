"""Creating, changing and deleting logs. The database deletes a log with its group or its port."""

from collections.abc import Collection, Iterable
from typing import TypeVar

from kaon.errors import BadRequest, Conflict, NotFound
from kaon.networking.model.base import Owned, drafted, patched
from kaon.networking.model.context import Context
from kaon.networking.model.logs import LOGGED_PROJECT, LOGS, RESOURCE_TYPE, Log, LogDraft, LogPatch
from kaon.networking.model.objects import ObjectTable
from kaon.networking.model.ports import PORTS, Port
from kaon.networking.model.security import SECURITY_GROUPS, groups_of
from kaon.rest import values
from kaon.rest.policy import OPERATOR, OWNER, Target
from kaon.store.marks import CLOUD_ID, CLOUD_KIND
from kaon.store.transaction import Transaction

T = TypeVar("T", bound=Owned)


def create(ctx: Context, drafts: list[LogDraft]) -> None:
    logs = [drafted(Log, draft) for draft in drafts]
    if unknown := {log.resource_type for log in logs} - {RESOURCE_TYPE}:
        message = f"The resource_type {values.quote(min(unknown))} is not {RESOURCE_TYPE}."
        raise BadRequest(message, "InvalidLogResourceType")
    ports = _refer(ctx, PORTS, (log.target_id for log in logs), "TargetResourceNotFound")
    groups = _refer(ctx, SECURITY_GROUPS, (log.resource_id for log in logs), "ResourceNotFound")
    groups_by_port = groups_of(ctx.tx, list(ports))
    for log in logs:
        if log.target_id:
            _check_own(ctx, ports[log.target_id], "port")
            _check_port(log, ports[log.target_id], groups_by_port[log.target_id])
        elif log.resource_id:
            _check_own(ctx, groups[log.resource_id], "security group")
    _mark(ctx.tx, LOGS.add(ctx.tx, logs))


def update(ctx: Context, log: Log, patch: LogPatch) -> None:
    after = LOGS.change(ctx.tx, log, patched(log, patch))
    if after.enabled != log.enabled:
        _mark(ctx.tx, [log, after])


def delete(ctx: Context, log: Log) -> None:
    LOGS.remove(ctx, log)
    _mark(ctx.tx, [log])


def _refer(
    ctx: Context, table: ObjectTable[T], ids: Iterable[str | None], not_found_kind: str
) -> dict[str, T]:
    try:
        return table.refer(ctx, ids)
    except NotFound as error:
        raise NotFound(str(error), not_found_kind) from None


def _check_own(ctx: Context, logged: Owned, noun: str) -> None:
    """To see a shared group, or a guest's port on one's network, is no right to its traffic."""
    action = f"Logging another project's {noun}"
    (OPERATOR | OWNER).enforce(ctx.caller, Target(logged.project_id), action)


def _check_port(log: Log, port: Port, group_ids: Collection[str]) -> None:
    if port.is_external:
        message = f"Port {port.id} bypasses its host's switch, so its packets cannot be logged."
        raise Conflict(message, "LoggingTypeNotSupported")
    if log.resource_id and log.resource_id not in group_ids:
        message = f"Port {port.id} is not in security group {log.resource_id}."
        raise BadRequest(message, "InvalidResourceConstraint")


def _mark(tx: Transaction, logs: Iterable[Log]) -> None:
    """A log has no rows in OVN. It changes those of its subject, and the cloud's."""
    for log in logs:
        if log.enabled:
            of_group = SECURITY_GROUPS.noun if log.resource_id else LOGGED_PROJECT
            tx.mark(PORTS.noun if log.target_id else of_group, [log.subject_id], log.project_id)
            tx.mark(CLOUD_KIND, [CLOUD_ID], log.project_id)
