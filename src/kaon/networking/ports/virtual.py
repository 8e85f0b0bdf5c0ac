"""Virtual IPs, as keepalived uses them.

An unbound port reserves an address, and the ports that may take it over list it among their
allowed address pairs. They are its parents: whichever announces the address gets its traffic.
"""

from collections import defaultdict
from ipaddress import ip_interface

from sqlalchemy import bindparam, select

from kaon.networking.ports.tables import fixed_ips, paired_addresses
from kaon.networking.subnets.tables import subnets
from kaon.store.schema import among
from kaon.store.transaction import Row, Transaction

_HOLDERS = select(fixed_ips.c.port_id).where(
    among(fixed_ips.c.ip_address, "addresses"),
    fixed_ips.c.subnet_id.in_(
        select(subnets.c.id).where(subnets.c.network_id == bindparam("network_id"))
    ),
)
_PAIRED = select(*paired_addresses.c["network_id", "ip_address", "port_id"]).where(
    among(paired_addresses.c.ip_address, "addresses"),
    among(paired_addresses.c.network_id, "network_ids"),
)


def adopt(tx: Transaction, parent: Row) -> None:
    """After the port got its pairs."""
    if addresses := _single_addresses(parent):
        owner = {"port_id": parent["id"], "network_id": parent["network_id"]}
        tx.insert(paired_addresses, (owner | {"ip_address": address} for address in addresses))
        tx.mark("port", tx.scalars(_HOLDERS, addresses=addresses, **owner))


def disown(tx: Transaction, parent: Row) -> None:
    """Before the port loses its pairs."""
    if addresses := _single_addresses(parent):
        tx.delete(paired_addresses, port_id=parent["id"])
        tx.mark("port", tx.scalars(_HOLDERS, addresses=addresses, network_id=parent["network_id"]))


def load_parents(tx: Transaction, ports: list[Row]) -> None:
    """Give each port its `virtual_parents`, by address. It has its `fixed_ips`."""
    addresses = {ip["ip_address"] for port in ports for ip in port["fixed_ips"]}
    network_ids = {port["network_id"] for port in ports}
    listing = defaultdict(set)
    for network_id, address, port_id in tx.tuples(
        _PAIRED, addresses=addresses, network_ids=network_ids
    ):
        listing[network_id, address].add(port_id)
    for port in ports:
        if not listing:
            port["virtual_parents"] = {}
            continue
        reserved = () if port["binding:host_id"] else (ip["ip_address"] for ip in port["fixed_ips"])
        parents = ((a, listing[port["network_id"], a] - {port["id"]}) for a in reserved)
        port["virtual_parents"] = {address: sorted(ids) for address, ids in parents if ids}


def _single_addresses(port: Row) -> set[str]:
    listed = (ip_interface(pair["ip_address"]) for pair in port["allowed_address_pairs"])
    return {str(address.ip) for address in listed if address.network.num_addresses == 1}
