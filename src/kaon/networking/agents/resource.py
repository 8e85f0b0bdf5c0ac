"""Agents. The controller records one for each OVN chassis."""

from collections.abc import Mapping
from contextlib import suppress

from sqlalchemy import literal

from kaon.networking.agents.tables import agents
from kaon.networking.bandwidth import capacity, offers
from kaon.rest import values
from kaon.rest.context import Context
from kaon.rest.policy import ADMIN, ANYONE
from kaon.rest.resource import Field, Operation, Resource, no_rules
from kaon.store.transaction import Row, Transaction

_NEW: Row = {
    "description": "",
    "admin_state_up": True,
    "bridges": {},
    "resource_options": {},
    "providers": {},
    "resources_synced": None,
    "resources_problems": [],
}


def stored(tx: Transaction) -> list[Row]:
    return tx.find(agents)


def record(tx: Transaction, reports: Mapping[str, Row]) -> None:
    """Store what was observed of each agent. What an admin set stays.

    Providers follow when the offer has changed, and with each report while they are not in step.
    """
    known, to_sync = tx.by_id(agents, reports), []
    for agent_id, report in reports.items():
        before = known.get(agent_id)
        if not before and "host" not in report:
            continue  # an admin deleted it just as its chassis went
        agent = (before or {"id": agent_id, **_NEW}) | report
        if before:
            tx.update(agents, report, id=agent_id)
        else:
            tx.insert(agents, [agent])
        if capacity.is_due(before, agent):
            to_sync.append(agent)
    capacity.sync(tx, to_sync)


def _add_offer(_: Context, rows: list[Row]) -> None:
    for agent in rows:
        with suppress(ValueError):  # `resources_problems` tells of it
            agent["configurations"] |= offers.parse(agent["resource_options"], agent["host"])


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
        Field("configurations", "Its chassis name, bridge mappings and offer.", load=_add_offer),
        Field("resources_synced", "Whether Placement has its offer; null if it offers nothing."),
        Field("resources_problems", "What is wrong with its offer."),
        Field(
            "admin_state_up", "A disabled host takes no new ports.", values.boolean, update=ANYONE
        ),
        Field("description", "Free text.", values.optional(values.short_text, ""), update=ANYONE),
    ],
    update=Operation(no_rules, ADMIN),
    delete=Operation(lambda ctx, agent: capacity.withdraw(ctx.tx, agent), ADMIN),
    in_ovn=True,
)
