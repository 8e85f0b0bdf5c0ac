"""MAC addresses, which are unique within a network."""

import random

from sqlalchemy import select

from kaon.errors import BadRequest, Conflict, Unavailable
from kaon.networking.model import metadata
from kaon.networking.model.context import Context
from kaon.networking.model.ports import PORTS, Port
from kaon.rest import values
from kaon.store.schema import among
from kaon.store.tables import replace

ATTEMPTS = 16
_NIC_MAC = "device_mac_address"

_HOLDERS = select(*PORTS.c["network_id", "mac_address"]).where(among(PORTS.c.mac_address, "macs"))


def assign(ctx: Context, ports: list[Port]) -> list[Port]:
    """Check each MAC that was asked for, and draw one for each port without."""
    taken: set[tuple[str, str]] = set()
    if clashes := _claim(ctx, [port for port in ports if port.mac_address], taken):
        raise Conflict(
            f"The MAC address {clashes[0].mac_address} is in use on network"
            f" {clashes[0].network_id}.",
            "MacAddressInUse",
        )
    prefix, by_id = ctx.settings.mac_prefix, {port.id: port for port in ports}
    waiting = [port for port in ports if not port.mac_address]
    for _ in range(ATTEMPTS):
        drawn = [replace(port, mac_address=_random_mac(prefix)) for port in waiting]
        by_id |= {port.id: port for port in drawn}
        if not (waiting := _claim(ctx, drawn, taken)):
            return list(by_id.values())
    raise Unavailable(
        f"Network {waiting[0].network_id} has used up the MACs that start with {prefix}."
        " Shorten [DEFAULT] base_mac.",
        "MacAddressGenerationFailure",
    )


def update(ctx: Context, before: Port, after: Port) -> Port:
    """A NIC that is passed through keeps its own MAC, which Nova gives in the profile.

    When the NIC goes the port draws a new one, so that the next port can have the NIC's.
    """
    old, new = before.binding_profile.get(_NIC_MAC), after.binding_profile.get(_NIC_MAC)
    if after.binding_vnic_type == "direct-physical" and old != new:
        try:
            of_nic = "" if new in (None, "") else values.unicast_mac(new)
        except ValueError as error:
            raise BadRequest(f"Invalid input for {_NIC_MAC}. Reason: {error}.") from None
        if of_nic != before.mac_address:
            after = replace(after, mac_address=of_nic)
    return after if after.mac_address == before.mac_address else assign(ctx, [after])[0]


def _random_mac(prefix: str) -> str:
    return f"{prefix}:{random.randbytes(5 - prefix.count(':')).hex(':')}"


def _claim(ctx: Context, claimants: list[Port], taken: set[tuple[str, str]]) -> list[Port]:
    """Returns the ports whose MAC another has."""
    if claimants:
        taken.update(ctx.tx.tuples(_HOLDERS, macs=[port.mac_address for port in claimants]))
    clashes = []
    for port in claimants:
        is_reserved = port.mac_address == metadata.MAC and ctx.settings.metadata
        if (key := (port.network_id, port.mac_address)) in taken or is_reserved:
            clashes.append(port)
        taken.add(key)
    return clashes
