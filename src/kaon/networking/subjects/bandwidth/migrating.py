"""Tells whether Nova is moving a port's server, while which its allocation is not Kaon's to edit.

A live migration shows in the port's profile. In a cold one, the only sign is that the server's
allocation has left the host that the port is still bound to.
"""

from collections import defaultdict
from collections.abc import Sequence

from kaon.errors import Conflict
from kaon.networking.model.context import Context
from kaon.networking.model.ports import Port
from kaon.networking.subjects.bandwidth.allocations import consumer_of, held_by, is_of_server
from kaon.rest.policy import OPERATOR

REFUSAL = "QosPlacementAllocationUpdateConflict"


def check_none(ctx: Context, changes: Sequence[tuple[Port, Port]]) -> None:
    """Each port is given before and after its claims change."""
    consumer_ids = {consumer_of(port) for port, _ in changes}
    consumer_ids |= {claim.consumer for port, _ in changes for claim in port.claims.values()}
    used: dict[str, set[str]] = defaultdict(set)
    for consumer_id, provider_id, _ in held_by(ctx, consumer_ids):
        used[consumer_id].add(provider_id)
    for port, after in changes:
        if port.migrating_to:
            sign = "is migrating"
        elif is_of_server(port) and _has_left(ctx, port, after, used[consumer_of(port)]):
            sign = "seems to be migrating, since its server's allocation is not on its host"
        else:
            continue
        raise Conflict(f"Port {port.id} {sign}. Change its guarantee once that has ended.", REFUSAL)


def _has_left(ctx: Context, port: Port, after: Port, used: set[str]) -> bool:
    """`used` has the providers that the port's server holds something on."""
    if claims := [claim for claim in port.claims.values() if claim.consumer == consumer_of(port)]:
        return any(claim.provider not in used for claim in claims)
    # A server that holds nothing may be made up, and then nobody would free its share.
    if not after.claims or (not used and OPERATOR.allows(ctx.caller)):
        return False
    # The port's first guarantee. On a host of Nova's, a server holds at least its processors.
    tree = ctx.placement.tree(next(iter(after.claims.values())).provider)
    is_novas = any(provider.parent_id is None and not provider.placeholder for provider in tree)
    return is_novas and used.isdisjoint(provider.id for provider in tree)
