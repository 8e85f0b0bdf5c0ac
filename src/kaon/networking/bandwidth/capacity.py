"""Which of a host's providers serves a port, and when they are synced with the host's offer."""

import time
import uuid
from collections import Counter
from collections.abc import Mapping, Sequence
from functools import partial

from sqlalchemy import select

from kaon.networking.agents import hosts, kinds
from kaon.networking.agents.tables import agents
from kaon.networking.bandwidth import ledgers, offers, providers
from kaon.networking.bandwidth.providers import devices_on, made_by
from kaon.networking.bandwidth.requests import BANDWIDTH, PACKET_RATE, Group
from kaon.networking.bandwidth.tables import withdrawn_agents
from kaon.placement import ledger
from kaon.rest.context import Context
from kaon.settings import Settings
from kaon.store import facts
from kaon.store.database import Database
from kaon.store.transaction import Row, Transaction

# Agents in one transaction. It bounds how long a request may wait behind it.
BATCH = 2
# Agents for one look at every host's physnets.
ROUND = 200
# Between transactions, so that a request that waits gets SQLite's one writer's place.
BREATH_SECONDS = 0.002

# A restart is among these, so that restarting an agent forces a sync.
OFFER = ("host", "bridges", "resource_options", "started_at")
_OPTIONS = {
    BANDWIDTH: {offers.BANDWIDTHS},
    PACKET_RATE: {offers.PACKETS_IN_ALL, offers.PACKETS_BY_DIRECTION},
}
_DUE = select(agents.c.id).where(agents.c.sync_due).limit(ROUND)
_LEDGER_FACT = "bandwidth.ledger"


def accounts_for(agent: Row, group: Group) -> bool:
    """Also before its first sync, or what was bound meanwhile would go uncounted."""
    is_coming = agent["sync_due"] and agent["resource_options"].keys() & _OPTIONS[group.kind]
    return bool(agent["providers"].get(group.kind) or is_coming)


def _providers_for(agent: Row, group: Group) -> list[str]:
    """Several only where several NICs serve the physnet, and the port's is not known."""
    by_physnet: dict[str, str] = agent["providers"].get(group.kind, {})
    if group.kind != BANDWIDTH:
        return list(by_physnet.values())[:1]
    if kinds.of(agent) is not kinds.SRIOV:
        return [by_physnet[group.physnet]] if group.physnet in by_physnet else []
    by_device, own = agent["providers"].get("devices", {}), agent["slots"].get(group.slot)
    fitting = (name for name in devices_on(agent, group.physnet) if own in (None, name))
    return [by_device[name] for name in fitting if name in by_device]


def provider_for(
    ctx: Context,
    agent: Row,
    group: Group,
    planned: Mapping[str, Sequence[Counter[str]]] | None = None,
) -> str | None:
    """Of several, the one with most room. `planned` is what other ports will take of each."""

    def room(provider_id: str) -> float:
        if (provider := ledgers.of(ctx).stock(provider_id)) is None:
            return float("-inf")
        asked = sum((planned or {}).get(provider_id, ()), Counter(group.resources))
        return min(provider.free(name) - asked[name] for name in group.resources)

    fitting = _providers_for(agent, group)
    return max(fitting, key=room) if len(fitting) > 1 else next(iter(fitting), None)


def belongs_to(ctx: Context, provider: ledger.Provider, host: str, agent: Row | None) -> bool:
    """Whether a port that `agent` accounts for may draw on it. Another agent's NIC will not do."""
    if agent and provider.id in made_by(agent):
        return True
    if provider.id in made_on(ctx.tx, host):
        return False
    root = ledgers.of(ctx).provider(provider.root_id)
    return root is not None and root.name == host


def made_on(tx: Transaction, host: str, except_by: str | None = None) -> set[str]:
    others = (agent for agent in tx.find(agents, host=host) if agent["id"] != except_by)
    return {provider_id for agent in others for provider_id in made_by(agent)}


def is_due(before: Row | None, agent: Row) -> bool:
    """Whether a report calls for `sync`. A plain heartbeat does only while something is wrong."""
    is_same = before is not None and all(before[key] == agent[key] for key in OFFER)
    has_offer = agent["resource_options"] or agent["providers"]
    return bool(agent["resources_problems"] or (has_offer and not is_same))


def follow_settings(tx: Transaction, settings: Settings) -> None:
    """A restart syncs nothing, unless it changes over to the other Placement."""
    chosen = "outside" if settings.placement else "built-in"
    if chosen != (facts.read(tx, _LEDGER_FACT) or "built-in"):
        facts.write(tx, _LEDGER_FACT, chosen)
        make_due(tx, tx.find(agents))


def make_due(tx: Transaction, some_agents: list[Row]) -> None:
    for agent in some_agents:
        if agent["resource_options"] or agent["providers"]:
            tx.update(agents, {"sync_due": True}, id=agent["id"])


def sync_some(database: Database, settings: Settings) -> bool:
    """Some of the agents that are due. Says whether there were any."""

    def work(tx: Transaction, ids: list[str]) -> None:
        tx.lock_rows(agents, ids)
        still_due = [agent for agent in tx.find_among(agents, "id", ids) if agent["sync_due"]]
        _match(tx, still_due, physnets, settings)

    if not (due := database.read(lambda tx: tx.scalars(_DUE))):
        return False
    physnets = database.read(providers.physnets_by_trait)
    for first in range(0, len(due), BATCH):
        # If it is lost, they are due still.
        database.write(partial(work, ids=due[first : first + BATCH]), durable=False)
        time.sleep(BREATH_SECONDS)
    return True


def sync(tx: Transaction, reported: list[Row], settings: Settings) -> None:
    """Make each agent's providers match its offer. An outside Placement's follow in a chore."""
    if settings.placement:
        for agent in reported:
            tx.update(agents, {"sync_due": True}, id=agent["id"])
    elif reported:
        _match(tx, reported, providers.physnets_by_trait(tx), settings)


def _match(
    tx: Transaction, reported: list[Row], physnets: Mapping[str, set[str]], settings: Settings
) -> None:
    for agent in as_counted(tx, reported):
        outcome = providers.match(ledgers.BuiltIn(tx), agent, physnets, settings)
        tx.update(agents, outcome | {"sync_due": False}, id=agent["id"])


def as_counted(tx: Transaction, reported: list[Row]) -> list[Row]:
    """An Open vSwitch agent brings its host's chassis along, whose offer yields to the agent's."""
    known, counted = hosts.named(tx, {agent["host"] for agent in reported}), {}
    for agent in reported:
        host = known[agent["host"]]
        beside = host.agents.get(kinds.CHASSIS) if kinds.of(agent) is kinds.OVS else None
        for each in filter(None, (beside, agent)):
            yields = kinds.of(each) is kinds.CHASSIS and host.offers_by_agent
            counted[each["id"]] = each | {"resource_options": {}} if yields else each
    return list(counted.values())


def withdraw(tx: Transaction, agent: Row, settings: Settings) -> None:
    """For an agent that is being deleted. A reinstalled host's new agent has the same providers."""
    make_due(tx, tx.find(agents, host=agent["host"]))  # a chassis's offer may count again
    if not settings.placement:
        kept = made_on(tx, agent["host"], except_by=agent["id"])
        providers.retire(ledgers.BuiltIn(tx), [key for key in made_by(agent) if key not in kept])
    elif made_by(agent):
        withdrawal = {"host": agent["host"], "provider_ids": made_by(agent), "due_at": 0}
        tx.insert(withdrawn_agents, [{"id": str(uuid.uuid4()), **withdrawal}])
