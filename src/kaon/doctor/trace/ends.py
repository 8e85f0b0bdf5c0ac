"""What the user means by a source and a destination."""

from contextlib import suppress
from dataclasses import dataclass, replace
from ipaddress import ip_address
from itertools import product

from kaon.doctor.findings import Subject
from kaon.doctor.trace.atlas import Atlas
from kaon.errors import BadRequest, Conflict, NotFound
from kaon.networking import spans
from kaon.networking.ports import owners
from kaon.networking.routers import topology
from kaon.networking.routers.tables import floating_ips
from kaon.rest import values
from kaon.store.transaction import Row

NAMED_IN_AN_ERROR = 5


@dataclass(frozen=True)
class End:
    """Without ports, it is outside the cloud, or a floating IP that leads nowhere."""

    # Several where networks overlap.
    ports: list[Row]
    address: str = ""
    floating: Row | None = None

    @property
    def port(self) -> Row:
        if len(self.ports) > 1:
            some = ", ".join(port["id"] for port in self.ports[:NAMED_IN_AN_ERROR])
            message = f"{len(self.ports)} ports have {self.address}, such as {some}. Name one."
            raise Conflict(message, "AmbiguousAddress")
        return self.ports[0]


def resolve(atlas: Atlas, source_text: str, destination_text: str) -> tuple[End, End]:
    """Both come with an address, of the same family."""
    source, destination = _end(atlas, source_text), _end(atlas, destination_text)
    if source.floating:
        if not source.ports:
            raise BadRequest(f"Floating IP {source.address} has no port to send from.")
        source = End(source.ports, source.floating["fixed_ip_address"])
    if source.ports and atlas.router_of(source.port):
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
        is_direct = any(topology.is_beside(port, pair[1]) for port in source.ports)
        return not is_direct, spans.version(pair[0])

    own, other = min(pairs, key=detour)
    if own == other and {p["id"] for p in source.ports} & {p["id"] for p in destination.ports}:
        raise BadRequest(f"Both ends are {own}, so no packet would leave the guest.")
    if not (source.ports or destination.address or topology.is_beside(destination.port, own)):
        # From outside, a port is reached at its floating IP.
        for floating in atlas.find(floating_ips, port_id=destination.port["id"]):
            if spans.version(own) == 4:
                return source, End(destination.ports, floating["floating_ip_address"], floating)
    return replace(source, address=own), replace(destination, address=other)


def _end(atlas: Atlas, text: str) -> End:
    with suppress(ValueError):
        return _at_address(atlas, values.address(text.strip()))
    found = (atlas.ports(id=text) or atlas.ports(name=text)) if text else []
    if not found:
        raise NotFound(f"{text!r} is no address, and no port's name or ID.", "PortNotFound")
    if len(found) > 1:
        raise Conflict(f"{len(found)} ports are named {text!r}. Give an ID.", "AmbiguousName")
    if owners.is_floating_ip(found[0]):
        return _at_address(atlas, _addresses(End(found))[0])
    return End(found)


def _at_address(atlas: Atlas, address: str) -> End:
    parsed = ip_address(address)
    is_special = parsed.is_multicast or parsed.is_unspecified or parsed.is_loopback
    if is_special or address == "255.255.255.255":
        raise BadRequest(f"{address} is not the address of one other machine.")
    holders = atlas.with_address(address)
    if len(holders) == 1:
        for floating in atlas.find(floating_ips, floating_port_id=holders[0]["id"]):
            behind = atlas.ports(id=floating["port_id"]) if floating["port_id"] else []
            return End(behind, address, floating)
    return End(holders, address)


def _addresses(end: End) -> list[str]:
    if end.address:
        return [end.address]
    if not end.port["fixed_ips"]:
        raise BadRequest(f"The {Subject.of('port', end.port)} has no address.")
    return [fixed_ip["ip_address"] for fixed_ip in end.port["fixed_ips"]]
