"""Runs every check. The number of queries does not depend on the size of the cloud."""

from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

from sqlalchemy import select

from kaon.doctor import (
    allocations,
    best_effort,
    bindings,
    floating_ips,
    fullness,
    gateways,
    guaranteed,
    host_options,
    hosts,
    lab_hosts,
    logs,
    metadata,
    notifications,
    offers,
    one_port,
    ovn,
    port_forwardings,
    settings,
    survey,
    unenforced,
)
from kaon.doctor.findings import ERROR, Finding, Subject
from kaon.doctor.guaranteed import GuaranteedPort
from kaon.doctor.survey import Survey
from kaon.errors import ApiError
from kaon.networking.model.agents import AGENTS, METADATA, Agent
from kaon.networking.model.context import Context
from kaon.networking.model.hosts import Host, hosts_named
from kaon.networking.model.ledger import Amounts, amounts_of
from kaon.networking.model.outside_placement import DEBTS
from kaon.networking.model.ports import PORTS
from kaon.networking.subjects.bandwidth.allocations import claimed_by, consumer_of
from kaon.ovn import state
from kaon.wording import counted

if TYPE_CHECKING:
    from kaon.networking.subjects.bandwidth.outside.client import Client

# Of each check.
LISTED = 100

OUTSIDE_NOTE = (
    "Placement is outside Kaon. Seen there: that each host's providers exist, and who holds"
    " bandwidth on them. Not seen: their traits and inventories, and deleted agents' providers."
)

_INDEBTED = select(DEBTS.c.consumer_id)


@dataclass(frozen=True)
class Claims:
    """Kaon's side of the guarantees, at one moment."""

    agents: list[Agent]
    ports: list[GuaranteedPort]
    amounts: Amounts
    # Consumers whose allocation Kaon is changing in an outside Placement.
    busy: set[str]
    # The port that was asked about, and the consumers that it may hold something as.
    port: GuaranteedPort | None
    consumer_ids: set[str] | None

    @classmethod
    def read(cls, ctx: Context, port_id: str | None) -> "Claims":
        port, consumer_ids = None, None
        if port_id is None:
            ports = guaranteed.all_ports(ctx.tx)
        else:
            asked = PORTS.fetch(ctx, port_id)
            consumer_ids = {asked.id, consumer_of(asked)}
            ports = guaranteed.of_consumers(ctx.tx, consumer_ids)
            port = next(each for each in ports if each.id == asked.id)
        amounts, busy = claimed_by(each.port for each in ports), set(ctx.tx.scalars(_INDEBTED))
        return cls(AGENTS.find(ctx.tx), ports, amounts, busy, port, consumer_ids)


@dataclass(frozen=True)
class Outside:
    """What an outside Placement said after `claims` were read, or why it did not."""

    claims: Claims
    answer: Survey | ApiError

    @classmethod
    def ask(cls, client: "Client", claims: Claims) -> "Outside":
        provider_ids = {key for agent in claims.agents for key in agent.providers.all}
        try:
            return cls(
                claims, survey.outside(client, provider_ids, claims.amounts, claims.consumer_ids)
            )
        except ApiError as error:
            return cls(claims, error)


@dataclass
class Report:
    findings: list[Finding] = field(default_factory=list)
    omitted: Counter[str] = field(default_factory=Counter)
    notes: list[str] = field(default_factory=list)

    def add(self, findings: Iterable[Finding]) -> None:
        counts: Counter[str] = Counter()
        for finding in findings:
            counts[finding.check] += 1
            if counts[finding.check] <= LISTED:
                self.findings.append(finding)
            else:
                self.omitted[finding.check] += 1
        self.findings.sort(key=lambda finding: finding.severity != ERROR)


