"""Finds one host with room for some ports, and binds them there. It is for clouds without Nova."""

from collections import Counter, defaultdict
from collections.abc import Iterable

from sqlalchemy import func, select

from kaon.errors import BadRequest, Conflict
from kaon.networking.agents.tables import agents
from kaon.networking.bandwidth import capacity, claims, ledgers, requests
from kaon.networking.bandwidth.accounts import Unmet, in_words
from kaon.networking.ports import binding
from kaon.networking.ports.resource import PORTS
from kaon.networking.ports.tables import ports as port_table
from kaon.rest import inputs, reading, values, views, writing
from kaon.rest.context import Context, Service
from kaon.rest.http import Reply, Request, Route
from kaon.rest.policy import ADMIN, SERVICE
from kaon.store.transaction import Row

MAX_PORTS = 64
HOSTS_EXPLAINED = 5

# What each port would take, by provider.
Demand = dict[str, list[Counter[str]]]

_HOST = port_table.c["binding:host_id"]
_PORT_COUNTS = select(_HOST, func.count()).where(_HOST > "").group_by(_HOST)


def routes(service: Service) -> list[Route]:
    def schedule(request: Request) -> Reply:
        listed = inputs.unwrap(request.body, "ports", list)
        if not (
            port_ids := inputs.parse_value("ports", values.list_of(values.uuid, MAX_PORTS), listed)
        ):
            raise BadRequest("Name at least one port.")
        return Reply(service.write(request, lambda ctx: _schedule(ctx, port_ids)))

    return [Route("POST", "/kaon/schedule", schedule, ADMIN | SERVICE)]


def _schedule(ctx: Context, port_ids: list[str]) -> Row:
    ctx.tx.lock_name("scheduler")
    ports = [reading.hold(ctx, PORTS, port_id) for port_id in port_ids]
    for port in ports:
        _check_is_free(port)
    claims.hold_policies(ctx, ports)
    host = _choose(ctx, ports)
    for port in ports:
        writing.change(ctx, PORTS, port, {"binding:host_id": host})
        if reason := port["binding:failure_reason"]:
            raise Conflict(f"Port {port['id']} cannot be bound to {host}. {reason}", "NoValidHost")
    return {"host": host, "ports": [views.wrapped(ctx, PORTS, key)["port"] for key in port_ids]}


def _check_is_free(port: Row) -> None:
    if binding.is_bound(port):
        message = f"Port {port['id']} is bound to {port['binding:host_id']}. Unbind it first."
        raise Conflict(message, "PortBound")
    if port["binding:profile"].get("allocation"):
        raise Conflict(
            f"Port {port['id']} has an allocation, so its host is chosen already. Bind it there, or"
            " free the allocation and remove it from binding:profile.",
            "PortInUse",
        )


def _choose(ctx: Context, ports: list[Row]) -> str:
    """The host that would have the largest share of its capacity left, then fewest ports."""
    live = sorted({agent["host"] for agent in ctx.tx.find(agents, alive=True, admin_state_up=True)})
    trials = [port | {"binding:host_id": name} for name in live for port in ports]
    hosts = binding.Hosts(ctx, trials)
    for trial in trials:
        trial.update(hosts.bind(trial, trial["segment_id"]))
    groups = requests.of_ports(ctx.tx, trials)
    room: dict[str, float] = {}
    lacking, unfit = [], []
    for index, name in enumerate(live):
        own = slice(index * len(ports), (index + 1) * len(ports))
        if obstacle := next(filter(None, (t["binding:failure_reason"] for t in trials[own])), None):
            unfit.append(f"{name}: {obstacle}")
            continue
        try:
            demand = _demand(ctx, map(hosts[name].offering, ports), groups[own])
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
    ctx: Context, offering: Iterable[Row | None], groups_of_ports: list[list[requests.Group]]
) -> Demand:
    demand: Demand = defaultdict(list)
    by_port = zip(offering, groups_of_ports, strict=True)
    for agent, group in ((agent, group) for agent, groups in by_port for group in groups):
        # A host that would take the port as best effort has not shown that it has room.
        if not (provider_id := agent and capacity.provider_for(ctx, agent, group, demand)):
            raise Unmet(f"It offers nothing for {in_words(group.resources)}.")
        demand[provider_id].append(Counter(group.resources))
    return demand


def _share_left(ctx: Context, demand: Demand) -> float:
    shares = [1.0]
    for provider_id, asked in demand.items():
        if (provider := ledgers.of(ctx).stock(provider_id)) is None:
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
