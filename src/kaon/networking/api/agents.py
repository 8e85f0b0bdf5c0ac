"""Agents: those that the controller records for OVN's chassis, and those that report."""

from collections.abc import Iterator

from sqlalchemy import literal

from kaon.networking.crud.resource import Body, Delete, Field, Resource, Update
from kaon.networking.model.agents import AGENTS, Agent, AgentPatch
from kaon.networking.model.context import Context
from kaon.networking.operations import agents
from kaon.networking.subjects.bandwidth import offers
from kaon.rest import values
from kaon.rest.policy import ADMIN


def _with_offer(_: Context, found: list[Agent]) -> Iterator[Body]:
    for agent in found:
        try:
            yield {"configurations": {**agent.configurations, **offers.parse_options(agent)}}
        except ValueError:  # `resources_problems` tells of it
            yield {}


AGENT_RESOURCE = Resource(
    AGENTS,
    "What carries ports on a host. Deleting a dead chassis removes it; a live agent comes back.",
    [
        Field("id", "The name of the chassis, or a UUID."),
        Field(
            "agent_type",
            "OVN Controller agent, OVN Controller Gateway agent, Open vSwitch agent, NIC Switch"
            " agent or OVN Metadata agent.",
        ),
        Field("binary", "ovn-controller, or the name of Neutron's agent that it stands for."),
        Field("topic", "n/a.", sql=literal("n/a")),
        Field("host", "What `binding:host_id` must be."),
        Field("availability_zone", "From the chassis's `ovn-cms-options` or the agent's file."),
        Field("alive", "False once it has missed its heartbeats for too long."),
        Field("heartbeat_timestamp", "When it was last heard, in UTC."),
        Field("started_at", "When the agent last started; null for a chassis."),
        Field("configurations", "Its mappings, its offer and more.", load=_with_offer),
        Field("resources_synced", "Whether Placement has its offer; null if it offers nothing."),
        Field("resources_problems", "What is wrong with its offer."),
        Field("admin_state_up", "A disabled host has no new port or gateway.", values.boolean),
        Field("description", "Free text.", values.optional(values.short_text, "")),
    ],
    update=Update(AgentPatch, AGENTS.apply, ADMIN),
    delete=Delete(agents.delete, ADMIN),
)
