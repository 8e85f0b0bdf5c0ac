"""Carries out one repair, after a second look with the locks held."""

from collections import Counter
from collections.abc import Iterable

from kaon.doctor import allocations, best_effort, guaranteed, offers
from kaon.doctor.allocations import RELEASE, RESTORE, Account
from kaon.doctor.findings import Finding
from kaon.errors import Conflict
from kaon.networking.agents import hosts
from kaon.networking.agents.tables import agents
from kaon.networking.bandwidth import accounts, capacity, claims, ledgers
from kaon.networking.ports.binding import HOST
from kaon.networking.ports.tables import ports
from kaon.placement import ledger
from kaon.rest.context import Context
from kaon.store.transaction import Row

ACTIONS = (offers.SYNC, RELEASE, RESTORE, best_effort.CLAIM)


def carry_out(ctx: Context, action: str, object_id: str, plan: str) -> None:
    if action == offers.SYNC:
        _sync(ctx, object_id, plan)
    elif action == best_effort.CLAIM:
        _claim(ctx, object_id, plan)
    else:
        _reallocate(ctx, action, object_id, plan)


def _sync(ctx: Context, agent_id: str, plan: str) -> None:
    ctx.tx.lock_rows(agents, [agent_id])
    if not (agent := ctx.tx.get(agents, id=agent_id)) or offers.sync_repair(agent).plan != plan:
        raise _outdated()
    capacity.sync(ctx.tx, [agent], ctx.settings)


def _claim(ctx: Context, port_id: str, plan: str) -> None:
    found = [port for port in _held_ports(ctx, port_id) if port["id"] == port_id]
    known = hosts.named(ctx.tx, {port[HOST] for port in found})
    _check_planned(best_effort.check(found, known), best_effort.CLAIM, plan)
    claims.follow_offer(ctx, found[0])


def _reallocate(ctx: Context, action: str, consumer_id: str, plan: str) -> None:
    _held_ports(ctx, consumer_id)
    held = accounts.held_by(ctx, [consumer_id])
    # Read again: a port that was binding to this consumer has finished by now.
    own = guaranteed.by_consumer(guaranteed.of_consumers(ctx.tx, [consumer_id]))[consumer_id]
    used = {key for _, key, _ in held + accounts.total(*(port["claims"] for port in own))}
    trees = {each.id: each for key in used for each in ledgers.of(ctx).tree(key)}
    account = Account(consumer_id, own, held, trees)
    _check_planned(allocations.check(account), action, plan)
    if action == RELEASE:
        stored = ledger.consumers(ctx.tx, [consumer_id]).get(consumer_id)
        if stored and stored.consumer_type == allocations.MIGRATION:
            raise _outdated()
        accounts.release(ctx, account.surplus)
        return
    try:
        accounts.exchange(ctx, own, Counter(), account.missing)
    except accounts.Unmet as unmet:
        raise Conflict(str(unmet), "RepairRefused") from None


def _held_ports(ctx: Context, consumer_id: str) -> list[Row]:
    ctx.tx.lock_rows(ports, [port["id"] for port in guaranteed.of_consumers(ctx.tx, [consumer_id])])
    return guaranteed.of_consumers(ctx.tx, [consumer_id])


def _check_planned(findings: Iterable[Finding], action: str, plan: str) -> None:
    if (action, plan) not in [(f.repair.action, f.repair.plan) for f in findings if f.repair]:
        raise _outdated()


def _outdated() -> Conflict:
    return Conflict("Things have changed since the plan was made.", "RepairOutdated")
