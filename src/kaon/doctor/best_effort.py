"""Guarantees of bound ports that nothing counts, so that their host may be oversold."""

from collections.abc import Iterator

from kaon.doctor import guaranteed, host_commands
from kaon.doctor.findings import WARNING, Finding, Repair, Subject, shell
from kaon.networking.agents.hosts import Host
from kaon.networking.bandwidth import capacity, offers
from kaon.networking.bandwidth.accounts import in_words
from kaon.networking.bandwidth.providers import devices_on
from kaon.networking.bandwidth.requests import BANDWIDTH, CLASSES, PACKET_RATE, Group
from kaon.networking.ports.binding import HOST, is_bound
from kaon.store.transaction import Row

CLAIM = "claim"


def check(ports: list[Row], hosts: dict[str, Host]) -> Iterator[Finding]:
    for port in ports:
        if is_bound(port) and (groups := guaranteed.unclaimed(port)):
            yield _finding(port, groups, hosts[port[HOST]].offering(port))


def _finding(port: Row, groups: list[Group], agent: Row | None) -> Finding:
    subject, host, repair = Subject.of("port", port), port[HOST], None
    if offered := [group for group in groups if agent and capacity.accounts_for(agent, group)]:
        groups, why = offered, f"it was bound before {host} made its offer"
        remedy, command = "Claim it.", shell("kaon doctor --fix", port["id"])
        if guaranteed.is_moving(port):
            remedy = "Claim it once its migration has ended."
        else:
            repair = Repair(CLAIM, port["id"], f"Claim {_amounts(groups)} on {host} for {subject}.")
    elif agent:
        why = f"{host} offers none"
        remedy, command = host_commands.configure(agent, *_offer(agent, groups[0]))
    else:
        why = f"no agent on {host} accounts for such a port"
        remedy = "Give it a policy without a minimum."
        command = shell("openstack port set --qos-policy POLICY", port["id"])
    cause = f"Its guarantee of {_amounts(groups)} is best effort: {why}."
    return Finding("guarantee-best-effort", WARNING, subject, cause, remedy, command, repair)


def _amounts(groups: list[Group]) -> str:
    return in_words({name: n for group in groups for name, n in group.resources.items()})


def _offer(agent: Row, group: Group) -> tuple[str, str]:
    """The option that would serve the group, and the form of its entry."""
    if group.kind == BANDWIDTH:
        device = devices_on(agent, group.physnet)[0] if group.physnet else offers.TUNNELS_DEVICE
        return offers.BANDWIDTHS, f"{device or 'BRIDGE'}:EGRESS:INGRESS"
    if CLASSES[PACKET_RATE]["any"] in group.resources:
        return offers.PACKETS_IN_ALL, ":RATE"
    return offers.PACKETS_BY_DIRECTION, ":EGRESS:INGRESS"
