"""What a router does with the packet, and what OVN's flows do not show of its gateways."""

from kaon.doctor.findings import Subject, blank, shell
from kaon.doctor.trace.report import Ending, Report, dropped
from kaon.networking.model import spans
from kaon.networking.model.port_addresses import LocatedPort
from kaon.networking.model.ports import ACTIVE, Port
from kaon.networking.model.routers import FloatingIp
from kaon.networking.model.topology import Topology
from kaon.networking.subjects.ports.virtual_ips import PARENT_HOST
from kaon.networking.subjects.routers import health


def is_own(topology: Topology, address: str) -> bool:
    return any(own.ip_address == address for port in topology.ports for own in port.addresses)


def pass_gateway(
    report: Report, topology: Topology, port_id: str, far_end: str, next_hop: str | None = None
) -> None:
    """Out if there is a `next_hop`, else in. It says nothing of a port that is no gateway."""
    if not (gateway := next((g for g in topology.gateways if g.id == port_id), None)):
        return
    router, network = Subject.of("router", topology.router), Subject.of("network", gateway.network)
    paths = [
        path
        for path in health.paths(topology)
        if path.gateway is gateway
        and (gateway.port.status != ACTIVE or _carries(path, far_end, next_hop))
    ]
    if paths and all(path.reason for path in paths):
        text = f"the gateway of {router} on {network} is down. {paths[0].reason}"
        raise dropped("gateway", text, router, network, command="kaon doctor")
    way = "Out" if next_hop else "In"
    text = f"{way} by the gateway of {router} on {network}, on {gateway.port.binding_host_id}"
    report.tell("gateway", text, Subject.of("port", gateway.port), router, network)


def pass_own_host(
    report: Report, way: str, floating: FloatingIp, port: Port, gateway: LocatedPort
) -> None:
    """In place of `pass_gateway`, for a floating IP that is distributed to this port's host."""
    subject = Subject("floatingip", floating.id, floating.floating_ip_address)
    network = Subject.of("network", gateway.network)
    host = port.binding_vif_details.get(PARENT_HOST) or port.binding_host_id
    text = f"{way} by the distributed floating IP {subject.name} on {network}, on {host}"
    report.tell("gateway", text, subject, network)


def note_hairpin(report: Report, topology: Topology, gateway: LocatedPort) -> None:
    """northd tells one gateway the MAC of each floating IP. Another may ask for it in vain."""
    if len(topology.gateways_on(gateway.network.id)) > 1:
        report.notes.append(
            f"The {Subject.of('router', topology.router)} has several gateways on one network, so"
            " OVN may lose its guests' packets to its own floating IPs. Use their fixed IPs."
        )


def _carries(path: health.PathHealth, far_end: str, next_hop: str | None) -> bool:
    """A neighbour of the gateway needs no path to an upstream router."""
    if path.gateway.is_beside(far_end):
        return False
    if next_hop:
        return path.next_hop == next_hop
    return spans.version(path.next_hop or far_end) == spans.version(far_end)


def no_route(
    topology: Topology, destination: str, expected: list[LocatedPort], more: str = ""
) -> Ending:
    """`expected` has the ports that the packet is meant for."""
    router = Subject.of("router", topology.router)
    reasons = {path.reason for path in health.paths(topology) if path.reason}
    command: str | None = None
    subnets = [a.subnet for port in expected for a in port.addresses if a.ip_address == destination]
    if len(subnets) == 1:
        more += f" It has no interface on {Subject.of('subnet', subnets[0])}."
        command = shell("openstack router add subnet", router.id, subnets[0].id)
    elif reasons:
        more, command = f" {' '.join(sorted(reasons))}", "kaon doctor"
    elif not topology.gateways:
        more = " It has no gateway."
        command = shell(
            "openstack router set --external-gateway", blank("EXTERNAL_NETWORK"), router.id
        )
    return dropped(
        "route", f"{router} has no route to {destination}.{more}", router, command=command
    )
