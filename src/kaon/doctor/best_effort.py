"""Guarantees of bound ports that nothing counts, so that their host may be oversold."""

from collections.abc import Iterator

from kaon.doctor.findings import WARNING, Cure, Finding, Repair, Subject, blank, shell
from kaon.doctor.guaranteed import GuaranteedPort
from kaon.doctor.offers import offer_more
from kaon.networking.model.agents import Agent
from kaon.networking.model.hosts import Host
from kaon.networking.subjects.bandwidth import offers
from kaon.networking.subjects.bandwidth.provider_choice import accounts_for
from kaon.networking.subjects.bandwidth.requests import (
    BANDWIDTH,
    CLASSES,
    PACKET_RATE,
    RequestGroup,
    in_words,
)
from kaon.settings import Settings

CLAIM = "claim"


def check(
    ports: list[GuaranteedPort], hosts: dict[str, Host], settings: Settings
) -> Iterator[Finding]:
    for each in ports:
        if each.port.is_bound and each.unclaimed:
            yield _finding(each, hosts[each.port.binding_host_id].offering(each.port), settings)


def _finding(guaranteed: GuaranteedPort, agent: Agent | None, settings: Settings) -> Finding:
    port, groups = guaranteed.port, guaranteed.unclaimed
    subject, host, repair = Subject.of("port", port), port.binding_host_id, None
    if offered := [group for group in groups if agent and accounts_for(agent, group)]:
        groups, why = offered, f"it was bound before {host} made its offer"
        cure = Cure("Claim it.", shell("kaon doctor --fix", port.id))
        if guaranteed.is_moving:
            cure = cure._replace(remedy="Claim it once its migration has ended.")
        else:
            repair = Repair(CLAIM, port.id, f"Claim {_amounts(groups)} on {host} for {subject}.")
    elif agent:
        why = f"{host} offers none"
        cure = offer_more(agent, *_offer(agent, groups[0], settings), settings)
        cure = cure._replace(remedy=f"{cure.remedy} Then `kaon doctor --fix` can claim it.")
    else:
        why = f"no agent on {host} accounts for such a port"
        cure = Cure("Give it a policy without a minimum.", another_policy(port.id))
    cause = f"Its guarantee of {_amounts(groups)} is best effort: {why}."
    return Finding("guarantee-best-effort", WARNING, subject, cause, *cure, repair=repair)


def another_policy(port_id: str) -> str:
    return shell("openstack port set --qos-policy", blank("QOS_POLICY"), port_id)


def _amounts(groups: list[RequestGroup]) -> str:
    return in_words({name: n for group in groups for name, n in group.resources.items()})


def _offer(agent: Agent, group: RequestGroup, settings: Settings) -> tuple[str, str]:
    """The option that would serve the group, and the key of its entry."""
    if group.kind == BANDWIDTH:
        device = offers.device_for(agent, group.physnet, settings)
        return offers.BANDWIDTHS, device or blank("BRIDGE")
    if CLASSES[PACKET_RATE]["any"] in group.resources:
        return offers.PACKETS_IN_ALL, ""
    return offers.PACKETS_BY_DIRECTION, ""
