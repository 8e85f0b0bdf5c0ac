"""What OVN's logical flows do not show: guests' routes, the way in, and whether ports are there."""

from ipaddress import ip_address, ip_network

from kaon.doctor.findings import Subject, shell
from kaon.doctor.trace.atlas import Atlas
from kaon.doctor.trace.ends import End
from kaon.doctor.trace.story import Story, dropped
from kaon.doctor.trace.tracer import Packet
from kaon.networking import spans
from kaon.networking.ports import status
from kaon.networking.ports.binding import HOST
from kaon.networking.routers import topology
from kaon.store.transaction import Row


def physnet_of(port: Row) -> str | None:
    return port["segment"]["physical_network"] if port["segment"] else None


def uplink_of(port: Row) -> str:
    """OVN's port between its switch and the physical network."""
    return f"provnet-{port['segment']['id']}"


def guests_next_hop(port: Row, packet: Packet) -> str | None:
    """By the routes that its subnets give it."""
    if topology.is_beside(port, packet.destination):
        return packet.destination
    subnet = next(s for s in topology.subnets_of([port]) if topology.holds(s, packet.source))
    routes = {ip_network(route["destination"]): route["nexthop"] for route in subnet["host_routes"]}
    fitting = [prefix for prefix in routes if ip_address(packet.destination) in prefix]
    next_hop: str | None = subnet["gateway_ip"]
    if fitting:
        next_hop = routes[max(fitting, key=lambda prefix: prefix.prefixlen)]
    return packet.destination if next_hop and not spans.number(next_hop) else next_hop


def entrance(atlas: Atlas, end: End, port: Row, sender: str) -> tuple[Row, str] | None:
    """How the physical network reaches a port of `end`: beside which port, asking for what."""
    version, ways = spans.version(end.address), [(port, end.address)]
    if end.floating:
        ways = [(atlas.port(end.floating["floating_port_id"]), end.address)]
    elif not topology.is_beside(port, sender) and (routers := atlas.routers_on(port["network_id"])):
        ways = [
            (gateway, fixed_ip["ip_address"])
            for router in routers
            if version == 6 or not router["enable_snat"]
            for gateway in router["gateways"]
            for fixed_ip in gateway["fixed_ips"]
            if fixed_ip["subnet"]["ip_version"] == version
        ]
    return next((way for way in ways if physnet_of(way[0])), None)


def check_enabled(atlas: Atlas, port: Row) -> None:
    for noun, row in ("router", atlas.router_of(port)), ("port", port):
        if row and not row["admin_state_up"]:
            subject = Subject.of(noun, row)
            command = shell(f"openstack {noun} set --enable", row["id"])
            raise dropped(noun, f"{subject} is disabled.", subject, command=command)


def check_plugged(atlas: Atlas, story: Story, port: Row) -> None:
    """One that nobody has tried to bind is taken as it would be with a guest."""
    check_enabled(atlas, port)
    subject = Subject.of("port", port)
    if port["status"] == status.ACTIVE:
        return
    if not port[HOST]:
        story.notes.append(f"The {subject} has no host yet, so no real packet passes it.")
        return
    reason = port["binding:failure_reason"] or f"{port[HOST]} has no NIC for it."
    command = shell("kaon doctor", port["id"])
    raise dropped("port", f"{subject} is DOWN. {reason}", subject, command=command)
