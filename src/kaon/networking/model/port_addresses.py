"""The addresses of ports, and where those put a port: its network, segment and subnets."""

from collections import defaultdict
from collections.abc import Collection, Sequence
from typing import Annotated

from sqlalchemy import Index, UniqueConstraint, select

from kaon.networking.model.networks import NETWORKS, Network
from kaon.networking.model.ports import Port, PortKey, WantedIp
from kaon.networking.model.segments import Segment, segments_of
from kaon.networking.model.subnets import SUBNETS, Subnet
from kaon.store.schema import among
from kaon.store.tables import Column, Record, Table, Value, reference
from kaon.store.transaction import Transaction


class FixedIp(Value):
    subnet_id: str
    ip_address: str

    @property
    def wanted(self) -> WantedIp:
        """As a request would ask to keep it."""
        return WantedIp(subnet_id=self.subnet_id, ip_address=self.ip_address)


class HeldIp(Record):
    port_id: PortKey
    position: Annotated[int, Column(primary_key=True)]
    subnet_id: Annotated[str, reference(SUBNETS)]
    ip_address: Annotated[str, Column(64)]


FIXED_IPS = Table(
    "fixed_ips", HeldIp, UniqueConstraint("ip_address", "subnet_id"), sqlite_with_rowid=False
)


class PairedAddress(Record):
    """A single address among a port's allowed pairs, kept so that its holder can be found."""

    port_id: PortKey
    ip_address: Annotated[str, Column(64, primary_key=True)]
    network_id: Annotated[str, Column(36)]


PAIRED_ADDRESSES = Table("paired_addresses", PairedAddress, Index(None, "ip_address", "network_id"))

_SEGMENTS = (
    select(FIXED_IPS.c.port_id, SUBNETS.c.segment_id)
    .join_from(FIXED_IPS.sql, SUBNETS.sql)
    .where(among(FIXED_IPS.c.port_id, "ids"))
)


def fixed_ips_of(tx: Transaction, port_ids: Collection[str]) -> dict[str, list[FixedIp]]:
    by_port = defaultdict(list)
    for held in FIXED_IPS.find_among(tx, "port_id", port_ids):
        by_port[held.port_id].append(FixedIp(subnet_id=held.subnet_id, ip_address=held.ip_address))
    return by_port


def addressed_segments(tx: Transaction, port_ids: Collection[str]) -> dict[str, str | None]:
    """The segment that each port's addresses tie it to, which only a routed network has."""
    return dict.fromkeys(port_ids) | dict(tx.tuples(_SEGMENTS, ids=port_ids))


class Address(Value):
    ip_address: str
    subnet: Subnet


class LocatedPort(Value):
    port: Port
    network: Network
    # All of the network's, and the one that the port is on.
    segments: Sequence[Segment]
    segment: Segment | None
    addresses: Sequence[Address]

    @property
    def id(self) -> str:
        return self.port.id

    @property
    def physnet(self) -> str | None:
        return self.segment.physical_network if self.segment else None

    @property
    def subnets(self) -> list[Subnet]:
        """One for each address."""
        return [address.subnet for address in self.addresses]

    @property
    def fixed_ips(self) -> list[FixedIp]:
        return [FixedIp(subnet_id=a.subnet.id, ip_address=a.ip_address) for a in self.addresses]

    def is_beside(self, address: str) -> bool:
        return any(own.subnet.contains(address) for own in self.addresses)


def locate(tx: Transaction, ports: Collection[Port]) -> list[LocatedPort]:
    held = FIXED_IPS.group_by(tx, "port_id", (port.id for port in ports))
    subnets = SUBNETS.by_id(tx, (ip.subnet_id for ips in held.values() for ip in ips))
    networks = NETWORKS.by_id(tx, (port.network_id for port in ports))
    segments = segments_of(tx, networks)
    # A port is on its network's first segment until it has one of its own.
    first = {network_id: own[0] for network_id, own in segments.items()}
    by_id = {segment.id: segment for own in segments.values() for segment in own}
    return [
        LocatedPort(
            port=port,
            network=networks[port.network_id],
            segments=segments[port.network_id],
            segment=by_id.get(port.segment_id) if port.segment_id else first.get(port.network_id),
            addresses=[
                Address(ip_address=ip.ip_address, subnet=subnets[ip.subnet_id])
                for ip in held[port.id]
            ],
        )
        for port in ports
    ]
