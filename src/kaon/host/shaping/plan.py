"""How each of a host's uplinks is to be shared. Pure."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping
from dataclasses import dataclass

from kaon.host.shaping.frames import Match

# ovs-vswitchd sends to all devices through one socket, whose buffer holds about 90 full frames.
# Queues that together hold more fill it, and the switch then drops everyone's frames alike.
QUEUE_BUDGET = 72
SHORTEST_QUEUE, LONGEST_QUEUE = 4, 30


@dataclass(frozen=True)
class Uplink:
    """The way out for a physnet or, if that is None, for tunnels. All rates are in bit/s."""

    physnet: str | None
    device: str
    rate: int


@dataclass(frozen=True)
class Guarantee:
    physnet: str | None
    match: Match
    rate: int


@dataclass(frozen=True)
class Link:
    """Each share is sure of its rate, and may borrow up to the link's."""

    rate: int
    shares: Mapping[Match, int]

    @property
    def best_effort(self) -> int:
        """What all other traffic is sure of, so that ARP and BFD pass on a link that is sold."""
        return self.rate // 100

    @property
    def queue(self) -> int:
        """The frames that each share, and best effort, may have waiting."""
        return max(SHORTEST_QUEUE, min(LONGEST_QUEUE, QUEUE_BUDGET // (len(self.shares) + 1)))


def plan(uplinks: Iterable[Uplink], guarantees: Iterable[Guarantee]) -> dict[str, Link]:
    """By device. One that carries no guarantee is left out, and so runs at its own speed."""
    devices: dict[str | None, str] = {}
    rates: Counter[str] = Counter()
    for uplink in uplinks:
        devices[uplink.physnet] = uplink.device
        rates[uplink.device] += uplink.rate  # tunnels may leave by a physnet's device
    shares: dict[str, dict[Match, int]] = defaultdict(dict)
    for guarantee in guarantees:
        if device := devices.get(guarantee.physnet):
            shares[device][guarantee.match] = guarantee.rate
    return {device: _fit(rates[device], wanted) for device, wanted in shares.items()}


def _fit(rate: int, shares: Mapping[Match, int]) -> Link:
    """HTB grants each share even beyond the link's rate, so an oversold link's all shrink."""
    sold = max(rate, sum(shares.values()))
    return Link(rate, {match: share * rate // sold for match, share in shares.items()})