def examine(ctx: Context, port_id: str | None, api_url: str, outside: Outside | None) -> Report:
    claims, report = Claims.read(ctx, port_id), Report()
    known = hosts_named(ctx.tx, {agent.host for agent in claims.agents})
    if outside:
        placement = outside.answer
    else:
        placement = survey.built_in(ctx.tx, claims.amounts, claims.consumer_ids)
    if claims.port:
        providers = placement.providers if isinstance(placement, Survey) else {}
        report.notes += one_port.checklist(ctx.tx, claims.port, providers)
    report.notes += unenforced.notes([claims.port] if claims.port else claims.ports)
    heartbeats = ovn.Heartbeats(ctx, claims.agents)
    found = [
        *_of_ovn(ctx, claims, known, heartbeats, report.notes),
        *unenforced.check_functions(claims.agents, claims.ports, ctx.settings),
        *hosts.check(ctx, [a for a in claims.agents if a.kind is not METADATA], known),
        *metadata.check(ctx, claims.agents, known, heartbeats.could_hear),
        *host_options.check(claims.agents),
        *bindings.check(ctx.tx, known, api_url),
        *offers.check_reports(claims.agents, ctx.settings),
        *best_effort.check(claims.ports, known, ctx.settings),
        *([] if claims.port else fullness.check(ctx.tx)),
        *logs.check(ctx.tx, api_url),
        *port_forwardings.check(ctx.tx),
        *settings.check(ctx.settings),
        *notifications.check(ctx),
    ]
    if heartbeats.excused:
        silent = counted(len(heartbeats.excused), "silent metadata agent")
        report.notes.append(
            f"OVN is or was just out of step, so it is too early to judge {silent}."
        )
    if isinstance(placement, Survey):
        report.notes += [OUTSIDE_NOTE] if outside else []
        before = outside.claims if outside else claims
        steady = [agent for agent in claims.agents if before is claims or agent in before.agents]
        found += offers.check_providers(ctx, steady, placement.providers)
        found += _of_allocations(ctx, before, claims, placement, report.notes)
    else:
        found.append(_unreadable(placement))
    related = claims.port and one_port.related_ids(ctx.tx, claims.port.port)
    shown = (finding for finding in found if not related or finding.object.id in related)
    report.add(lab_hosts.adapted(finding, known, ctx.settings) for finding in shown)
    return report


def _of_ovn(
    ctx: Context,
    claims: Claims,
    known: dict[str, Host],
    heartbeats: ovn.Heartbeats,
    notes: list[str],
) -> Iterator[Finding]:
    status = state.read(ctx.tx)
    if not state.is_in_use(status, ctx.settings):
        notes.append("The server runs without OVN, so no packets flow and gateways go unchecked.")
        return
    yield from ovn.check(ctx, status, heartbeats)
    yield from gateways.check(ctx.tx, known)
    if ctx.settings.distributes_floating_ips:
        yield from floating_ips.check(ctx.tx, known)
    yield from unenforced.check_switches(claims.ports, known, ctx.settings)


def _of_allocations(
    ctx: Context, before: Claims, now: Claims, placement: Survey, notes: list[str]
) -> Iterator[Finding]:
    changed = survey.differing(before.amounts, now.amounts)
    suspects = placement.suspects.keys() - changed - before.busy - now.busy
    ports = guaranteed.by_consumer(now.ports + guaranteed.of_consumers(ctx.tx, suspects))
    moving = 0
    for key in sorted(suspects):
        consumer = placement.suspects[key]
        if consumer and consumer.consumer_type == allocations.MIGRATION:
            continue
        held = amounts_of([consumer] if consumer else [])
        account = allocations.Account(key, ports[key], held, placement.providers)
        moving += account.is_moving
        yield from allocations.check(account)
    if moving:
        notes.append(f"The allocation of {counted(moving, 'migrating server')} is not judged.")
    if now.busy:
        notes.append(f"Kaon is still settling {counted(len(now.busy), 'allocation')} by itself.")


def _unreadable(error: ApiError) -> Finding:
    return Finding(
        "placement-unreachable",
        ERROR,
        Subject("placement", ""),
        f"{error} {error.__cause__ or ''}".strip(),
        "No provider or allocation was checked. See to Placement, and to Kaon's [placement].",
        "openstack resource provider list",
    )
