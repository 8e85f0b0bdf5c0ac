"""Agents: those that the controller records for OVN's chassis, and those that report."""

from collections.abc import Mapping
from contextlib import suppress

from sqlalchemy import literal

from kaon.networking.agents import kinds
from kaon.networking.agents.tables import NEW, agents
from kaon.networking.bandwidth import capacity, offers
from kaon.networking.ports import status
from kaon.rest import values
from kaon.rest.context import Context
from kaon.rest.policy import ADMIN, ANYONE
from kaon.rest.resource import Field, Operation, Resource, no_rules
from kaon.settings import Settings
from kaon.store.transaction import Row, Transaction


def stored(tx: Transaction) -> list[Row]:
    """Those of chassis."""
    return tx.find(agents, binary=kinds.CHASSIS.binary)


def record(tx: Transaction, reports: Mapping[str, Row], settings: Settings) -> None:
    """Store what was observed of each chassis. What an admin set stays.

    Providers follow when the offer has changed, and with each report while they are not in step.
    """
    known, to_sync = tx.by_id(agents, reports), []
    for agent_id, report in reports.items():
        before = known.get(agent_id)
        if not before and "host" not in report:
            continue  # an admin deleted it just as its chassis went
        agent = (before or {"id": agent_id, **NEW}) | report
        if before:
            tx.update(agents, report, id=agent_id)
        else:
            tx.insert(agents, [agent])
        if capacity.is_due(before, agent):
            to_sync.append(agent)
    capacity.sync(tx, to_sync, settings)


def _delete(ctx: Context, agent: Row) -> None:
    capacity.withdraw(ctx.tx, agent, ctx.settings)
    ctx.tx.delete(agents, id=agent["id"])
    status.follow_agents(ctx.tx, [(agent, agent | {"alive": False, "devices": []})])


def _add_offer(_: Context, rows: list[Row]) -> None:
    for agent in rows:
        with suppress(ValueError):  # `resources_problems` tells of it
            agent["configurations"] |= offers.parse(agent["resource_options"], agent["host"])


AGENTS = Resource(
    "agent",
    "What carries ports on a host. Deleting a dead chassis removes it; a live agent comes back.",
    agents,
    [
        Field("id", "The name of the chassis, or a UUID."),
        Field(
            "agent_type",
            "OVN Controller agent, OVN Controller Gateway agent, Open vSwitch agent or NIC Switch"
            " agent.",
        ),
        Field("binary", "ovn-controller, or the name of Neutron's agent that it stands for."),
        Field("topic", "n/a.", sql=literal("n/a")),
        Field("host", "What `binding:host_id` must be."),
        Field("availability_zone", "From the chassis's `ovn-cms-options` or the agent's file."),
        Field("alive", "False once it has missed its heartbeats for too long."),
        Field("heartbeat_timestamp", "When it was last heard, in UTC."),
        Field("started_at", "When the agent last started; null for a chassis."),
        Field("configurations", "Its mappings, its offer and more.", load=_add_offer),
        Field("resources_synced", "Whether Placement has its offer; null if it offers nothing."),
        Field("resources_problems", "What is wrong with its offer."),
        Field(
            "admin_state_up", "A disabled host takes no new ports.", values.boolean, update=ANYONE
        ),
        Field("description", "Free text.", values.optional(values.short_text, ""), update=ANYONE),
    ],
    update=Operation(no_rules, ADMIN),
    delete=Operation(_delete, ADMIN),
    in_ovn=True,
)
