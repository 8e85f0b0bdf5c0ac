"""Whether Placement has what each host offers, and no more."""

from collections.abc import Collection, Iterator, Mapping

from kaon.doctor import host_commands
from kaon.doctor.findings import ERROR, WARNING, Finding, Repair, Subject, shell
from kaon.doctor.hosts import subject
from kaon.networking.agents import kinds
from kaon.networking.bandwidth import capacity, providers
from kaon.networking.bandwidth.accounts import in_words
from kaon.networking.bandwidth.requests import UNITS
from kaon.placement.ledger import Inventory, Provider
from kaon.rest.context import Context
from kaon.store.transaction import Row

SYNC = "sync"

_AGENT_TYPES = {kind.agent_type for kind in (kinds.CHASSIS, kinds.OVS, kinds.SRIOV)}


def check_reports(agents: list[Row]) -> Iterator[Finding]:
    """What the last sync of each had to say."""
    for agent in agents:
        if agent["resources_problems"]:
            kind = kinds.of(agent)
            yield Finding(
                "offer-refused",
                WARNING if agent["resources_synced"] else ERROR,
                subject(agent),
                " ".join(agent["resources_problems"]),
                f"Kaon tries again by itself. If the offer is at fault, mend the resource_provider_"
                f" options on {agent['host']}.",
                host_commands.rewrite_offer()
                if kind is kinds.CHASSIS
                else host_commands.restart(kind),
            )


def check_providers(
    ctx: Context, agents: list[Row], known: Mapping[str, Provider]
) -> Iterator[Finding]:
    # A dead chassis may have a successor, with the same providers and another offer.
    settled = {
        a["id"] for a in agents if a["alive"] and a["resources_synced"] and not a["sync_due"]
    }
    for agent in capacity.as_counted(ctx.tx, agents):
        if agent["id"] in settled:
            rehearsal = _Rehearsal(known, is_whole=not ctx.settings.placement)
            providers.match(rehearsal, agent, {}, ctx.settings)
            if rehearsal.differences:
                yield _unsynced(agent, rehearsal.differences)
    if not ctx.settings.placement:  # an outside one may serve others' agents too
        made = {provider_id for agent in agents for provider_id in providers.made_by(agent)}
        for provider in known.values():
            if provider.id in made:
                yield from _overcommitted(provider)
            elif not provider.traits and _AGENT_TYPES.intersection(provider.name.split(":")):
                yield _abandoned(provider)


def sync_repair(agent: Row) -> Repair:
    return Repair(SYNC, agent["id"], f"Send the offer of {agent['host']} to Placement again.")


class _Rehearsal:
    """A `Registry` that only notes what a sync would have to write.

    Unless `is_whole`, the providers lack their traits and inventories.
    """

    def __init__(self, known: Mapping[str, Provider], *, is_whole: bool) -> None:
        self._known, self._is_whole = known, is_whole
        self.differences: list[str] = []

    def provider(self, _: str) -> None:
        return None

    stock = provider

    def delete_if_unused(self, _: str) -> bool:
        return True

    def ensure_root(self, name: str) -> Provider:
        return Provider("", name, None, "", 0, True, 0, 0)

    def ensure_provider(
        self,
        provider_id: str,
        name: str,
        _: str | None,
        traits: Collection[str],
        inventories: Mapping[str, Inventory],
    ) -> None:
        if (found := self._known.get(provider_id)) is None:
            self.differences.append(f"Placement has no provider {name}.")
        elif self._is_whole:
            if lacking := sorted(set(traits) - found.traits):
                self.differences.append(f"{name} lacks {', '.join(lacking)}.")
            if found.inventories != inventories:
                self.differences.append(f"The inventory of {name} is not what the host offers.")


def _unsynced(agent: Row, differences: list[str]) -> Finding:
    return Finding(
        "provider-unsynced",
        ERROR,
        subject(agent),
        " ".join(differences),
        "Somebody has edited Placement. Have Kaon write the offer again.",
        "kaon doctor --fix",
        sync_repair(agent),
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
            _placement("resource provider show --allocations", provider),
        )


def _abandoned(provider: Provider) -> Finding:
    return Finding(
        "provider-leftover",
        WARNING,
        Subject("resource_provider", provider.id, provider.name),
        "Its agent was deleted while it was in use.",
        "Once it has no allocations and no children, delete it.",
        _placement("resource provider delete", provider),
    )


def _placement(command: str, provider: Provider) -> str:
    return shell(f"openstack {command}", provider.id)
