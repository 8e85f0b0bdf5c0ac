"""When an agent's resource providers are made to match its offer."""

import time
from collections.abc import Mapping
from functools import partial

from sqlalchemy import select

from kaon.networking.model.agents import AGENTS, CHASSIS, OVS, Agent
from kaon.networking.model.hosts import hosts_named
from kaon.networking.model.ledger import BuiltIn
from kaon.networking.model.outside_placement import WITHDRAWN_AGENTS, WithdrawnAgent
from kaon.networking.subjects.bandwidth import providers
from kaon.settings import Settings
from kaon.store import facts
from kaon.store.database import Database
from kaon.store.tables import replace
from kaon.store.transaction import Transaction

# Agents in one transaction. It bounds how long a request may wait behind it.
BATCH = 2
# Agents for one look at every host's physnets.
ROUND = 200
# Between transactions, so that a request that waits gets SQLite's one writer's place.
BREATH_SECONDS = 0.002

_DUE = select(AGENTS.c.id).where(AGENTS.c.sync_due).limit(ROUND)
_LEDGER_FACT = "bandwidth.ledger"


def is_same_offer(before: Agent, after: Agent) -> bool:
    """A restart counts as a new one, so that restarting an agent forces a sync."""
    return (
        before.host == after.host
        and before.bridges == after.bridges
        and before.resource_options == after.resource_options
        and before.started_at == after.started_at
    )


def is_due(before: Agent | None, after: Agent) -> bool:
    """Whether a report calls for `sync`. A plain heartbeat does only while something is wrong."""
    is_same = before is not None and is_same_offer(before, after)
    return bool(after.resources_problems) or (_has_offer(after) and not is_same)


def _has_offer(agent: Agent) -> bool:
    return bool(agent.resource_options or agent.providers.all)


def follow_settings(tx: Transaction, settings: Settings) -> None:
    """A restart syncs nothing, unless it changes over to the other Placement."""
    chosen = "outside" if settings.placement else "built-in"
    if chosen != (facts.read(tx, _LEDGER_FACT) or "built-in"):
        facts.write(tx, _LEDGER_FACT, chosen)
        make_due(tx, AGENTS.find(tx))


def make_due(tx: Transaction, agents: list[Agent]) -> None:
    for agent in filter(_has_offer, agents):
        AGENTS.set_fields(tx, agent.id, sync_due=True)


def sync_some(database: Database, settings: Settings) -> bool:
    """Some of the agents that are due. Says whether there were any."""

    def work(tx: Transaction, ids: list[str]) -> None:
        AGENTS.lock(tx, ids)
        still_due = [agent for agent in AGENTS.find_among(tx, "id", ids) if agent.sync_due]
        _match(tx, still_due, physnets, settings)

    if not (due := database.read(lambda tx: tx.scalars(_DUE))):
        return False
    physnets = database.read(providers.physnets_by_trait)
    for first in range(0, len(due), BATCH):
        # If it is lost, they are due still.
        database.write(partial(work, ids=due[first : first + BATCH]), durable=False)
        time.sleep(BREATH_SECONDS)
    return True


def sync(tx: Transaction, agents: list[Agent], settings: Settings) -> None:
    """Make each agent's providers match its offer. An outside Placement's follow in a chore."""
    if settings.placement:
        for agent in agents:
            AGENTS.set_fields(tx, agent.id, sync_due=True)
    elif agents:
        _match(tx, agents, providers.physnets_by_trait(tx), settings)


def _match(
    tx: Transaction, agents: list[Agent], physnets: Mapping[str, set[str]], settings: Settings
) -> None:
    for agent in as_counted(tx, agents):
        record(tx, providers.match(BuiltIn(tx), agent, physnets, settings))


def record(tx: Transaction, matched: Agent) -> None:
    AGENTS.set_fields(
        tx,
        matched.id,
        providers=matched.providers,
        resources_synced=matched.resources_synced,
        resources_problems=matched.resources_problems,
        sync_due=False,
    )


def as_counted(tx: Transaction, agents: list[Agent]) -> list[Agent]:
    """An Open vSwitch agent brings its host's chassis along, whose offer yields to the agent's."""
    hosts, counted = hosts_named(tx, {agent.host for agent in agents}), {}
    for agent in agents:
        host = hosts[agent.host]
        beside = host.agents.get(CHASSIS) if agent.kind is OVS else None
        for each in filter(None, (beside, agent)):
            yields = each.kind is CHASSIS and host.offers_by_agent
            counted[each.id] = replace(each, resource_options={}) if yields else each
    return list(counted.values())


def withdraw(tx: Transaction, agent: Agent, settings: Settings) -> None:
    """For an agent that is being deleted. A reinstalled host's new agent has the same providers."""
    make_due(tx, AGENTS.find(tx, host=agent.host))  # a chassis's offer may count again
    made = agent.providers.all
    if not settings.placement:
        kept = providers.made_on(tx, agent.host, except_by=agent.id)
        providers.retire(BuiltIn(tx), [key for key in made if key not in kept])
    elif made:
        WITHDRAWN_AGENTS.insert(tx, [WithdrawnAgent(host=agent.host, provider_ids=made)])
