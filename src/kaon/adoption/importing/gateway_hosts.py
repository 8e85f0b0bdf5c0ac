"""The hosts of gateways, in OVN's order. The first has the state of NAT, and must stay first."""

from collections import defaultdict

from kaon.adoption import kinds
from kaon.adoption.importing.intake import Intake
from kaon.networking.model.routers import (
    GATEWAY_HOSTS,
    ROUTERS,
    GatewayHost,
    HostChoice,
    RouterLink,
)
from kaon.networking.subjects.routers import scheduling
from kaon.store.transaction import Transaction


def add(intake: Intake, gateways: list[RouterLink]) -> None:
    known, findings = intake.hosts.chassis, intake.findings
    ranked = {
        link.port_id: [n for n in intake.hosts.router_ports.get(link.port_id, ()) if n in known]
        for link in gateways
    }
    intake.add(
        GATEWAY_HOSTS,
        (
            GatewayHost(port_id=port_id, rank=rank, agent_id=name)
            for port_id, names in ranked.items()
            for rank, name in enumerate(names)
        ),
    )
    by_router = defaultdict(list)
    for link in gateways:
        by_router[link.router_id].append(ranked[link.port_id])
    # Kaon would spread a router's gateways over hosts, unless an admin has chosen for it.
    for router_id in sorted({link.router_id for link in _moving(intake, gateways)}):
        first, *others = by_router[router_id]
        if others and all(hosts[:1] == first[:1] for hosts in others):
            priorities = {name: len(first) - rank for rank, name in enumerate(first)}
            choice = HostChoice(priorities=priorities, is_ordered=True)
            ROUTERS.set_fields(intake.tx, router_id, host_choice=choice)
            findings.note(
                kinds.ROUTER.words,
                router_id,
                "Its gateways share one host, and are held there so that no connection ends.",
                "DELETE /v2.0/routers/ID/l3-agents lets Kaon spread them.",
            )
    for link in _moving(intake, gateways):
        findings.loss(
            "gateway",
            f"{link.port_id} of router {link.router_id}, on {known[ranked[link.port_id][0]].host}",
            "Kaon would take it off its host, which ends the connections through its NAT.",
            "Give that host enable-chassis-as-gw, the gateway's physnet and the router's zone.",
        )


def _moving(intake: Intake, gateways: list[RouterLink]) -> list[RouterLink]:
    """Those that the scheduler would give another first host."""

    def carriers(tx: Transaction) -> dict[str, str]:
        return {host.port_id: host.agent_id for host in GATEWAY_HOSTS.find(tx, rank=0)}

    def trial(tx: Transaction) -> dict[str, str]:
        scheduling.schedule(tx, intake.settings)
        tx.discard()
        return carriers(tx)

    before, after = carriers(intake.tx), intake.tx.all_or_nothing(trial)
    moved = {port_id for port_id, name in before.items() if after.get(port_id) != name}
    return [link for link in gateways if link.port_id in moved]
