"""What the user means by a source and a destination."""

from contextlib import suppress
from dataclasses import dataclass, replace
from ipaddress import ip_address
from itertools import product

from kaon.doctor.findings import Subject
from kaon.doctor.trace.lookups import Lookups
from kaon.errors import BadRequest, Conflict, NotFound
from kaon.networking.model import spans
from kaon.networking.model.port_addresses import LocatedPort
from kaon.networking.model.routers import FloatingIp
from kaon.rest import values

NAMED_IN_AN_ERROR = 5


@dataclass(frozen=True)
class Endpoint:
    """Without ports, it is outside the cloud, or a floating IP that leads nowhere."""

    # Several where networks overlap.
    ports: list[LocatedPort]
    address: str = ""
    floating: FloatingIp | None = None

    @property
    def port(self) -> LocatedPort:
        if len(self.ports) > 1:
            some = ", ".join(port.id for port in self.ports[:NAMED_IN_AN_ERROR])
            message = f"{len(self.ports)} ports have {self.address}, such as {some}. Name one."
            raise Conflict(message, "AmbiguousAddress")
        return self.ports[0]


def resolve(lookups: Lookups, source_text: str, destination_text: str) -> tuple[Endpoint, Endpoint]:
    """Both come with an address, of the same family."""
    source, destination = _end(lookups, source_text), _end(lookups, destination_text)
    if source.floating:
        if not source.ports:
            raise BadRequest(f"Floating IP {source.address} has no port to send from.")
        source = Endpoint(source.ports, source.floating.fixed_ip_address or "")
    if source.ports and lookups.router_of(source.port.id):
        raise BadRequest(f"{source_text} is a router's. Trace from a guest, or from outside.")
    if not (source.ports or destination.ports or destination.floating):
        raise BadRequest(f"No port has {source.address} or {destination.address}.")
    pairs = [
        (own, other)
        for own, other in product(_addresses(source), _addresses(destination))
        if spans.version(own) == spans.version(other)
    ]
    if not pairs:
        raise BadRequest(f"{source_text} and {destination_text} have no IP version in common.")

    def detour(pair: tuple[str, str]) -> tuple[bool, int]:
        is_direct = any(port.is_beside(pair[1]) for port in source.ports)
        return not is_direct, spans.version(pair[0])

    own, other = min(pairs, key=detour)
    if own == other and {p.id for p in source.ports} & {p.id for p in destination.ports}:
        raise BadRequest(f"Both ends are {own}, so no packet would leave the guest.")
    if not (source.ports or destination.address or destination.port.is_beside(own)):
        # From outside, a port is reached at its floating IP.
        for floating in lookups.floating_ips(port_id=destination.port.id):
            if spans.version(own) == 4:
                return source, Endpoint(destination.ports, floating.floating_ip_address, floating)
    return replace(source, address=own), replace(destination, address=other)


def forwarded(lookups: Lookups, end: Endpoint, protocol: str, port: int | None) -> Endpoint:
    """With the guest's port, if it is a floating IP that forwards this port."""
    if end.floating and end.floating.forwards_ports and port:
        for each in lookups.forwardings(floatingip_id=end.floating.id, protocol=protocol):
            if port in each.external_ports:
                return replace(end, ports=lookups.ports(id=each.internal_port_id))
    return end


def _end(lookups: Lookups, text: str) -> Endpoint:
    with suppress(ValueError):
        return _at_address(lookups, values.address(text.strip()))
    found = (lookups.ports(id=text) or lookups.ports(name=text)) if text else []
    if not found:
        raise NotFound(f"{text!r} is no address, and no port's name or ID.", "PortNotFound")
    if len(found) > 1:
        raise Conflict(f"{len(found)} ports are named {text!r}. Give an ID.", "AmbiguousName")
    if found[0].port.is_floating_ip:
        return _at_address(lookups, _addresses(Endpoint(found))[0])
    return Endpoint(found)


def _at_address(lookups: Lookups, address: str) -> Endpoint:
    parsed = ip_address(address)
    is_special = parsed.is_multicast or parsed.is_unspecified or parsed.is_loopback
    if is_special or address == "255.255.255.255":
        raise BadRequest(f"{address} is not the address of one other machine.")
    holders = lookups.with_address(address)
    if len(holders) == 1:
        for floating in lookups.floating_ips(floating_port_id=holders[0].id):
            behind = lookups.ports(id=floating.port_id) if floating.port_id else []
            return Endpoint(behind, address, floating)
    return Endpoint(holders, address)


def _addresses(end: Endpoint) -> list[str]:
    if end.address:
        return [end.address]
    if not end.port.addresses:
        raise BadRequest(f"The {Subject.of('port', end.port.port)} has no address.")
    return [address.ip_address for address in end.port.addresses]
