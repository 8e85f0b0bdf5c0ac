"""Ways out of routers that are down, or that one host's death would end."""

from collections.abc import Callable, Iterator, Mapping
from functools import partial

from sqlalchemy import select

from kaon.doctor import gateway_hosts, host_commands, hosts, zones
from kaon.doctor.findings import ERROR, WARNING, Cure, Finding, Subject, blank, shell
from kaon.networking.model.agents import AGENTS, CHASSIS, CUT_OFF, GATEWAY_AGENT, Agent
from kaon.networking.model.hosts import Host
from kaon.networking.model.ports import ACTIVE
from kaon.networking.model.routers import ROUTER_LINKS, ROUTERS, Router
from kaon.networking.model.topology import Gateway, topologies, usable_hosts
from kaon.networking.subjects.routers import health, scheduling
from kaon.networking.subjects.routers.health import PathHealth
from kaon.networking.subjects.zones import within
from kaon.store.transaction import Transaction

_WITH_GATEWAYS = select(ROUTERS.sql).where(
    ROUTERS.c.admin_state_up,
    ROUTERS.c.id.in_(select(ROUTER_LINKS.c.router_id).where(ROUTER_LINKS.c.is_gateway)),
)


def check(tx: Transaction, known: Mapping[str, Host]) -> Iterator[Finding]:
    yield from map(_cut_off, AGENTS.find(tx, standing=CUT_OFF, alive=True))
    yield from zones.check(tx, known)
    candidates = AGENTS.find(tx, agent_type=GATEWAY_AGENT)
    for topology in topologies(tx, ROUTERS.all(tx, _WITH_GATEWAYS)).values():
        subject, paths = Subject.of("router", topology.router), health.paths(topology)
        for gateway in topology.gateways:
            if gateway.port.admin_state_up:
                own = [path for path in paths if path.gateway is gateway]
                add_host = partial(_add_host, topology.router, gateway, candidates, known)
                yield from _check(subject, gateway, own, add_host)


def _cut_off(agent: Agent) -> Finding:
    return Finding(
        "gateway-host-cut-off",
        ERROR,
        hosts.subject(agent),
        "It answers heartbeats, but its tunnel to another gateway host is down, so its gateways"
        " have moved to other hosts.",
        f"Check both hosts' cables, and the network between them. On {agent.host}, this shows"
        " which tunnel is down.",
        "ovs-appctl bfd/show",
        agent.host,
    )


def _check(
    router: Subject, gateway: Gateway, paths: list[PathHealth], add_host: Callable[[], Cure]
) -> Iterator[Finding]:
    where = f"Its gateway on {Subject.of('network', gateway.network)}"
    down = {path.reason: path for path in paths if path.reason}
    for reason, path in down.items():
        cause = f"{where} is down. {reason}"
        cure = _mend(gateway, path.next_hop) if gateway.has_live_host else add_host()
        yield Finding("gateway-down", ERROR, router, cause, *cure)
    live = [agent.host for agent in gateway.hosts if agent.alive]
    if len(live) == 1 and not gateway.silent_carrier:  # then the live one is its backup
        cause = f"{where} has no backup: only {live[0]} can carry it."
        yield Finding("gateway-without-backup", WARNING, router, cause, *add_host())


def _mend(gateway: Gateway, next_hop: str | None) -> Cure:
    if silent := gateway.silent_carrier:
        return Cure(
            f"Let ovn-controller on {silent.host} reach the southbound database again. Or switch"
            " that host off, and only then hand its gateways over.",
            shell("openstack network agent set --disable --", silent.id),
        )
    if gateway.port.status != ACTIVE:
        host = usable_hosts(gateway.hosts)[0].host
        remedy = f"If this lasts, check the tunnels of {host}, then restart its ovn-controller."
        return Cure(remedy, host_commands.restart(CHASSIS), host)
    if not gateway.addresses:
        return _give_address(gateway)
    if not next_hop:
        command = shell(
            "openstack subnet set --gateway", blank("UPSTREAM_IP"), gateway.subnets[0].id
        )
        return Cure("Name the upstream router.", command)
    own = next(address for address in gateway.addresses if address.subnet.contains(next_hop))
    return Cure(
        f"Check the cable to {next_hop}. If that router runs FRR, add the neighbour there.",
        shell("vtysh -c 'configure terminal' -c bfd -c", f"peer {own.ip_address}"),
    )


def _give_address(gateway: Gateway) -> Cure:
    options = "--no-dhcp", "--network", gateway.network.id, "--subnet-range", blank("NEW_CIDR")
    name = f"{gateway.network.name[:240] or 'external'}-subnet"
    return Cure("Add a subnet.", shell("openstack subnet create", *options, "--", name))


def _add_host(
    router: Router, gateway: Gateway, candidates: list[Agent], known: Mapping[str, Host]
) -> Cure:
    """How the gateway gets one more live host."""
    if dead := [agent for agent in gateway.hosts if not agent.alive]:
        return host_commands.bring_back(dead[0])
    physnet, hints, choice = gateway.physnet, router.availability_zone_hints, router.host_choice
    spare = scheduling.reaching(candidates, {physnet}) - {agent.id for agent in gateway.hosts}
    for agent in sorted(
        (agent for agent in within(hints, candidates) if agent.id in spare),
        key=lambda each: (
            not each.alive,
            each.id not in choice.priorities,
            not each.admin_state_up,
        ),
    ):
        if not agent.admin_state_up:
            return hosts.enable(agent, "" if agent.alive else ", once it is back")
        if choice.is_made and agent.alive:
            command = shell("openstack network agent add router --l3 --", agent.id, router.id)
            return Cure(f"An admin chose this router's hosts. Add {agent.host} to them.", command)
    return gateway_hosts.one_more(known, hints, physnet)
