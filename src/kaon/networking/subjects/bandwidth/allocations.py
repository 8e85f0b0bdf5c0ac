"""Adds claims to their consumers' allocations in Placement, and takes them out.

The consumer of a server's port is the server, whose allocation Nova edits too, so Kaon only ever
adds to it and takes from it. Any other port is its own consumer.
"""

from collections import Counter
from collections.abc import Collection, Iterable

from kaon.errors import BadRequest, Conflict
from kaon.networking.model.context import Context
from kaon.networking.model.ledger import Amounts, amounts_of, consumers_in
from kaon.networking.model.ports import Claim, Port
from kaon.networking.subjects.bandwidth.requests import in_words
from kaon.placement.ledger import OverCapacity, Owner, Shortfall
from kaon.rest.policy import OPERATOR


class Unmet(Exception):
    """A guarantee cannot be kept on a host; the message says why."""


def consumer_of(port: Port) -> str:
    return port.server_id or port.id


def is_of_server(port: Port) -> bool:
    return consumer_of(port) != port.id


def total(claims: Iterable[Claim]) -> Amounts:
    amounts: Amounts = Counter()
    for claim in claims:
        for name, amount in claim.resources.items():
            amounts[claim.consumer, claim.provider, name] += amount
    return amounts


def claimed_by(ports: Iterable[Port], consumer_id: str | None = None) -> Amounts:
    """For that consumer alone, if one is given."""
    claims = (claim for port in ports for claim in port.claims.values())
    return total(claim for claim in claims if consumer_id in (None, claim.consumer))


def held_by(ctx: Context, consumer_ids: Collection[str]) -> Amounts:
    return amounts_of(ctx.placement.consumers(consumer_ids))


def release(ctx: Context, amounts: Amounts) -> None:
    exchange(ctx, [], amounts, Counter())


def exchange(ctx: Context, takers: Collection[Port], old: Amounts, new: Amounts) -> None:
    """Give up `old` and take `new` for the ports `takers`. Raises `Unmet` and changes nothing."""
    if not (old or new):
        return
    _check_servers(ctx, takers, consumers_in(new) - consumers_in(old))
    try:
        ctx.placement.exchange(old, new, {consumer_of(port): _owner(ctx, port) for port in takers})
    except OverCapacity as full:
        raise Unmet(" ".join(map(_describe, full.shortfalls))) from None
    except (Conflict, BadRequest) as refusal:  # the inventory's units, or a provider that is gone
        raise Unmet(str(refusal)) from None


def _check_servers(ctx: Context, ports: Iterable[Port], joined: set[str]) -> None:
    """A port's owner can write any ID into `device_id`. Only an operator's own is believed."""
    trusted = ctx.caller.project_id if OPERATOR.allows(ctx.caller) else None
    doubted = {(p.server_id, p.project_id) for p in ports if p.project_id != trusted}
    ids = joined.intersection(server_id for server_id, _ in doubted)
    owners = {each.id: each.project_id for each in ctx.placement.consumers(ids) if each.allocations}
    for server_id, project_id in doubted:
        if server_id and owners.get(server_id, project_id) != project_id:
            raise Unmet(f"The port's device {server_id} belongs to another project.")


def _owner(ctx: Context, port: Port) -> Owner:
    return Owner(port.project_id, ctx.caller.user_id, "INSTANCE" if is_of_server(port) else "PORT")


def _describe(shortfall: Shortfall) -> str:
    name, provider = shortfall.resource_class, shortfall.provider
    state = "is full" if name in provider.inventories else "offers none in that direction"
    missing = in_words({name: shortfall.missing})
    return f"Host {shortfall.root_name} {state}: {missing} is missing on {provider.name}."
