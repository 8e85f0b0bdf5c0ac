"""Gives ports their fixed IPs, and takes them back.

The caller holds the lock of each port's network. Addresses that were asked for by name are taken
before any is chosen, so that one port of a bulk request cannot take what a later one names.
"""

from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass

from kaon.errors import BadRequest, Conflict, InvalidInput, NotFound
from kaon.networking.model import spans
from kaon.networking.model.port_addresses import FIXED_IPS, FixedIp, HeldIp
from kaon.networking.model.ports import PORTS, Port, WantedIp
from kaon.networking.model.segments import Segment
from kaon.networking.model.subnets import SUBNETS, Subnet, subnets_of
from kaon.networking.subjects import allocator
from kaon.store.tables import replace
from kaon.store.transaction import Transaction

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
    for fixed_ip in held:
        allocator.release(tx, fixed_ip.subnet_id, spans.number(fixed_ip.ip_address))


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
        self._subnets = subnets_of(tx, network_ids)
        self._by_id = {subnet.id: subnet for own in self._subnets.values() for subnet in own}
        self._reach = reach
        self._slots: dict[str, list[_Slot]] = {}
        # Those that still lack an address, by their network and the subnets that could give one.
        self._open: dict[tuple[str, tuple[str, ...]], list[_Slot]] = defaultdict(list)

    def choose(self, port: Port) -> Port:
        """One address of each family, and one in every autoconfigured subnet."""
        slots = self._slots[port.id] = []
        subnets = self._subnets[port.network_id]
        if subnets and subnets[0].segment_id:
            if (reached := self._reach(port)) is None:
                return replace(port, ip_allocation="deferred")
            port = replace(port, segment_id=_first_served(port, reached, subnets))
        eligible = self._eligible(port)
        if subnets and not eligible:
            cause = f"no subnet's service_types allow device_owner {port.device_owner!r}"
            raise _none_left(port.network_id, cause)
        for version in 4, 6:
            choice = (s.id for s in eligible if s.ip_version == version and not s.is_autoconfigured)
            if subnet_ids := tuple(choice):
                slots.append(_Slot())
                self._open[port.network_id, subnet_ids].append(slots[-1])
        for subnet in eligible:
            if subnet.is_autoconfigured:
                slots.append(self._resolve(port, WantedIp(subnet_id=subnet.id)))
                self._take(slots[-1])
        return port

    def assign(self, port: Port, wanted: Iterable[WantedIp], held: Sequence[FixedIp] = ()) -> Port:
        """Move from what is `held` to what is `wanted`, keeping each address that still fits."""
        slots = self._slots[port.id] = [self._resolve(port, each) for each in wanted]
        named, kept_on = {slot.subnet_id for slot in slots}, {ip.subnet_id for ip in held}
        for subnet_id in sorted(named - kept_on):
            _check_service_types(self._by_id[subnet_id], port)
        port = self._on_their_segment(port, slots)
        if slots and not port.is_router_interface:
            slots += [
                self._resolve(port, WantedIp(subnet_id=subnet.id))
                for subnet in self._eligible(port)
                if subnet.is_autoconfigured
                and subnet.id not in named
                and (not held or subnet.id in kept_on)
            ]
        asked = [slot.fixed_ip for slot in slots]
        spare = [fixed_ip for fixed_ip in held if fixed_ip not in asked]
        for slot, fixed_ip in zip(slots, asked, strict=True):
            if slot.ip_address:
                if fixed_ip not in held or asked.count(fixed_ip) > 1:
                    self._take(slot)
            elif old := next((ip for ip in spare if ip.subnet_id == slot.subnet_id), None):
                spare.remove(old)
                slot.ip_address = old.ip_address
            else:
                self._open[port.network_id, (slot.subnet_id,)].append(slot)
        release(self._tx, spare)
        return port

    def finish(self) -> dict[str, list[FixedIp]]:
        """The addresses of each port."""
        # Those with the least choice go first.
        for network_id, subnet_ids in sorted(self._open, key=lambda key: len(key[1])):
            waiting = self._open[network_id, subnet_ids][::-1]
            for subnet in map(self._by_id.__getitem__, subnet_ids):
                for span in subnet.pool_spans:
                    if not waiting:
                        break
                    for number in allocator.take_lowest(self._tx, subnet.id, span, len(waiting)):
                        slot = waiting.pop()
                        slot.subnet_id = subnet.id
                        slot.ip_address = spans.address(number, subnet.ip_version)
            if waiting:
                full = ", ".join(self._by_id[subnet_id].cidr for subnet_id in subnet_ids)
                raise _none_left(network_id, f"the allocation pools of {full} are full")
        return {key: [slot.fixed_ip for slot in slots] for key, slots in self._slots.items()}

    def _eligible(self, port: Port) -> list[Subnet]:
        """Subnets that are meant for this kind of port come before those that are open to all."""
        subnets = [subnet for subnet in self._subnets[port.network_id] if _serves(subnet, port)]
        return sorted(subnets, key=lambda subnet: not subnet.service_types)

    def _resolve(self, port: Port, wanted: WantedIp) -> _Slot:
        """With its subnet, and with its address unless that is Kaon's to choose."""
        address, subnet = wanted.ip_address, self._subnet_for(port, wanted)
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
            subnet = self._by_id.get(subnet_id)
            if subnet is None or subnet.network_id != port.network_id:
                message = f"Subnet {subnet_id} could not be found on network {port.network_id}."
                raise NotFound(message, "SubnetNotFound")
            if address and not subnet.can_hold(address):
                message = f"IP address {address} is not a host address of {subnet.cidr}."
                raise BadRequest(message, "InvalidIpForSubnet")
            return subnet
        if not address:
            raise InvalidInput("Each of fixed_ips needs a subnet_id or an ip_address.")
        for subnet in self._subnets[port.network_id]:
            if subnet.can_hold(address):
                return subnet
        raise BadRequest(
            f"IP address {address} is not a host address of any subnet on network"
            f" {port.network_id}.",
            "InvalidIpForNetwork",
        )

    def _on_their_segment(self, port: Port, slots: list[_Slot]) -> Port:
        segment_ids = {self._by_id[slot.subnet_id].segment_id for slot in slots}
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
        if not allocator.take(self._tx, slot.subnet_id, spans.number(slot.ip_address)):
            message = f"IP address {slot.ip_address} already allocated in subnet {slot.subnet_id}."
            raise Conflict(message, "IpAddressAlreadyAllocated")


