"""Gives ports their fixed IPs, and takes them back.

The caller holds the lock of each port's network. Addresses that were asked for by name are taken
before any is chosen, so that one port of a bulk request cannot take what a later one names.
"""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass

from sqlalchemy import bindparam, delete, func, select

from kaon.errors import BadRequest, Conflict, InvalidInput, NotFound
from kaon.networking.model import spans
from kaon.networking.model.port_addresses import FIXED_IPS, FixedIp, HeldIp
from kaon.networking.model.ports import PORTS, Port, WantedIp
from kaon.networking.model.segments import Segment
from kaon.networking.model.subnets import SUBNETS, Subnet
from kaon.networking.subjects import allocator
from kaon.networking.subjects.ports import virtual_ips
from kaon.networking.subjects.ports.subnet_choice import Choice, NetworkSubnets, serves
from kaon.store.schema import among
from kaon.store.tables import replace
from kaon.store.transaction import Transaction

# In one request, with those that ports get unasked in autoconfigured subnets.
MAX_ADDRESSES = 30_000

_LAST_POSITIONS = (
    select(FIXED_IPS.c.port_id, func.max(FIXED_IPS.c.position))
    .where(among(FIXED_IPS.c.port_id, "ids"))
    .group_by(FIXED_IPS.c.port_id)
)
_WITHDRAW = delete(FIXED_IPS.sql).where(
    FIXED_IPS.c.subnet_id == bindparam("subnet_id"), among(FIXED_IPS.c.port_id, "ids")
)

# The segments of a port's network that its host reaches, or None while it has no host.
Reach = Callable[[Port], list[Segment] | None]


def save(tx: Transaction, by_port: Mapping[str, Sequence[FixedIp]]) -> None:
    held = (
        HeldIp(port_id=port_id, position=n, subnet_id=ip.subnet_id, ip_address=ip.ip_address)
        for port_id, own in by_port.items()
        for n, ip in enumerate(own)
    )
    FIXED_IPS.insert(tx, held)


def release(tx: Transaction, held: Iterable[FixedIp]) -> None:
    allocator.release(tx, ((ip.subnet_id, spans.number(ip.ip_address)) for ip in held))


@dataclass(slots=True)
class _Slot:
    """One of a port's addresses. It is empty until that has been chosen."""

    subnet_id: str = ""
    ip_address: str = ""

    @property
    def fixed_ip(self) -> FixedIp:
        return FixedIp(subnet_id=self.subnet_id, ip_address=self.ip_address)


