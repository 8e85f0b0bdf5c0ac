"""Finds one host with room for some ports, and binds them there. It is for clouds without Nova."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping

from sqlalchemy import func, select

from kaon.errors import Conflict
from kaon.networking.model.agents import AGENTS, Agent
from kaon.networking.model.context import Context
from kaon.networking.model.networks import NETWORKS, Network
from kaon.networking.model.ports import PORTS, Port, PortPatch
from kaon.networking.operations import ports as port_operations
from kaon.networking.subjects.bandwidth import claims, provider_choice
from kaon.networking.subjects.bandwidth.allocations import Unmet
from kaon.networking.subjects.bandwidth.provider_choice import Demand
from kaon.networking.subjects.bandwidth.requests import RequestGroup, in_words, request_groups_of
from kaon.networking.subjects.ports.binding import Binder
from kaon.store.tables import replace

HOSTS_EXPLAINED = 5

_HOST = PORTS.c.binding_host_id
_PORT_COUNTS = select(_HOST, func.count()).where(_HOST > "").group_by(_HOST)


def schedule(ctx: Context, port_ids: list[str]) -> str:
    """Gives the host."""
    ctx.tx.lock_name("scheduler")
    ports = list(PORTS.hold_all(ctx, port_ids).values())
    for port in ports:
        _check_is_free(port)
    networks = NETWORKS.by_id(ctx.tx, (port.network_id for port in ports))
    claims.hold_policies(ctx, ports, networks)
    host = _choose(ctx, ports, networks)
    for port in ports:
        bound = port_operations.update(ctx, port, PortPatch(binding_host_id=host))
        if reason := bound.binding_failure_reason:
            raise Conflict(f"Port {port.id} cannot be bound to {host}. {reason}", "NoValidHost")
    return host


def _check_is_free(port: Port) -> None:
    if port.is_bound:
        message = f"Port {port.id} is bound to {port.binding_host_id}. Unbind it first."
        raise Conflict(message, "PortBound")
    if port.binding_profile.get("allocation"):
        raise Conflict(
            f"Port {port.id} has an allocation, so its host is chosen already. Bind it there, or"
            " free the allocation and remove it from binding:profile.",
            "PortInUse",
        )


def _choose(ctx: Context, ports: list[Port], networks: Mapping[str, Network]) -> str:
    """The host that would have the largest share of its capacity left, then fewest ports."""
    live = sorted({agent.host for agent in AGENTS.find(ctx.tx, alive=True, admin_state_up=True)})
    placed = [replace(port, binding_host_id=name) for name in live for port in ports]
    binder = Binder(ctx, placed)
    trials = [binder.bind(port, port.segment_id) for port in placed]
    groups = request_groups_of(ctx.tx, trials, networks)
    room: dict[str, float] = {}
    lacking, unfit = [], []
    for index, name in enumerate(live):
        own = slice(index * len(ports), (index + 1) * len(ports))
        if obstacle := next(filter(None, (t.binding_failure_reason for t in trials[own])), None):
            unfit.append(f"{name}: {obstacle}")
            continue
        try:
            demand = _demand(ctx, map(binder[name].offering, ports), groups[own])
            room[name] = _share_left(ctx, demand)
        except Unmet as unmet:
            lacking.append(f"{name}: {unmet}")
    if not room:
        raise _no_valid_host(sorted(lacking) + sorted(unfit))  # the near misses first
    counts = dict(ctx.tx.tuples(_PORT_COUNTS))
    return min(room, key=lambda host: (-room[host], counts.get(host, 0), host))


def _no_valid_host(reasons: list[str]) -> Conflict:
    more = [f"And {len(reasons) - HOSTS_EXPLAINED} more."] if len(reasons) > HOSTS_EXPLAINED else []
    causes = " ".join(reasons[:HOSTS_EXPLAINED] + more) or "No host is alive."
    return Conflict(f"No valid host was found. {causes}", "NoValidHost")


def _demand(
    ctx: Context, offering: Iterable[Agent | None], groups_of_ports: list[list[RequestGroup]]
) -> Demand:
    demand: dict[str, list[Counter[str]]] = defaultdict(list)
    by_port = zip(offering, groups_of_ports, strict=True)
    for agent, group in ((agent, group) for agent, groups in by_port for group in groups):
        # A host that would take the port as best effort has not shown that it has room.
        if not (provider_id := agent and provider_choice.roomiest(ctx, agent, group, demand)):
            raise Unmet(f"It offers nothing for {in_words(group.resources)}.")
        demand[provider_id].append(Counter(group.resources))
    return demand


def _share_left(ctx: Context, demand: Demand) -> float:
    shares = [1.0]
    for provider_id, asked in demand.items():
        if (provider := ctx.placement.stock(provider_id)) is None:
            raise Unmet("Its resource providers are not in step: see its agent.")
        amounts = sum(asked, Counter[str]())
        left = {name: provider.free(name) - amount for name, amount in amounts.items()}
        if missing := {name: -amount for name, amount in left.items() if amount < 0}:
            raise Unmet(f"{in_words(missing)} is missing on {provider.name}.")
        for resources in asked:
            if not provider.can_give(resources):
                raise Unmet(f"{in_words(resources)} does not fit the units of {provider.name}.")
        shares += [amount / provider.inventories[name].capacity for name, amount in left.items()]
    return min(shares)