def _first_served(port: Port, reached: list[Segment], subnets: list[Subnet]) -> str:
    served = {subnet.segment_id for subnet in subnets}
    for segment in reached:
        if segment.id in served:
            return segment.id
    raise Conflict(
        f"Host {port.binding_host_id} reaches no segment of routed network {port.network_id} that"
        " has a subnet. Check its bridge mappings.",
        "HostNotConnectedToAnySegment",
    )


def _serves(subnet: Subnet, port: Port) -> bool:
    if port.is_floating_ip and subnet.ip_version == 6:
        return False
    is_for_its_kind = not subnet.service_types or port.device_owner in subnet.service_types
    return is_for_its_kind and subnet.segment_id in (None, port.segment_id)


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


def autoconfigure(tx: Transaction, subnet: Subnet) -> None:
    """Record the addresses that a network's guests will give themselves in a new subnet."""
    addressed = PORTS.find(tx, network_id=subnet.network_id, ip_allocation="immediate")
    guests = [port for port in addressed if _serves(subnet, port) and not port.is_network_device]
    held = FIXED_IPS.group_by(tx, "port_id", (port.id for port in guests))
    for port in guests:
        address = subnet.eui64_address(port.mac_address)
        allocator.take(tx, subnet.id, spans.number(address))
        position = max((ip.position for ip in held[port.id]), default=0) + 1
        new = HeldIp(port_id=port.id, position=position, subnet_id=subnet.id, ip_address=address)
        FIXED_IPS.insert(tx, [new])
    _changed(tx, guests)


def withdraw(tx: Transaction, subnet: Subnet) -> None:
    """Take those addresses away again, before the subnet is deleted."""
    holders = PORTS.by_id(tx, (ip.port_id for ip in FIXED_IPS.find(tx, subnet_id=subnet.id)))
    guests = [port for port in holders.values() if not port.is_router_interface]
    for port in guests:
        FIXED_IPS.delete(tx, port_id=port.id, subnet_id=subnet.id)
    _changed(tx, guests)


def _changed(tx: Transaction, ports: list[Port]) -> None:
    ids = [port.id for port in ports]
    PORTS.touch(tx, ids)
    PORTS.mark(tx, ids)
