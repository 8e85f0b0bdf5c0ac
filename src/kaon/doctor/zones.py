"""Routers and networks whose availability zones have no host for them."""

from collections.abc import Iterator, Mapping, Sequence

from sqlalchemy import Text, cast, select

from kaon.doctor import gateway_hosts, host_commands
from kaon.doctor.findings import ERROR, WARNING, Cure, Finding, Subject
from kaon.doctor.hosts import enable
from kaon.networking.model.agents import AGENTS, CHASSIS, GATEWAY_AGENT, Agent
from kaon.networking.model.hosts import Host
from kaon.networking.model.networks import NETWORKS
from kaon.networking.model.port_addresses import locate
from kaon.networking.model.ports import PORTS
from kaon.networking.model.routers import ROUTERS
from kaon.networking.model.topology import outsides
from kaon.networking.subjects import zones
from kaon.networking.subjects.routers import external_ports, scheduling
from kaon.store.transaction import Transaction

_HINTED_ROUTERS = select(ROUTERS.sql).where(
    ROUTERS.c.admin_state_up, cast(ROUTERS.c.availability_zone_hints, Text) != "[]"
)
_HINTED_PORTS = (
    select(PORTS.sql)
    .join(NETWORKS.sql, NETWORKS.c.id == PORTS.c.network_id)
    .where(cast(NETWORKS.c.availability_zone_hints, Text) != "[]", external_ports.IS_EXTERNAL)
)


def check(tx: Transaction, known: Mapping[str, Host]) -> Iterator[Finding]:
    hosts = AGENTS.find(tx, agent_type=GATEWAY_AGENT)
    for topology in outsides(tx, ROUTERS.all(tx, _HINTED_ROUTERS)).values():
        subject, hints = (
            Subject.of("router", topology.router),
            topology.router.availability_zone_hints,
        )
        for physnet in dict.fromkeys([gateway.physnet for gateway in topology.gateways] or [None]):
            able = _able(hints, physnet, hosts)
            if not any(host.alive and host.admin_state_up for host in able):
                severity = ERROR if topology.gateways else WARNING
                cure = _cure(known, hints, physnet, able)
                yield _finding(subject, severity, hints, "carry its gateway", cure)
    ports = locate(tx, PORTS.all(tx, _HINTED_PORTS))
    serving = external_ports.serving_hosts(tx, ports)
    alive = {host.id for host in AGENTS.find(tx, binary=CHASSIS.binary, alive=True)}
    unserved = {(p.network.id, p.physnet): p for p in ports if alive.isdisjoint(serving[p.id])}
    for port in unserved.values():
        subject, hints = Subject.of("network", port.network), port.network.availability_zone_hints
        cure = _cure(known, hints, port.physnet, _able(hints, port.physnet, hosts))
        job = "answer its bare-metal and SR-IOV ports"
        yield _finding(subject, ERROR, hints, job, cure)


def _able(hints: Sequence[str], physnet: str | None, hosts: list[Agent]) -> list[Agent]:
    return [host for host in zones.within(hints, hosts) if scheduling.reaching([host], {physnet})]


def _cure(
    known: Mapping[str, Host], hints: Sequence[str], physnet: str | None, able: list[Agent]
) -> Cure:
    if (host := max(able, key=lambda each: each.alive, default=None)) is None:
        return gateway_hosts.one_more(known, hints, physnet)
    return enable(host) if host.alive else host_commands.bring_back(host)


def _finding(
    subject: Subject, severity: str, hints: Sequence[str], job: str, cure: Cure
) -> Finding:
    cause = f"It keeps to availability zone {' or '.join(hints)}, where no host can {job}."
    return Finding("zone-without-host", severity, subject, cause, *cure)