class Allocation:
    """One request's worth. Call `choose` or `assign` for each port, then `finish`.

    Both give the port back with the segment that its addresses are on, if the network is routed.
    """

    def __init__(self, tx: Transaction, network_ids: Iterable[str], reach: Reach) -> None:
        self._tx = tx
        self._subnets = {key: NetworkSubnets(tx, key) for key in network_ids}
        self._reach = reach
        self._slots: dict[str, list[_Slot]] = {}
        self._count = 0
        # The addresses that are known and must be taken, by subnet.
        self._known: dict[str, list[int]] = defaultdict(list)
        # Those that still lack an address, by the subnets that could give one.
        self._open: dict[Choice, list[_Slot]] = defaultdict(list)
        self._full: set[str] = set()

    def choose(self, port: Port) -> Port:
        """One address of each family, and one in every autoconfigured subnet."""
        slots = self._slots[port.id] = []
        subnets = self._subnets[port.network_id]
        if subnets.segment_ids:
            if (reached := self._reach(port)) is None:
                return replace(port, ip_allocation="deferred")
            port = replace(port, segment_id=_first_served(port, reached, subnets.segment_ids))
        for version in (4,) if port.is_floating_ip else (4, 6):
            if choice := subnets.choice(port, version):
                slots.append(_Slot())
                self._open[choice].append(slots[-1])
        for subnet in subnets.autoconfigured:
            if serves(subnet, port):
                slots.append(_Slot(subnet.id, subnet.eui64_address(port.mac_address)))
                self._take(slots[-1])
        if subnets.all and not slots:
            cause = f"no subnet's service_types allow device_owner {port.device_owner!r}"
            raise _none_left(port.network_id, cause)
        self._count = _counted(self._count + len(slots))
        return port

    def assign(self, port: Port, wanted: Iterable[WantedIp], held: Sequence[FixedIp] = ()) -> Port:
        """Move from what is `held` to what is `wanted`, keeping each address that still fits."""
        subnets = self._subnets[port.network_id]
        asked = [(self._subnet_for(port, each), each.ip_address) for each in wanted]
        named, kept_on = {subnet.id: subnet for subnet, _ in asked}, {ip.subnet_id for ip in held}
        slots = self._slots[port.id] = [self._resolve(port, *each) for each in asked]
        for subnet_id in sorted(named.keys() - kept_on):
            _check_service_types(named[subnet_id], port)
        port = self._on_their_segment(port, named.values())
        if slots and not port.is_router_interface:
            slots += [
                _Slot(subnet.id, subnet.eui64_address(port.mac_address))
                for subnet in subnets.autoconfigured
                if serves(subnet, port)
                and subnet.id not in named
                and (not held or subnet.id in kept_on)
            ]
        self._count = _counted(self._count + len(slots))
        spare = list(held)
        for slot in slots:
            if spare and slot.fixed_ip in spare:
                spare.remove(slot.fixed_ip)
            elif slot.ip_address:
                self._take(slot)
        for slot in (slot for slot in slots if not slot.ip_address):
            if old := next((ip for ip in spare if ip.subnet_id == slot.subnet_id), None):
                spare.remove(old)
                slot.ip_address = old.ip_address
            else:
                self._open[subnets.only(slot.subnet_id)].append(slot)
        release(self._tx, spare)
        return port

    def finish(self) -> dict[str, list[FixedIp]]:
        """The addresses of each port."""
        for subnet_id, numbers in self._known.items():
            if (clash := allocator.take(self._tx, subnet_id, numbers)) is not None:
                version = SUBNETS.by_id(self._tx, [subnet_id])[subnet_id].ip_version
                address = spans.address(clash, version)
                message = f"IP address {address} already allocated in subnet {subnet_id}."
                raise Conflict(message, "IpAddressAlreadyAllocated")
        for choice in sorted(self._open, key=len):  # those with the least choice go first
            self._fill(self._open[choice][::-1], choice)
        return {key: [slot.fixed_ip for slot in slots] for key, slots in self._slots.items()}

    def _fill(self, waiting: list[_Slot], choice: Choice) -> None:
        for subnet in choice:
            for span in () if subnet.id in self._full else subnet.pool_spans:
                for number in allocator.take_lowest(self._tx, subnet.id, span, len(waiting)):
                    slot = waiting.pop()
                    slot.subnet_id = subnet.id
                    slot.ip_address = spans.address(number, subnet.ip_version)
                if not waiting:
                    return
            self._full.add(subnet.id)
        full = ", ".join(subnet.cidr for subnet in choice)
        raise _none_left(subnet.network_id, f"the allocation pools of {full} are full")

    def _resolve(self, port: Port, subnet: Subnet, address: str | None) -> _Slot:
        """With its subnet, and with its address unless that is Kaon's to choose."""
        if subnet.is_autoconfigured and not (address and port.is_network_device):
            derived = subnet.eui64_address(port.mac_address)
            if address not in (None, derived):
                raise InvalidInput(
                    f"{address} cannot be given to a port: subnet {subnet.id} derives"
                    " addresses from MACs."
                )
            address = derived
        return _Slot(subnet.id, address or "")

    def _subnet_for(self, port: Port, wanted: WantedIp) -> Subnet:
        subnet_id, address = wanted.subnet_id, wanted.ip_address
        if subnet_id:
            subnet = next(iter(self._subnets[port.network_id].only(subnet_id)), None)
            if subnet is None:
                message = f"Subnet {subnet_id} could not be found on network {port.network_id}."
                raise NotFound(message, "SubnetNotFound")
            if address and not subnet.can_hold(address):
                message = f"IP address {address} is not a host address of {subnet.cidr}."
                raise BadRequest(message, "InvalidIpForSubnet")
            return subnet
        if not address:
            raise InvalidInput("Each of fixed_ips needs a subnet_id or an ip_address.")
        if subnet := self._subnets[port.network_id].holding(address):
            return subnet
        raise BadRequest(
            f"IP address {address} is not a host address of any subnet on network"
            f" {port.network_id}.",
            "InvalidIpForNetwork",
        )

    def _on_their_segment(self, port: Port, subnets: Iterable[Subnet]) -> Port:
        segment_ids = {subnet.segment_id for subnet in subnets}
        if len(segment_ids) > 1:
            message = "A port's addresses must all be on one segment."
            raise BadRequest(message, "FixedIpsSubnetsNotOnSameSegment")
        if not (segment_id := next(iter(segment_ids), None)):
            return port
        reached = self._reach(port)
        if reached is not None and segment_id not in [segment.id for segment in reached]:
            raise Conflict(
                f"Host {port.binding_host_id} does not reach segment {segment_id}, where"
                f" the addresses of port {port.id} are.",
                "HostNotCompatibleWithFixedIps",
            )
        return replace(port, segment_id=segment_id)

    def _take(self, slot: _Slot) -> None:
        self._known[slot.subnet_id].append(spans.number(slot.ip_address))


