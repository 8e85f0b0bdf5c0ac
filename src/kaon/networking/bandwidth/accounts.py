"""Claims, and moving them in Placement's ledger.

A claim is a consumer, a provider and amounts. The consumer of a server's port is the server, whose
allocation Nova edits too, so Kaon only ever adds to it and takes from it. Any other port is its
own consumer.
"""

from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from contextlib import suppress

from kaon.errors import BadRequest, Conflict
from kaon.networking.bandwidth import requests
from kaon.networking.bandwidth.requests import Group
from kaon.placement import ledger
from kaon.rest import values
from kaon.rest.context import Context
from kaon.store.transaction import Row


class Unmet(Exception):
    """A guarantee cannot be kept on a host; the message says why."""


def consumer_of(port: Row) -> str:
    if port["device_owner"].startswith("compute:"):
        with suppress(ValueError):
            return values.uuid(port["device_id"])
    return str(port["id"])


def new_claim(port: Row, group: Group, provider_id: str) -> Row:
    return {
        "consumer": consumer_of(port),
        "provider": provider_id,
        "resources": dict(group.resources),
    }


def total(claims: Iterable[Row]) -> dict[tuple[str, str], Counter[str]]:
    sums: dict[tuple[str, str], Counter[str]] = defaultdict(Counter)
    for claim in claims:
        sums[claim["consumer"], claim["provider"]].update(claim["resources"])
    return sums


def move(ctx: Context, moves: Sequence[tuple[Row, Iterable[Row], Iterable[Row]]]) -> None:
    """For each port, give up some claims and take others, in one step."""
    given_up = total(claim for _, old, _ in moves for claim in old)
    change = total(claim for _, _, new in moves for claim in new)
    if not (given_up or change):
        return
    consumers = ledger.consumers(ctx.tx, {key for key, _ in [*given_up, *change]}, hold=True)
    for (consumer_id, provider_id), amounts in given_up.items():
        # Someone may have freed it through Placement's own API, and it is freed only once.
        held = consumers[consumer_id].allocations if consumer_id in consumers else {}
        change[consumer_id, provider_id].subtract(amounts & Counter(held.get(provider_id, {})))
    deltas: dict[str, dict[str, Counter[str]]] = defaultdict(dict)
    for (consumer_id, provider_id), amounts in change.items():
        deltas[consumer_id][provider_id] = amounts
    owners = {consumer_of(port): _owner(ctx, port) for port, _, _ in moves}
    try:
        ledger.adjust(ctx.tx, deltas, owners)
    except ledger.OverCapacity as full:
        raise Unmet(" ".join(map(_describe, full.shortfalls))) from None
    except (Conflict, BadRequest) as refusal:  # the inventory's units, or a provider that is gone
        raise Unmet(str(refusal)) from None


def _owner(ctx: Context, port: Row) -> ledger.Owner:
    kind = "PORT" if consumer_of(port) == port["id"] else "INSTANCE"
    return ledger.Owner(port["project_id"], ctx.caller.user_id, kind)


def _describe(shortfall: ledger.Shortfall) -> str:
    missing = in_words([(shortfall.resource_class, shortfall.missing)])
    return f"Host {shortfall.root_name} is full: {missing} is missing on {shortfall.provider.name}."


def in_words(amounts: Iterable[tuple[str, int]]) -> str:
    return " and ".join(f"{amount} {requests.UNITS[name]}" for name, amount in amounts)
