"""Virtual IPs, as keepalived uses them.

An unbound port reserves an address, and the ports that may take it over list it among their
allowed address pairs. They are its parents: whichever announces the address gets its traffic.
"""

from collections import defaultdict
from collections.abc import Iterable, Sequence

from sqlalchemy import bindparam, exists, select

from kaon.networking.model.port_addresses import (
    FIXED_IPS,
    PAIRED_ADDRESSES,
    LocatedPort,
    PairedAddress,
)
from kaon.networking.model.ports import PORTS, Port
from kaon.networking.model.subnets import SUBNETS
from kaon.store.schema import among
from kaon.store.transaction import Transaction

_HOLDERS = select(FIXED_IPS.c.port_id).where(
    among(FIXED_IPS.c.ip_address, "addresses"),
    exists().where(
        SUBNETS.c.id == FIXED_IPS.c.subnet_id, SUBNETS.c.network_id == bindparam("network_id")
    ),
)
_PAIRED = select(PAIRED_ADDRESSES.sql).where(
    among(PAIRED_ADDRESSES.c.ip_address, "addresses"),
    among(PAIRED_ADDRESSES.c.network_id, "network_ids"),
)


def adopt(tx: Transaction, parents: Iterable[Port]) -> None:
    """After the ports got their pairs."""
    paired = [
        PairedAddress(port_id=parent.id, ip_address=address, network_id=parent.network_id)
        for parent in parents
        for address in _single_addresses(parent)
    ]
    PAIRED_ADDRESSES.insert(tx, paired)
    by_network = defaultdict(set)
    for each in paired:
        by_network[each.network_id].add(each.ip_address)
    for network_id, addresses in by_network.items():
        PORTS.mark(tx, tx.scalars(_HOLDERS, addresses=addresses, network_id=network_id))


def disown(tx: Transaction, parent: Port) -> None:
    """Before the port loses its pairs."""
    if addresses := _single_addresses(parent):
        PAIRED_ADDRESSES.delete(tx, port_id=parent.id)
        PORTS.mark(tx, tx.scalars(_HOLDERS, addresses=addresses, network_id=parent.network_id))


def parents_of(tx: Transaction, located: Sequence[LocatedPort]) -> dict[str, dict[str, list[str]]]:
    """By port and by address. A port that is no virtual IP gives an empty mapping."""
    reserving = [each for each in located if not each.port.binding_host_id]
    addresses = {address.ip_address for each in reserving for address in each.addresses}
    network_ids = {each.network.id for each in reserving}
    listing = defaultdict(set)
    for paired in PAIRED_ADDRESSES.all(tx, _PAIRED, addresses=addresses, network_ids=network_ids):
        listing[paired.network_id, paired.ip_address].add(paired.port_id)
    parents: dict[str, dict[str, list[str]]] = defaultdict(dict)
    for each in reserving if listing else ():
        for address in each.addresses:
            if others := listing[each.network.id, address.ip_address] - {each.id}:
                parents[each.id][address.ip_address] = sorted(others)
    return parents


def _single_addresses(port: Port) -> set[str]:
    listed = (pair.ip_address.partition("/") for pair in port.allowed_address_pairs)
    return {ip for ip, _, length in listed if length in ("", "128" if ":" in ip else "32")}