def _counted(addresses: int) -> int:
    if addresses > MAX_ADDRESSES:
        raise BadRequest(f"A request gives ports at most {MAX_ADDRESSES} addresses. Split it.")
    return addresses


def _first_served(port: Port, reached: list[Segment], served: set[str]) -> str:
    for segment in reached:
        if segment.id in served:
            return segment.id
    raise Conflict(
        f"Host {port.binding_host_id} reaches no segment of routed network {port.network_id} that"
        " has a subnet. Check its bridge mappings.",
        "HostNotConnectedToAnySegment",
    )


def _check_service_types(subnet: Subnet, port: Port) -> None:
    """A subnet's router and its DHCP server may be on it, whatever it is kept for."""
    serves_it = port.is_router_interface or port.device_owner == "network:dhcp"
    if subnet.service_types and not (serves_it or port.device_owner in subnet.service_types):
        raise InvalidInput(
            f"Subnet {subnet.id} is kept for the device owners {', '.join(subnet.service_types)},"
            f" and the port's is {port.device_owner!r}."
        )


def _none_left(network_id: str, cause: str) -> Conflict:
    message = f"No more IP addresses available on network {network_id}: {cause}."
    return Conflict(message, "IpAddressGenerationFailure")


def without_derived(
    tx: Transaction, wanted: Iterable[WantedIp], held: Sequence[FixedIp]
) -> list[WantedIp]:
    """For a port with a new MAC: the addresses that came from the old one must be derived again."""
    subnets = SUBNETS.by_id(tx, (ip.subnet_id for ip in held))
    stale = {
        ip.ip_address: WantedIp(subnet_id=ip.subnet_id)
        for ip in held
        if subnets[ip.subnet_id].is_autoconfigured
    }
    return [stale.get(each.ip_address or "", each) for each in wanted]


def autoconfigure(tx: Transaction, new: Iterable[Subnet]) -> None:
    """Record the addresses that guests will give themselves in new subnets of their networks."""
    subnets = [subnet for subnet in new if subnet.is_autoconfigured]
    guests = PORTS.group_by(tx, "network_id", (subnet.network_id for subnet in subnets))
    served = {
        subnet: [
            port
            for port in guests[subnet.network_id]
            if port.ip_allocation == "immediate"
            and serves(subnet, port)
            and not port.is_network_device
        ]
        for subnet in subnets
    }
    if len(subnets) > 1:  # one alone cannot be split
        _counted(sum(map(len, served.values())))
    port_ids = {port.id for ports in served.values() for port in ports}
    if not port_ids:
        return
    positions = Counter[str](dict(tx.tuples(_LAST_POSITIONS, ids=port_ids)))
    for subnet, ports in served.items():
        positions.update(port.id for port in ports)
        held = [
            HeldIp(
                port_id=port.id,
                position=positions[port.id],
                subnet_id=subnet.id,
                ip_address=subnet.eui64_address(port.mac_address),
            )
            for port in ports
        ]
        allocator.take(tx, subnet.id, (spans.number(ip.ip_address) for ip in held))
        FIXED_IPS.insert(tx, held)
    _changed(tx, port_ids)


def withdraw(tx: Transaction, subnet: Subnet) -> None:
    """Take those addresses away again, before the subnet is deleted."""
    held = FIXED_IPS.find(tx, subnet_id=subnet.id)
    virtual_ips.release(tx, subnet.network_id, [ip.ip_address for ip in held])
    holders = PORTS.by_id(tx, (ip.port_id for ip in held))
    guests = {port.id for port in holders.values() if not port.is_router_interface}
    tx.run(_WITHDRAW, subnet_id=subnet.id, ids=guests)
    _changed(tx, guests)


def _changed(tx: Transaction, ids: set[str]) -> None:
    PORTS.touch(tx, ids)
    PORTS.mark(tx, ids)
