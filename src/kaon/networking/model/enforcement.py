"""What a host says that it enforces, and where it falls short.

The SR-IOV agent puts it in its report. A shaper, which may run without an agent, writes it into its
own `Chassis_Private` row. Hosts import this module, so it imports nothing of the server.
"""

from typing import Annotated

from msgspec import Meta, Struct

CHASSIS_KEY = "kaon:enforcement"
MAX_PORTS = 10_000
MAX_REASON = 1000

# The kinds of lapse. A newer host may name others.
NO_OFFER = "no-offer"
NO_UPLINK = "no-uplink"
FOREIGN_QOS = "foreign-qos"
FOREIGN_QDISC = "foreign-qdisc"
OVERSOLD = "oversold"
KERNEL_REFUSAL = "kernel-refusal"
NO_LEAST_RATE = "no-least-rate"
CARD_REFUSAL = "card-refusal"
NO_FUNCTION = "no-function"

_Name = Annotated[str, Meta(max_length=255)]


class Lapse(Struct, frozen=True):
    """Why these ports do not get on a device what they were promised."""

    kind: _Name
    device: _Name
    # A clause, which follows the device's name and a colon.
    reason: Annotated[str, Meta(max_length=MAX_REASON)]
    port_ids: Annotated[list[_Name], Meta(max_length=MAX_PORTS)] = []


class Enforcement(Struct, frozen=True):
    # Each guarantee that the shaper has dealt with, in bit/s by port. A shaper that has stopped
    # leaves its last word standing, and is found out by what that lacks.
    rates: Annotated[dict[_Name, int], Meta(max_length=MAX_PORTS)] = {}
    lapses: Annotated[list[Lapse], Meta(max_length=MAX_PORTS)] = []
    # Of a shaper that runs in an agent. Its word ends when that agent is deleted.
    by_agent: bool = False
