"""Finds the subnets that a port's addresses come from, at no more cost for each port among more."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property

from sqlalchemy import bindparam, select

from kaon.networking.model import spans
from kaon.networking.model.ports import Port
from kaon.networking.model.subnets import IS_AUTOCONFIGURED, SUBNETS, Subnet, subnets_of
from kaon.store.transaction import Transaction

_AUTOCONFIGURED = (
    select(SUBNETS.sql)
    .where(SUBNETS.c.network_id == bindparam("network_id"), IS_AUTOCONFIGURED)
    .order_by(SUBNETS.c.position)
)

# A segment, a device owner and an IP version. No owner stands for all.
_Use = tuple[str | None, str | None, int]


@dataclass(frozen=True, eq=False)
class Choice:
    """Subnets that could give one address. Ports that have the same choice share the object."""

    preferred: Sequence[Subnet]
    others: Sequence[Subnet] = ()

    def __len__(self) -> int:
        return len(self.preferred) + len(self.others)

    def __iter__(self) -> Iterator[Subnet]:
        yield from self.preferred
        yield from self.others


class NetworkSubnets:
    """Those of one held network. All are read only if a port leaves its subnet open."""

    def __init__(self, tx: Transaction, network_id: str) -> None:
        self._tx, self._network_id = tx, network_id
        self._named: dict[str, Choice] = {}
        self._choices: dict[_Use, Choice] = {}

    @cached_property
    def all(self) -> list[Subnet]:
        return subnets_of(self._tx, [self._network_id])[self._network_id]

    @cached_property
    def segment_ids(self) -> set[str]:
        """Empty unless the network is routed."""
        return {subnet.segment_id for subnet in self.all if subnet.segment_id}

    @cached_property
    def autoconfigured(self) -> list[Subnet]:
        if "all" in vars(self):
            found = [subnet for subnet in self.all if subnet.is_autoconfigured]
        else:
            found = SUBNETS.all(self._tx, _AUTOCONFIGURED, network_id=self._network_id)
        return sorted(found, key=lambda subnet: not subnet.service_types)

    def only(self, subnet_id: str) -> Choice:
        """Empty if the network has no such subnet."""
        if subnet_id not in self._named:
            found = SUBNETS.find(self._tx, id=subnet_id, network_id=self._network_id)
            self._named[subnet_id] = Choice(found)
        return self._named[subnet_id]

    def holding(self, address: str) -> Subnet | None:
        subnet = self._by_cidr.find(address)
        return subnet if subnet and subnet.can_hold(address) else None

    def choice(self, port: Port, version: int) -> Choice:
        """Subnets that are meant for this kind of port come before those that are open to all."""
        segment_id = port.segment_id if self.segment_ids else None
        own, general = (segment_id, port.device_owner, version), (segment_id, None, version)
        use = own if own in self._by_use else general
        if use not in self._choices:
            self._choices[use] = Choice(self._by_use.get(own, ()), self._by_use.get(general, ()))
        return self._choices[use]

    @cached_property
    def _by_cidr(self) -> spans.CidrMap[Subnet]:
        return spans.CidrMap({subnet.cidr: subnet for subnet in self.all})

    @cached_property
    def _by_use(self) -> dict[_Use, list[Subnet]]:
        by_use: dict[_Use, list[Subnet]] = defaultdict(list)
        for subnet in self.all:
            if not subnet.is_autoconfigured:
                for owner in subnet.service_types or [None]:
                    by_use[subnet.segment_id, owner, subnet.ip_version].append(subnet)
        return by_use


def serves(subnet: Subnet, port: Port) -> bool:
    if port.is_floating_ip and subnet.ip_version == 6:
        return False
    is_for_its_kind = not subnet.service_types or port.device_owner in subnet.service_types
    return is_for_its_kind and subnet.segment_id in (None, port.segment_id)
