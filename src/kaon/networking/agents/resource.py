"""Agents. The controller records one for each OVN chassis."""

from collections.abc import Mapping

from sqlalchemy import literal

from kaon.networking.agents.tables import agents
from kaon.rest import values
from kaon.rest.policy import ADMIN, ANYONE
from kaon.rest.resource import Field, Operation, Resource, no_rules
from kaon.store.transaction import Row, Transaction


def stored(tx: Transaction) -> list[Row]:
    return tx.find(agents)


def record(tx: Transaction, reports: Mapping[str, Row]) -> None:
    """Store what was observed of each agent. What an admin set stays."""
    for agent_id, report in reports.items():
        if not tx.update(agents, report, id=agent_id):
            tx.insert(
                agents, [{"id": agent_id, "description": "", "admin_state_up": True, **report}]
            )


AGENTS = Resource(
    "agent",
    "A host that can carry ports. Deleting a dead one removes its chassis; a live one comes back.",
    agents,
    [
        Field("id", "The name of the chassis."),
        Field("agent_type", "OVN Controller agent, or OVN Controller Gateway agent."),
        Field("binary", "ovn-controller."),
        Field("topic", "n/a.", sql=literal("n/a")),
        Field("host", "What `binding:host_id` must be."),
        Field("availability_zone", "From the chassis's `ovn-cms-options`."),
        Field("alive", "False once it has left a heartbeat unanswered for too long."),
        Field("heartbeat_timestamp", "When it last answered, in UTC."),
        Field("configurations", "Its chassis name and bridge mappings."),
        Field(
            "admin_state_up", "A disabled host takes no new ports.", values.boolean, update=ANYONE
        ),
        Field("description", "Free text.", values.optional(values.short_text, ""), update=ANYONE),
    ],
    update=Operation(no_rules, ADMIN),
    delete=Operation(no_rules, ADMIN),
    in_ovn=True,
)
