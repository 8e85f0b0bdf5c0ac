"""Virtual IPs, as keepalived uses them.

An unbound port reserves an address, and the ports that may take it over list it among their
allowed address pairs. They are its parents: whichever announces the address gets its traffic.
A port that is bound has a NIC of its own, and is no virtual IP whoever lists its address.
"""

from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping, Sequence

from sqlalchemy import bindparam, exists, select

from kaon.errors import BadRequest
from kaon.networking.model.base import FreeForm
from kaon.networking.model.port_addresses import (
    FIXED_IPS,
    PAIRED_ADDRESSES,
    LocatedPort,
    PairedAddress,
)
from kaon.networking.model.ports import PORTS, UNBOUND, Port
from kaon.networking.model.subnets import SUBNETS
from kaon.store.documents import as_text
from kaon.store.schema import among
from kaon.store.tables import replace
from kaon.store.transaction import Transaction

# The key of `binding:vif_details` that names the host on which the address is now.
PARENT_HOST = "parent_hostname"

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
# Of the ports `ids`, were they unbound.
PARENTS = select(PAIRED_ADDRESSES.c.port_id).where(
    among(FIXED_IPS.c.port_id, "ids"),
    SUBNETS.c.id == FIXED_IPS.c.subnet_id,
    PAIRED_ADDRESSES.c.ip_address == FIXED_IPS.c.ip_address,
    PAIRED_ADDRESSES.c.network_id == SUBNETS.c.network_id,
    PAIRED_ADDRESSES.c.port_id != FIXED_IPS.c.port_id,
)
_IS_UNBOUND = PORTS.c.binding_vif_type == UNBOUND
_HELD = select(PAIRED_ADDRESSES.c.port_id, FIXED_IPS.c.ip_address, FIXED_IPS.c.port_id).where(
    among(PAIRED_ADDRESSES.c.port_id, "ids"),
    FIXED_IPS.c.ip_address == PAIRED_ADDRESSES.c.ip_address,
    SUBNETS.c.id == FIXED_IPS.c.subnet_id,
    SUBNETS.c.network_id == PAIRED_ADDRESSES.c.network_id,
    FIXED_IPS.c.port_id != PAIRED_ADDRESSES.c.port_id,
)
# The other way round: the ports whose addresses the ports `ids` may take over.
HELD_BY = _HELD.with_only_columns(FIXED_IPS.c.port_id)
_DETAILS = select(PORTS.c.id, PORTS.c.binding_vif_details).where(
    among(PORTS.c.id, "ids"), _IS_UNBOUND
)
_SHOWN = select(PORTS.c.id).where(_IS_UNBOUND, as_text(PORTS.c.binding_vif_details) != "{}")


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


def release(tx: Transaction, network_id: str, addresses: Collection[str]) -> None:
    """After an unbound port gave them up."""
    PORTS.mark(tx, _listing(tx, network_id, addresses))


def a_parent(tx: Transaction, port: Port, addresses: Collection[str]) -> str | None:
    """The ID of one, if a port with these addresses is a virtual IP."""
    if port.binding_vif_type != UNBOUND:
        return None
    return min(_listing(tx, port.network_id, addresses) - {port.id}, default=None)


def refusal(port: Port, parent_id: str) -> BadRequest:
    return BadRequest(_explanation(port, parent_id), "BadRequest")


def instead_of_binding(
    tx: Transaction, before: Port, after: Port, addresses: Collection[str]
) -> Port | None:
    """For a port that is due to be bound. A virtual IP may name a host, but stays unbound."""
    if not (after.binding_host_id and (parent_id := a_parent(tx, before, addresses))):
        return None
    if before.binding_host_id != after.binding_host_id and before.device_id != after.device_id:
        raise refusal(after, parent_id)
    # Such as a shelved server's, whose address a peer may use but has not taken.
    is_a_servers_own = before.server_id and not before.binding_host_id
    if is_a_servers_own and not before.binding_vif_details.get(PARENT_HOST):
        return None
    return replace(after, binding_failure_reason=_explanation(after, parent_id))


def _explanation(port: Port, parent_id: str) -> str:
    return (
        f"Port {port.id} is a virtual IP, and a virtual logical switch port cannot be bound to a"
        f" host. First take its address out of the allowed_address_pairs of port {parent_id}."
    )


def _listing(tx: Transaction, network_id: str, addresses: Collection[str]) -> set[str]:
    if not addresses:
        return set()
    found = PAIRED_ADDRESSES.all(tx, _PAIRED, addresses=addresses, network_ids=[network_id])
    return {paired.port_id for paired in found}


def parents_of(tx: Transaction, located: Sequence[LocatedPort]) -> dict[str, dict[str, list[str]]]:
    """By port and by address. A port that is no virtual IP gives an empty mapping."""
    reserving = [each for each in located if each.port.binding_vif_type == UNBOUND]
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


def behind_other_macs(tx: Transaction, ports: Iterable[Port]) -> dict[str, set[str]]:
    """By port, its virtual IPs. Only for the ports that have a pair with a MAC of its own."""
    ids = [
        port.id
        for port in ports
        if any(pair.mac_address != port.mac_address for pair in port.allowed_address_pairs)
    ]
    held = tx.tuples(_HELD, ids=ids) if ids else []
    holders = PORTS.by_id(tx, {holder_id for *_, holder_id in held})
    found = defaultdict(set)
    for port_id, address, holder_id in held:
        if holders[holder_id].binding_vif_type == UNBOUND:
            found[port_id].add(address)
    return found


def shown_ids(tx: Transaction) -> list[str]:
    """The ports that show a parent's host."""
    return tx.scalars(_SHOWN)


def outdated(
    tx: Transaction, ids: Collection[str], hosts: Mapping[str, str]
) -> dict[str, FreeForm]:
    """The details that these ports should show and do not. `hosts` has OVN's virtual ports."""
    due: dict[str, FreeForm] = {}
    for port_id, details in tx.tuples(_DETAILS, ids=ids):
        # As in Neutron, the key appears when a parent first announces the address.
        is_shown = port_id in hosts and (details or hosts[port_id])
        if details != (wanted := {PARENT_HOST: hosts[port_id]} if is_shown else {}):
            due[port_id] = wanted
    return due


def record(tx: Transaction, ids: Collection[str], hosts: Mapping[str, str]) -> None:
    PORTS.lock(tx, ids)
    due = outdated(tx, ids, hosts)
    for port_id, details in due.items():
        PORTS.set_fields(tx, port_id, binding_vif_details=details)
    PORTS.touch(tx, due)


def _single_addresses(port: Port) -> set[str]:
    listed = (pair.ip_address.partition("/") for pair in port.allowed_address_pairs)
    return {ip for ip, _, length in listed if length in ("", "128" if ":" in ip else "32")}
