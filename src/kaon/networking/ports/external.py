"""Ports that bypass the host's switch. A gateway host on their physnet answers their DHCP."""

from collections.abc import Collection

from sqlalchemy import bindparam, or_, select

from kaon.networking.ports import binding
from kaon.networking.ports.tables import ports
from kaon.store.schema import among
from kaon.store.transaction import Row, Transaction

IS_EXTERNAL = or_(*(ports.c["binding:vif_type"] == kind for kind in binding.OUTSIDE_THE_SWITCH))

_ALL = select(ports.c.id).where(ports.c[binding.HOST] > "", IS_EXTERNAL)
_ON_NETWORK = _ALL.where(ports.c.network_id == bindparam("network_id"))
_NETWORKS = select(ports.c.network_id).where(among(ports.c.id, "ids"), IS_EXTERNAL)


def is_external(port: Row) -> bool:
    return port["binding:vif_type"] in binding.OUTSIDE_THE_SWITCH


def all_ids(tx: Transaction) -> list[str]:
    return tx.scalars(_ALL)


def on_network(tx: Transaction, network_id: str) -> list[str]:
    return tx.scalars(_ON_NETWORK, network_id=network_id)


def networks_of(tx: Transaction, port_ids: Collection[str]) -> set[str]:
    """Of those among these ports."""
    return set(tx.scalars(_NETWORKS, ids=port_ids))
