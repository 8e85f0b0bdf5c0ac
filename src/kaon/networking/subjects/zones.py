"""Availability zones, which are those that hosts say they are in."""

from collections.abc import Iterable, Sequence
from typing import Literal, TypeVar

from sqlalchemy import select

from kaon.errors import NotFound
from kaon.networking.model.agents import AGENTS, CHASSIS, GATEWAY_AGENT, Agent
from kaon.networking.model.chassis_options import EXTPORT_HOST
from kaon.networking.model.context import Context
from kaon.networking.model.networks import NetworkDraft
from kaon.networking.model.routers import RouterDraft
from kaon.rest.values import quote
from kaon.store.tables import replace
from kaon.store.transaction import Transaction

Hinted = Literal["router", "network"]
D = TypeVar("D", RouterDraft, NetworkDraft)

_IN_ZONES = select(AGENTS.sql).where(
    AGENTS.c.binary == CHASSIS.binary, AGENTS.c.availability_zone != ""
)


def known(tx: Transaction) -> dict[tuple[str, Hinted], bool]:
    """Each zone, by what can be put there, and whether one of its hosts for that is usable."""
    usable: dict[tuple[str, Hinted], bool] = {}
    for host in AGENTS.all(tx, _IN_ZONES):
        for key in ((zone, noun) for zone in host.zones for noun in _served_by(host)):
            usable[key] = usable.get(key) or (host.alive and host.admin_state_up)
    return usable


def hinted(ctx: Context, noun: Hinted, drafts: list[D]) -> list[D]:
    """With the cloud's default zones for those that name none. Each zone must exist."""
    named = {zone for draft in drafts for zone in draft.availability_zone_hints}
    defaults = ctx.settings.default_zones
    if not (named or defaults):
        return drafts
    drafts = [
        replace(each, availability_zone_hints=each.availability_zone_hints or defaults)
        for each in drafts
    ]
    wanted = {zone for draft in drafts for zone in draft.availability_zone_hints}
    if missing := wanted - {zone for zone, served in known(ctx.tx) if served == noun}:
        zone = min(missing)
        source = "" if zone in named else " The option default_availability_zones names it."
        raise NotFound(
            f"No gateway host is in availability zone {quote(zone)}.{source}",
            "AvailabilityZoneNotFound",
        )
    return drafts


def within(hints: Sequence[str], hosts: Iterable[Agent]) -> list[Agent]:
    """With no hints, that is all of them."""
    return [host for host in hosts if not hints or not host.zones.isdisjoint(hints)]


def of_hosts(hints: Sequence[str], hosts: Iterable[Agent]) -> dict[str, frozenset[str]]:
    """For each host that has any, those of its zones that count."""
    return {
        host.id: host.zones.intersection(hints) if hints else host.zones
        for host in hosts
        if host.availability_zone
    }


def _served_by(host: Agent) -> tuple[Hinted, ...]:
    if host.agent_type == GATEWAY_AGENT:
        return "router", "network"
    return ("network",) if host.configurations.get(EXTPORT_HOST) else ()
