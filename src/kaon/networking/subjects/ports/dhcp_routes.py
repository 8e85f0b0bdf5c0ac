"""DHCP's classless routes, which a subnet and a port have to fit into one option."""

from collections.abc import Iterable, Mapping

OPTION = "classless_static_route"
DEFAULT = "0.0.0.0/0"
# An option's length is one byte.
MAX_BYTES = 255
LONGEST = 9

# Next hops by destination. The order counts, since a route may lead to a later one's next hop.
Routes = Mapping[str, str]


def written(routes: Routes) -> str:
    """In OVN's syntax."""
    listed = ", ".join(f"{destination},{nexthop}" for destination, nexthop in routes.items())
    return "{" + listed + "}" if routes else ""


def parsed(text: str) -> dict[str, str]:
    """What `written` was given."""
    pairs = (pair.partition(",") for pair in text.strip("{}").split(", ") if pair)
    return {destination: nexthop for destination, _, nexthop in pairs}


def beside(own: Routes, others: Iterable[str]) -> dict[str, str]:
    """The first of a port's routes that fit with these destinations, the default and one more."""
    present = {DEFAULT, *others}
    room = MAX_BYTES - LONGEST - sum(map(_size, present))
    kept = {}
    for destination, nexthop in own.items():
        if destination in present or (room := room - _size(destination)) >= 0:
            kept[destination] = nexthop
    return kept


def _size(destination: str) -> int:
    """The prefix's length, its significant octets and the next hop (RFC 3442)."""
    return 1 + (int(destination.partition("/")[2]) + 7) // 8 + 4
