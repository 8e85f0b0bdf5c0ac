"""Claims, and exchanging them in Placement's ledger.

A claim is a consumer, a provider and amounts. A port's `claims` column holds one for each kind of
guarantee. The consumer of a server's port is the server, whose allocation Nova edits too, so Kaon
only ever adds to it and takes from it. Any other port is its own consumer.
"""

from collections import Counter
from collections.abc import Iterable, Mapping

from kaon.errors import BadRequest, Conflict
from kaon.networking.bandwidth import ledgers, requests
from kaon.networking.bandwidth.ledgers import Amounts
from kaon.networking.bandwidth.requests import Group
from kaon.networking.ports.owners import server_of
from kaon.placement import ledger
from kaon.rest.context import Context
from kaon.store.transaction import Row


class Unmet(Exception):
    """A guarantee cannot be kept on a host; the message says why."""


def consumer_of(port: Row) -> str:
    return server_of(port) or str(port["id"])


def is_of_server(port: Row) -> bool:
    return bool(consumer_of(port) != port["id"])


def new_claim(port: Row, group: Group, provider_id: str) -> Row:
    return {
        "consumer": consumer_of(port),
        "provider": provider_id,
        "resources": dict(group.resources),
    }


def total(*claims_of_ports: Row) -> Amounts:
    amounts: Amounts = Counter()
    for claims in claims_of_ports:
        for claim in claims.values():
            for name, amount in claim["resources"].items():
                amounts[claim["consumer"], claim["provider"], name] += amount
    return amounts


def held_by(ctx: Context, consumer_ids: Iterable[str]) -> Amounts:
    return ledgers.of(ctx).held_by(set(consumer_ids))


def release(ctx: Context, amounts: Amounts) -> None:
    exchange(ctx, [], amounts, Counter())


def exchange(ctx: Context, takers: Iterable[Row], old: Amounts, new: Amounts) -> None:
    """Give up `old` and take `new` for the ports `takers`. Raises `Unmet` and changes nothing."""
    if not (old or new):
        return
    try:
        ledgers.of(ctx).exchange(old, new, _owners(ctx, takers))
    except ledger.OverCapacity as full:
        raise Unmet(" ".join(map(_describe, full.shortfalls))) from None
    except (Conflict, BadRequest) as refusal:  # the inventory's units, or a provider that is gone
        raise Unmet(str(refusal)) from None


def _owners(ctx: Context, ports: Iterable[Row]) -> Mapping[str, ledger.Owner]:
    return {
        consumer_of(port): ledger.Owner(
            port["project_id"], ctx.caller.user_id, "INSTANCE" if is_of_server(port) else "PORT"
        )
        for port in ports
    }


def _describe(shortfall: ledger.Shortfall) -> str:
    name, provider = shortfall.resource_class, shortfall.provider
    state = "is full" if name in provider.inventories else "offers none in that direction"
    missing = in_words({name: shortfall.missing})
    return f"Host {shortfall.root_name} {state}: {missing} is missing on {provider.name}."


def in_words(resources: Mapping[str, int]) -> str:
    return " and ".join(f"{resources[name]} {requests.UNITS[name]}" for name in sorted(resources))
