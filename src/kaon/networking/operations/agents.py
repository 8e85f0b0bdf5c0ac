"""What becomes of agents: they are reported, fall silent, and are deleted."""

from collections.abc import Collection, Mapping

from sqlalchemy import bindparam, select, update

from kaon.networking.model.agents import (
    AGENTS,
    CHASSIS,
    Agent,
    AgentReport,
    ChassisReport,
    as_reported,
    heartbeat_time,
)
from kaon.networking.model.context import Context
from kaon.networking.subjects.bandwidth import provider_sync
from kaon.networking.subjects.ports import status
from kaon.settings import Settings
from kaon.store.schema import among
from kaon.store.tables import replace
from kaon.store.transaction import Transaction

_HEARD = (
    update(AGENTS.sql).where(among(AGENTS.c.id, "ids")).values(heartbeat_timestamp=bindparam("now"))
)
_SILENT = select(AGENTS.sql).where(
    AGENTS.c.alive,
    AGENTS.c.binary != CHASSIS.binary,
    AGENTS.c.heartbeat_timestamp < bindparam("since"),
)


def stored_chassis(tx: Transaction) -> list[Agent]:
    return AGENTS.find(tx, binary=CHASSIS.binary)


def record_chassis(
    tx: Transaction, reports: Mapping[str, ChassisReport | None], settings: Settings
) -> None:
    """A chassis that is gone has no report.

    Providers follow when the offer has changed, and with each report while they are not in step.
    """
    known, due = AGENTS.by_id(tx, reports), []
    for agent_id, report in reports.items():
        before = known.get(agent_id)
        if before:
            after = as_reported(before, report) if report else replace(before, alive=False)
            AGENTS.save(tx, before, after)
        elif report:
            AGENTS.insert(tx, [after := as_reported(None, report)])
        else:
            continue  # an admin deleted it just as it went
        if provider_sync.is_due(before, after):
            due.append(after)
    provider_sync.sync(tx, due, settings)


def record_reports(tx: Transaction, reports: Collection[AgentReport]) -> None:
    """A plain beat changes only the time. Providers follow in a chore."""
    ids = [report.id for report in reports]
    AGENTS.lock(tx, ids)
    known, changes = AGENTS.by_id(tx, ids), []
    for report in reports:
        before = known.get(report.id)
        after = as_reported(before, report)
        if provider_sync.is_due(before, after):
            after = replace(after, sync_due=True)
        if before != after:
            changes.append((before, after))
            if before:
                AGENTS.save(tx, before, after)
    tx.run(_HEARD, ids=known, now=heartbeat_time())
    AGENTS.insert(tx, [after for before, after in changes if before is None])
    status.follow_agents(tx, changes)


def silent(tx: Transaction, since: str) -> list[Agent]:
    """Chassis are not among them: the controller watches those."""
    return AGENTS.all(tx, _SILENT, since=since)


def declare_dead(tx: Transaction, agent_ids: Collection[str], since: str) -> None:
    """Unless they have been heard meanwhile."""
    AGENTS.lock(tx, agent_ids)
    changes = [(agent, replace(agent, alive=False)) for agent in silent(tx, since)]
    for before, after in changes:
        AGENTS.save(tx, before, after)
    status.follow_agents(tx, changes)


def delete(ctx: Context, agent: Agent) -> None:
    provider_sync.withdraw(ctx.tx, agent, ctx.settings)
    AGENTS.remove(ctx, agent)
    status.follow_agents(ctx.tx, [(agent, replace(agent, alive=False, devices=()))])
