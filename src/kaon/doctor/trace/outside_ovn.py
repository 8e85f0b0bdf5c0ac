"""What OVN's logical flows do not show: guests' routes, the way in, and whether ports are there."""

from ipaddress import ip_address, ip_network

from kaon.doctor.findings import Subject, shell
from kaon.doctor.trace.endpoints import Endpoint
from kaon.doctor.trace.lookups import Lookups
from kaon.doctor.trace.ovn_trace import Packet
from kaon.doctor.trace.report import UNKNOWN, Ending, Report, Step, dropped
from kaon.networking.model import spans
from kaon.networking.model.agents import CHASSIS, kind_for
from kaon.networking.model.port_addresses import LocatedPort
from kaon.networking.model.ports import ACTIVE, Port
from kaon.networking.subjects.ports.virtual_ips import PARENT_HOST
from kaon.ovn.compile.switches import localnet_name

# Beside which port a packet enters from the physical network, and whom it asks for.
Entrance = tuple[LocatedPort, str]


def localnet_of(located: LocatedPort) -> str:
    """OVN's port between its switch and the physical network."""
    assert located.segment is not None
    return localnet_name(located.segment)


def guests_next_hop(located: LocatedPort, packet: Packet) -> str | None:
    """By the routes that its subnets give it."""
    if located.is_beside(packet.destination):
        return packet.destination
    subnet = next(subnet for subnet in located.subnets if subnet.contains(packet.source))
    routes = {ip_network(route.destination): route.nexthop for route in subnet.host_routes}
    fitting = [prefix for prefix in routes if ip_address(packet.destination) in prefix]
    next_hop = subnet.gateway_ip
    if fitting:
        next_hop = routes[max(fitting, key=lambda prefix: prefix.prefixlen)]
    return packet.destination if next_hop and not spans.number(next_hop) else next_hop


def entrance(lookups: Lookups, end: Endpoint, located: LocatedPort, sender: str) -> Entrance | None:
    """How the physical network reaches one of the ports of `end`."""
    version, ways = spans.version(end.address), [(located, end.address)]
    if end.floating:
        ways = [(lookups.port(end.floating.floating_port_id), end.address)]
    elif not located.is_beside(sender) and (routers := lookups.routers_on(located.network.id)):
        ways = [
            (gateway, address.ip_address)
            for topology in routers
            if version == 6 or not topology.router.enable_snat
            for gateway in topology.gateways
            for address in gateway.addresses
            if address.subnet.ip_version == version
        ]
    return next((way for way in ways if way[0].physnet), None)


def check_enabled(lookups: Lookups, port: Port) -> None:
    topology = lookups.router_of(port.id)
    for noun, record in ("router", topology.router if topology else None), ("port", port):
        if record and not record.admin_state_up:
            subject = Subject.of(noun, record)
            command = shell(f"openstack {noun} set --enable", record.id)
            raise dropped(noun, f"{subject} is disabled.", subject, command=command)


def check_plugged(lookups: Lookups, report: Report, port: Port) -> None:
    """One that nobody has tried to bind is taken as it would be with a guest."""
    check_enabled(lookups, port)
    subject, command = Subject.of("port", port), shell("kaon doctor", port.id)
    if port.status == ACTIVE and _is_on_dead_host(lookups, port):
        text = f"The {subject} is on {port.binding_host_id}, which has stopped reporting."
        raise Ending(UNKNOWN, Step("port", f"{text} It may be down.", (subject,)), command)
    if port.status == ACTIVE or port.binding_vif_details.get(PARENT_HOST):
        return
    if not port.binding_host_id:
        report.notes.append(f"The {subject} has no host yet, so no real packet passes it.")
        return
    reason = port.binding_failure_reason or f"{port.binding_host_id} has no NIC for it."
    raise dropped("port", f"{subject} is DOWN. {reason}", subject, command=command)


def _is_on_dead_host(lookups: Lookups, port: Port) -> bool:
    """Such a port stays ACTIVE, since its host may still forward."""
    kind = CHASSIS if port.is_on_switch else kind_for(port)
    agent = lookups.host(port.binding_host_id).agents.get(kind) if kind else None
    return agent is not None and not agent.alive
