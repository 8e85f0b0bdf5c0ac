"""An admin adds, orders and removes the hosts of a router.

The first change takes the scheduler's list as it stands, and from then on the list is the admin's.
`subjects.routers.scheduling` gives each gateway those of its hosts that can carry it.
"""

from itertools import zip_longest

from kaon.errors import BadRequest, Conflict, NotFound
from kaon.networking.model.agents import AGENTS, GATEWAY_AGENT, Agent
from kaon.networking.model.context import Context
from kaon.networking.model.routers import ROUTERS, HostChoice, Router
from kaon.networking.model.topology import Topology, outside_of
from kaon.networking.subjects import zones
from kaon.networking.subjects.routers import scheduling
from kaon.store.tables import replace
from kaon.store.transaction import Transaction

# OVN's range, and so Neutron's.
PRIORITIES = range(32768)
# Neutron's for a first host, so that operators' numbers mean the same.
_FIRST_PRIORITY = 5
MAX_HOSTS = 64


def listed(tx: Transaction, topology: Topology) -> dict[str, int | None]:
    """The priority of each host, best first. One that stands in for the admin's has none."""
    if not topology.gateways:
        return {}
    choice = _current(tx, topology)
    return {host: choice.priorities.get(host) for host in choice.best_first + _scheduled(topology)}


def add(ctx: Context, router: Router, agent_id: str, priority: int | None) -> None:
    """With no priority, the host comes last."""
    agent, topology = _agent(ctx, agent_id), _held(ctx, router)
    if not topology.gateways:
        message = f"Router {router.id} has no gateway, so there is nothing for a host to carry."
        raise Conflict(message, "RouterDoesntSupportScheduling")
    choice = _current(ctx.tx, topology)
    if agent.id in choice.priorities:
        raise Conflict(f"Router {router.id} is on {agent.host} already.", "RouterHostedByL3Agent")
    if objection := _objection(agent, topology):
        message = f"{agent.host} cannot carry router {router.id}: {objection}."
        raise NotFound(message, "InvalidL3Agent")
    last = min(choice.priorities.values(), default=_FIRST_PRIORITY + 1) - 1
    choice = replace(choice, is_ordered=choice.is_ordered or priority is not None)
    _save(ctx, router, _placed(choice, agent, last if priority is None else priority))


def reorder(ctx: Context, router: Router, agent_id: str, priority: int | None) -> None:
    if priority is not None:
        agent = _agent(ctx, agent_id)
        choice = replace(_with_host(ctx, router, agent), is_ordered=True)
        _save(ctx, router, _placed(choice, agent, priority))


def remove(ctx: Context, router: Router, agent_id: str) -> None:
    agent = _agent(ctx, agent_id)
    choice = _with_host(ctx, router, agent)
    staying = {host: number for host, number in choice.priorities.items() if host != agent.id}
    _save(ctx, router, replace(choice, priorities=staying, removed=(*choice.removed, agent.id)))


def hand_back(ctx: Context, router: Router) -> None:
    """To the scheduler, which keeps the hosts that it finds."""
    _save(ctx, router, HostChoice())


def _agent(ctx: Context, agent_id: str) -> Agent:
    if agent := AGENTS.get(ctx.tx, id=agent_id):
        return agent
    raise NotFound(f"Agent {agent_id[:255]} could not be found.", "InvalidL3Agent")


def _held(ctx: Context, router: Router) -> Topology:
    scheduling.lock(ctx.tx)
    return outside_of(ctx.tx, router)


def _scheduled(topology: Topology) -> list[str]:
    """Each gateway's first host, then each one's second, and so on."""
    by_rank = zip_longest(*(gateway.hosts for gateway in topology.gateways))
    return list(dict.fromkeys(host.id for hosts in by_rank for host in hosts if host))


def _current(tx: Transaction, topology: Topology) -> HostChoice:
    """Without the agents that were deleted. If that leaves none, with the scheduler's hosts."""
    choice = topology.router.host_choice
    known = AGENTS.by_id(tx, [*choice.priorities, *choice.removed])
    hosts = _scheduled(topology)
    first = max(_FIRST_PRIORITY, len(hosts))
    return replace(
        choice,
        priorities={host: number for host, number in choice.priorities.items() if host in known}
        or {host: first - rank for rank, host in enumerate(hosts)},
        removed=tuple(host for host in choice.removed if host in known),
    )


def _with_host(ctx: Context, router: Router, agent: Agent) -> HostChoice:
    topology = _held(ctx, router)
    if agent.id not in listed(ctx.tx, topology):
        raise Conflict(f"Router {router.id} is not on {agent.host}.", "RouterNotHostedByL3Agent")
    return _current(ctx.tx, topology)


def _objection(agent: Agent, topology: Topology) -> str | None:
    if agent.agent_type != GATEWAY_AGENT:
        return "this agent is no chassis with enable-chassis-as-gw"
    if not agent.admin_state_up:
        return "it is disabled"
    if not zones.within(topology.router.availability_zone_hints, [agent]):
        return "it is in none of the router's availability zones"
    if not any(scheduling.reaching([agent], {gateway.physnet}) for gateway in topology.gateways):
        return "it maps the physnet of none of the router's gateways"
    return None


def _placed(choice: HostChoice, agent: Agent, priority: int) -> HostChoice:
    if priority not in PRIORITIES:
        raise BadRequest(
            f"{agent.host} would have ha_chassis_priority {priority}. Give it one from"
            f" {PRIORITIES[0]} to {PRIORITIES[-1]}.",
            "InvalidHAChassisPriority",
        )
    for host, taken in choice.priorities.items():
        if taken == priority and host != agent.id:
            message = f"Agent {host} has ha_chassis_priority {priority} already."
            raise Conflict(message, "HAChassisPriorityAlreadyAssigned")
    if len({*choice.priorities, agent.id}) > MAX_HOSTS:
        raise BadRequest(f"A router has at most {MAX_HOSTS} hosts.")
    return replace(
        choice,
        priorities={**choice.priorities, agent.id: priority},
        removed=tuple(host for host in choice.removed if host != agent.id),
    )


def _save(ctx: Context, router: Router, choice: HostChoice) -> None:
    ROUTERS.save(ctx.tx, router, replace(router, host_choice=choice))
    scheduling.schedule(ctx.tx, ctx.settings, [router.id])
