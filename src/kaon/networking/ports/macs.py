"""MAC addresses, which are unique within a network."""

import random

from sqlalchemy import select

from kaon.errors import Conflict, Unavailable
from kaon.networking.ports.tables import ports
from kaon.rest import inputs, values
from kaon.rest.context import Context
from kaon.store.schema import among
from kaon.store.transaction import Row

ATTEMPTS = 16
_NIC_MAC = "device_mac_address"

_HOLDERS = select(*ports.c["network_id", "mac_address"]).where(among(ports.c.mac_address, "macs"))


def assign(ctx: Context, new_ports: list[Row]) -> None:
    """Check each MAC that was asked for, and draw one for each port without."""
    taken: set[tuple[str, str]] = set()
    waiting = [port for port in new_ports if not port["mac_address"]]
    if clashes := _claim(ctx, [port for port in new_ports if port["mac_address"]], taken):
        raise Conflict(
            f"The MAC address {clashes[0]['mac_address']} is in use on network"
            f" {clashes[0]['network_id']}.",
            "MacAddressInUse",
        )
    prefix = ctx.settings.mac_prefix
    for _ in range(ATTEMPTS):
        for port in waiting:
            port["mac_address"] = f"{prefix}:{random.randbytes(5 - prefix.count(':')).hex(':')}"
        if not (waiting := _claim(ctx, waiting, taken)):
            return
    raise Unavailable(
        f"Network {waiting[0]['network_id']} has used up the MACs that start with {prefix}."
        " Shorten [DEFAULT] base_mac.",
        "MacAddressGenerationFailure",
    )


def of_whole_nic(before: Row, after: Row) -> Row:
    """A NIC that is passed through keeps its own MAC, which Nova gives in the profile.

    When the NIC goes the port draws a new one, so that the next port can have the NIC's.
    """
    old, new = (port["binding:profile"].get(_NIC_MAC) for port in (before, after))
    if after["binding:vnic_type"] != "direct-physical" or old == new:
        return {}
    mac = inputs.parse_value(_NIC_MAC, values.optional(values.unicast_mac), new)
    return {} if mac == before["mac_address"] else {"mac_address": mac}


def _claim(ctx: Context, claimants: list[Row], taken: set[tuple[str, str]]) -> list[Row]:
    """Returns the ports whose MAC another has."""
    if claimants:
        taken.update(ctx.tx.tuples(_HOLDERS, macs=[port["mac_address"] for port in claimants]))
    clashes = []
    for port in claimants:
        if (key := (port["network_id"], port["mac_address"])) in taken:
            clashes.append(port)
        taken.add(key)
    return clashes
