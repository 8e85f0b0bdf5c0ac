"""Tells whether Nova is moving a port's server, while which its allocation is not Kaon's to edit.

A live migration shows in the port's profile. In a cold one, the only sign is that the server's
allocation has left the host that the port is still bound to.
"""

from collections import defaultdict
from collections.abc import Sequence

from kaon.errors import Conflict
from kaon.networking.bandwidth import ledgers
from kaon.networking.bandwidth.accounts import consumer_of, held_by, is_of_server
from kaon.rest.context import Context
from kaon.store.transaction import Row

REFUSAL = "QosPlacementAllocationUpdateConflict"


def check_none(ctx: Context, changing: Sequence[tuple[Row, Row]]) -> None:
    """Each port comes with the claims that it is about to hold."""
    consumer_ids = {consumer_of(port) for port, _ in changing}
    consumer_ids |= {claim["consumer"] for port, _ in changing for claim in port["claims"].values()}
    used: dict[str, set[str]] = defaultdict(set)
    for consumer_id, provider_id, _ in held_by(ctx, consumer_ids):
        used[consumer_id].add(provider_id)
    for port, wanted in changing:
        if port["binding:profile"].get("migrating_to"):
            sign = "is migrating"
        elif is_of_server(port) and _has_left(ctx, port, wanted, used[consumer_of(port)]):
            sign = "seems to be migrating, since its server's allocation is not on its host"
        else:
            continue
        message = f"Port {port['id']} {sign}. Change its guarantee once that has ended."
        raise Conflict(message, REFUSAL)


def _has_left(ctx: Context, port: Row, wanted: Row, used: set[str]) -> bool:
    """`used` has the providers that the port's server holds something on."""
    if claims := [c for c in port["claims"].values() if c["consumer"] == consumer_of(port)]:
        return any(claim["provider"] not in used for claim in claims)
    if not (used and wanted):
        return False
    # The port's first guarantee. On a host of Nova's, a server holds at least its processors.
    tree = ledgers.of(ctx).tree(next(iter(wanted.values()))["provider"])
    is_novas = any(provider.parent_id is None and not provider.placeholder for provider in tree)
    return is_novas and used.isdisjoint(provider.id for provider in tree)
