"""Virtual IPs, as keepalived uses them.

An unbound port reserves an address, and the ports that may take it over list it among their
allowed address pairs. They are its parents: whichever announces the address gets its traffic.
"""

from collections import defaultdict
from ipaddress import ip_interface

from sqlalchemy import select

from kaon.networking.ports.tables import fixed_ips, paired_addresses, ports
from kaon.store.schema import among
from kaon.store.transaction import Row, Transaction

_holder, _parent = ports.alias(), ports.alias()
_PAIRINGS = (
    select(fixed_ips.c.port_id, fixed_ips.c.ip_address, paired_addresses.c.port_id.label("parent"))
    .join_from(fixed_ips, paired_addresses, paired_addresses.c.ip_address == fixed_ips.c.ip_address)
    .join(_holder, _holder.c.id == fixed_ips.c.port_id)
    .join(_parent, _parent.c.id == paired_addresses.c.port_id)
    .where(_holder.c.network_id == _parent.c.network_id, _holder.c.id != _parent.c.id)
)
_BY_HOLDER = _PAIRINGS.where(among(fixed_ips.c.port_id, "ids"))
_BY_PARENT = _PAIRINGS.where(among(paired_addresses.c.port_id, "ids"))


def adopt(tx: Transaction, parents: list[Row]) -> None:
    """After these ports got their pairs."""
    rows = [
        {"port_id": port["id"], "ip_address": address}
        for port in parents
        for address in _single_addresses(port)
    ]
    if rows:
        tx.insert(paired_addresses, rows)
        tx.mark("port", tx.scalars(_BY_PARENT, ids={row["port_id"] for row in rows}))


def disown(tx: Transaction, parent: Row) -> None:
    """Before the port loses its pairs."""
    if parent["allowed_address_pairs"]:
        tx.mark("port", tx.scalars(_BY_PARENT, ids=[parent["id"]]))
        tx.delete(paired_addresses, port_id=parent["id"])


def parents_of(tx: Transaction, holders: list[Row]) -> dict[str, dict[str, list[str]]]:
    """For each unbound port, the parents of each of its addresses that has any."""
    found: dict[str, dict[str, list[str]]] = defaultdict(dict)
    unbound = [port["id"] for port in holders if not port["binding:host_id"]]
    for port_id, address, parent_id in sorted(tx.tuples(_BY_HOLDER, ids=unbound)):
        found[port_id].setdefault(address, []).append(parent_id)
    return found


def _single_addresses(port: Row) -> set[str]:
    listed = (ip_interface(pair["ip_address"]) for pair in port["allowed_address_pairs"])
    return {str(address.ip) for address in listed if address.network.num_addresses == 1}
