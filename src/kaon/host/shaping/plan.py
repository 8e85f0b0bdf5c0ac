"""How each of a host's NICs is to be shared. Pure."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from kaon.host.shaping import frames
from kaon.host.shaping.frames import Match
from kaon.networking.model.enforcement import OVERSOLD, Lapse

FRAME_BYTES = 1514
# In userspace, ovs-vswitchd sends to all devices through one socket, whose buffer holds about 90
# full frames. Queues that together hold more fill it, and it then drops everyone's frames alike.
QUEUE_BUDGET = 72
SHORTEST_QUEUE, LONGEST_QUEUE = 4, 30
# The kernel has no such bound, so there a queue holds some time's worth of the link.
KERNEL_QUEUE_MS, LONGEST_KERNEL_QUEUE = 20, 1000


class OnPhysnet(NamedTuple):
    mac: str
    vlan: int | None


class InTunnel(NamedTuple):
    network_key: int
    port_key: int


@dataclass(frozen=True)
class Guarantee:
    """`physnet` is None for tunnels. All rates are in bit/s."""

    port_id: str
    physnet: str | None
    sender: OnPhysnet | InTunnel
    rate: int


@dataclass(frozen=True)
class Uplink:
    """A NIC by which a physnet or the tunnels may leave, and how their frames look there."""

    physnet: str | None
    device: str
    rate: int
    speed: int | None = None
    is_userspace: bool = False
    # The VLAN whose tag the switch takes off, and the tag that a VLAN device below it adds.
    native_vlan: int | None = None
    added_vlan: int | None = None
    ip_version: int = 4

    def match(self, sender: OnPhysnet | InTunnel) -> Match:
        if isinstance(sender, InTunnel):
            return frames.in_tunnel(*sender, self.ip_version)
        vlan = None if sender.vlan == self.native_vlan else sender.vlan
        if self.added_vlan and not vlan:
            return frames.tagged_by_kernel(sender.mac, self.added_vlan)
        # The kernel keeps one tag beside a frame, so a second one pushes the first into it.
        if self.is_userspace or self.added_vlan:
            return frames.on_physnet(sender.mac, vlan)
        return frames.tagged_by_kernel(sender.mac, vlan)


@dataclass(frozen=True)
class Link:
    """Each share is sure of its rate, and may borrow up to the link's."""

    rate: int
    shares: Mapping[Match, int]
    is_userspace: bool = True

    @property
    def best_effort(self) -> int:
        """What all other traffic is sure of, so that ARP and BFD pass on a link that is sold."""
        return self.rate // 100

    @property
    def queue(self) -> int:
        """The frames that each share, and best effort, may have waiting."""
        if self.is_userspace:
            return max(SHORTEST_QUEUE, min(LONGEST_QUEUE, QUEUE_BUDGET // (len(self.shares) + 1)))
        in_that_time = self.rate // 8 * KERNEL_QUEUE_MS // 1000 // FRAME_BYTES
        return max(LONGEST_QUEUE, min(LONGEST_KERNEL_QUEUE, in_that_time))


@dataclass
class Plan:
    """By device. One that carries no guarantee is left out, and so runs at its own speed."""

    links: dict[str, Link] = field(default_factory=dict)
    port_ids: dict[str, list[str]] = field(default_factory=dict)
    lapses: list[Lapse] = field(default_factory=list)


def plan(uplinks: Iterable[Uplink], guarantees: Sequence[Guarantee]) -> Plan:
    """A bond may put any flow on any member, so each member keeps every share."""
    by_device: dict[str, dict[str | None, Uplink]] = defaultdict(dict)
    for uplink in uplinks:
        by_device[uplink.device].setdefault(uplink.physnet, uplink)
    made = Plan()
    for device, own in sorted(by_device.items()):
        if not (carried := [guarantee for guarantee in guarantees if guarantee.physnet in own]):
            continue
        shares = {own[g.physnet].match(g.sender): g.rate for g in carried}
        offered = sum(uplink.rate for uplink in own.values())  # tunnels may share a physnet's NIC
        rate = min(offered, *(uplink.speed or offered for uplink in own.values()))
        is_userspace = any(uplink.is_userspace for uplink in own.values())
        made.links[device] = Link(rate, _fit(rate, shares), is_userspace)
        made.port_ids[device] = sorted({guarantee.port_id for guarantee in carried})
        for reason in _oversold(sum(shares.values()), rate, offered):
            made.lapses.append(Lapse(OVERSOLD, device, reason, made.port_ids[device]))
    return made


def _fit(rate: int, shares: Mapping[Match, int]) -> dict[Match, int]:
    """HTB grants each share even beyond the link's rate, so an oversold link's all shrink."""
    sold = max(rate, sum(shares.values()))
    return {match: share * rate // sold for match, share in shares.items()}


def _oversold(sold: int, rate: int, offered: int) -> Iterator[str]:
    if sold > rate:
        limit = "the host offers" if rate == offered else "the NIC's speed is"
        yield (
            f"the guarantees add up to {sold // 1000:,} kbit/s and {limit} {rate // 1000:,},"
            " so each is cut in proportion"
        )
