"""Carries out one repair, after a second look with the locks held."""

from collections import Counter
from collections.abc import Iterable

from kaon.doctor import allocations, best_effort, guaranteed, offers
from kaon.doctor.allocations import RELEASE, RESTORE, Account
from kaon.doctor.findings import Finding
from kaon.doctor.guaranteed import GuaranteedPort
from kaon.errors import Conflict
from kaon.networking.model.agents import AGENTS
from kaon.networking.model.context import Context
from kaon.networking.model.hosts import hosts_named
from kaon.networking.model.ports import PORTS
from kaon.networking.subjects.bandwidth import claims, provider_sync
from kaon.networking.subjects.bandwidth.allocations import (
    Unmet,
    claimed_by,
    exchange,
    held_by,
    release,
)
from kaon.placement import ledger

ACTIONS = (offers.SYNC, RELEASE, RESTORE, best_effort.CLAIM)


def carry_out(ctx: Context, action: str, object_id: str, plan: str) -> None:
    if action == offers.SYNC:
        _sync(ctx, object_id, plan)
    elif action == best_effort.CLAIM:
        _claim(ctx, object_id, plan)
    else:
        _reallocate(ctx, action, object_id, plan)


def _sync(ctx: Context, agent_id: str, plan: str) -> None:
    AGENTS.lock(ctx.tx, [agent_id])
    if not (agent := AGENTS.get(ctx.tx, id=agent_id)) or offers.sync_repair(agent).plan != plan:
        raise _outdated()
    provider_sync.sync(ctx.tx, [agent], ctx.settings)


def _claim(ctx: Context, port_id: str, plan: str) -> None:
    found = [port for port in _held_ports(ctx, port_id) if port.id == port_id]
    known = hosts_named(ctx.tx, {each.port.binding_host_id for each in found})
    _check_planned(best_effort.check(found, known, ctx.settings), best_effort.CLAIM, plan)
    claims.follow_offer(ctx, found[0].port)


def _reallocate(ctx: Context, action: str, consumer_id: str, plan: str) -> None:
    _held_ports(ctx, consumer_id)
    held = held_by(ctx, [consumer_id])
    # Read again: a port that was binding to this consumer has finished by now.
    own = guaranteed.by_consumer(guaranteed.of_consumers(ctx.tx, [consumer_id]))[consumer_id]
    ports = [each.port for each in own]
    used = {key for _, key, _ in held + claimed_by(ports)}
    trees = {each.id: each for key in used for each in ctx.placement.tree(key)}
    account = Account(consumer_id, own, held, trees)
    _check_planned(allocations.check(account), action, plan)
    if action == RELEASE:
        stored = ledger.consumers(ctx.tx, [consumer_id]).get(consumer_id)
        if stored and stored.consumer_type == allocations.MIGRATION:
            raise _outdated()
        release(ctx, account.surplus)
        return
    try:
        exchange(ctx, ports, Counter(), account.missing)
    except Unmet as unmet:
        raise Conflict(str(unmet), "RepairRefused") from None


def _held_ports(ctx: Context, consumer_id: str) -> list[GuaranteedPort]:
    PORTS.lock(ctx.tx, [port.id for port in guaranteed.of_consumers(ctx.tx, [consumer_id])])
    return guaranteed.of_consumers(ctx.tx, [consumer_id])


def _check_planned(findings: Iterable[Finding], action: str, plan: str) -> None:
    if (action, plan) not in [(f.repair.action, f.repair.plan) for f in findings if f.repair]:
        raise _outdated()


def _outdated() -> Conflict:
    return Conflict("Things have changed since the plan was made.", "RepairOutdated")
