"""Agents. A chassis is recorded as the controller would record it."""

import msgspec

from kaon.adoption import kinds
from kaon.adoption.importing.intake import Intake
from kaon.networking.model.agents import AGENTS, CHASSIS, METADATA, OVS, SRIOV
from kaon.networking.operations.agents import record_chassis

# They tell of themselves through OVN, so Kaon lists them once it runs.
_THROUGH_OVN = (METADATA.binary, "neutron-ovn-agent")
_SUCCESSORS = {SRIOV.binary: "`kaon agent sriov`", OVS.binary: "`kaon agent ovs`"}


class _Agent(msgspec.Struct):
    binary: str
    host: str
    description: str | None = None
    admin_state_up: bool = True


def add(intake: Intake) -> None:
    record_chassis(intake.tx, intake.hosts.chassis, intake.settings)
    findings, words = intake.findings, kinds.AGENT.words
    for agent_id, agent in intake.extras(kinds.AGENT, _Agent).items():
        if agent.binary == CHASSIS.binary and agent_id in intake.hosts.chassis:
            description, is_enabled = (agent.description or "")[:255], agent.admin_state_up
            AGENTS.set_fields(
                intake.tx, agent_id, description=description, admin_state_up=is_enabled
            )
            continue
        findings.explain(words, agent_id)
        name = f"{agent_id} on {agent.host}"
        if agent.binary == CHASSIS.binary:
            findings.note(words, name, "Its chassis has left OVN, so it is no longer listed.")
        elif agent.binary not in _THROUGH_OVN:
            successor = _SUCCESSORS.get(agent.binary)
            findings.loss(
                words,
                name,
                f"{agent.binary} reports over Neutron's message bus, where Kaon does not listen.",
                f"Run {successor} there in its place." if successor else "Do without it.",
            )
