"""Whether Placement has what each host offers, and no more."""

from collections.abc import Iterator, Mapping
from dataclasses import replace

from kaon.doctor import host_commands
from kaon.doctor.findings import ERROR, WARNING, Cure, Finding, Repair, Subject, shell
from kaon.doctor.hosts import subject
from kaon.doctor.offer_correction import Correction, blank_entry
from kaon.networking.model.agents import CHASSIS, KINDS, Agent
from kaon.networking.model.context import Context
from kaon.networking.subjects.bandwidth import provider_sync, providers
from kaon.networking.subjects.bandwidth.requests import UNITS, in_words
from kaon.placement.ledger import Provider
from kaon.settings import Settings

SYNC = "sync"

_AGENT_TYPES = {kind.agent_type for kind in KINDS.values()}


def check_reports(agents: list[Agent], settings: Settings) -> Iterator[Finding]:
    """What the last sync of each had to say."""
    for agent in agents:
        if agent.resources_problems:
            yield Finding(
                "offer-refused",
                WARNING if agent.resources_synced else ERROR,
                subject(agent),
                " ".join(agent.resources_problems),
                *_mend(agent, settings),
            )


def offer_more(agent: Agent, option: str, key: str, settings: Settings) -> Cure:
    """For a device that the host does not offer. It may have meant to, so typos come first."""
    if agent.resources_problems and Correction(agent, settings).offer() != agent.resource_options:
        return _mend(agent, settings)
    return host_commands.configure(agent, option, blank_entry(option, key))


def _mend(agent: Agent, settings: Settings) -> Cure:
    host, offer = agent.host, Correction(agent, settings).offer()
    if offer != agent.resource_options:
        if agent.kind is not CHASSIS:
            remedy = f"On {host}, correct the agent's resource_provider_ options and restart it."
            return Cure(remedy, host_commands.restart(agent.kind), host)
        remedy = f"If this is the offer that you meant, set it on {host}. Its other options stay."
        options = replace(host_commands.options_of(agent), offer=offer)
        return Cure(remedy, host_commands.set_options(options), host)
    if agent.resources_synced:
        return Cure("Mend that. Kaon then looks again.", _show(agent))
    try:
        offered = {each.id for each in providers.wanted_by(agent, settings)}
    except ValueError:  # a fault for which Kaon has no correction
        return Cure(f"Correct the offer on {host}.", _show(agent))
    if withdrawn := [key for key in agent.providers.all if key not in offered]:
        remedy = "Offer it again, or move the ports and servers that this lists."
        return Cure(remedy, _allocations(withdrawn[-1]))
    remedy = "The offer is well formed. Mend that in Placement, and Kaon tries again by itself."
    return Cure(remedy, "openstack resource provider list")


def _show(agent: Agent) -> str:
    return shell("openstack network agent show --", agent.id)


def _allocations(provider_id: str) -> str:
    return shell("openstack resource provider show --allocations", provider_id)


def check_providers(
    ctx: Context, agents: list[Agent], known: Mapping[str, Provider]
) -> Iterator[Finding]:
    # A dead chassis may have a successor, with the same providers and another offer.
    settled = {a.id for a in agents if a.alive and a.resources_synced and not a.sync_due}
    for agent in provider_sync.as_counted(ctx.tx, agents):
        if agent.id in settled and (differences := list(_differences(ctx, agent, known))):
            yield _unsynced(agent, differences)
    if not ctx.settings.placement:  # an outside one may serve others' agents too
        made = {provider_id for agent in agents for provider_id in agent.providers.all}
        # Children first, since that is the order in which they can be deleted.
        for provider in sorted(known.values(), key=lambda each: each.parent_id == each.root_id):
            if provider.id in made:
                yield from _overcommitted(provider)
            elif not provider.traits and _AGENT_TYPES.intersection(provider.name.split(":")):
                yield _abandoned(provider)


def sync_repair(agent: Agent) -> Repair:
    return Repair(SYNC, agent.id, f"Send the offer of {agent.host} to Placement again.")


def _differences(ctx: Context, agent: Agent, known: Mapping[str, Provider]) -> Iterator[str]:
    try:
        offered = list(providers.wanted_by(agent, ctx.settings))
    except ValueError:  # its next sync tells of it
        return
    for wanted in offered:
        if (found := known.get(wanted.id)) is None:
            yield f"Placement has no provider {wanted.name}."
        elif not ctx.settings.placement:  # an outside one's traits and inventories were not read
            if lacking := sorted(wanted.traits - found.traits):
                yield f"{wanted.name} lacks {', '.join(lacking)}."
            if found.inventories != wanted.inventories:
                yield f"The inventory of {wanted.name} is not what the host offers."


def _unsynced(agent: Agent, differences: list[str]) -> Finding:
    return Finding(
        "provider-unsynced",
        ERROR,
        subject(agent),
        " ".join(differences),
        "Somebody has edited Placement. Have Kaon write the offer again.",
        "kaon doctor --fix",
        repair=sync_repair(agent),
    )


def _overcommitted(provider: Provider) -> Iterator[Finding]:
    free = {name: provider.free(name) for name in provider.inventories if name in UNITS}
    if excess := {name: -amount for name, amount in free.items() if amount < 0}:
        yield Finding(
            "provider-overcommitted",
            ERROR,
            Subject("resource_provider", provider.id, provider.name),
            f"It has promised {in_words(excess)} more than the host now offers.",
            "Raise the offer, or move some of the ports and servers that this lists.",
            _allocations(provider.id),
        )


def _abandoned(provider: Provider) -> Finding:
    return Finding(
        "provider-leftover",
        WARNING,
        Subject("resource_provider", provider.id, provider.name),
        "Its agent was deleted while it was in use.",
        "Once it has no allocations and no children, delete it.",
        shell("openstack resource provider delete", provider.id),
    )
