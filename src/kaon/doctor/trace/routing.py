"""What a router does with the packet, and what OVN's flows do not show of its gateways."""

from kaon.doctor.findings import Subject, shell
from kaon.doctor.trace.story import Ending, Story, dropped
from kaon.networking import spans
from kaon.networking.ports import status
from kaon.networking.routers import health, topology
from kaon.store.transaction import Row


def is_own(router: Row, address: str) -> bool:
    sides = router["interfaces"] + router["gateways"]
    return any(ip["ip_address"] == address for port in sides for ip in port["fixed_ips"])


def pass_gateway(
    story: Story, router: Row, port_id: str, far_end: str, next_hop: str | None = None
) -> None:
    """Out if there is a `next_hop`, else in. It says nothing of a port that is no gateway."""
    if not (gateway := next((g for g in router["gateways"] if g["id"] == port_id), None)):
        return
    subject, network = Subject.of("router", router), Subject.of("network", gateway["network"])
    paths = [
        path
        for path in health.describe(router, with_hosts=False)
        if path["port_id"] == gateway["id"]
        and (gateway["status"] != status.ACTIVE or _carries(path, gateway, far_end, next_hop))
    ]
    if paths and all(path["reason"] for path in paths):
        text = f"the gateway of {subject} on {network} is down. {paths[0]['reason']}"
        raise dropped("gateway", text, subject, network, command="kaon doctor")
    way = "Out" if next_hop else "In"
    text = f"{way} by the gateway of {subject} on {network}, on {gateway['binding:host_id']}"
    story.tell("gateway", text, Subject.of("port", gateway), subject, network)


def _carries(path: Row, gateway: Row, far_end: str, next_hop: str | None) -> bool:
    """A neighbour of the gateway needs no path to an upstream router."""
    if topology.is_beside(gateway, far_end):
        return False
    if next_hop:
        return bool(path["next_hop"] == next_hop)
    return spans.version(path["next_hop"] or far_end) == spans.version(far_end)


def no_route(router: Row, destination: str, expected: list[Row], more: str = "") -> Ending:
    """`expected` has the ports that the packet is meant for."""
    subject = Subject.of("router", router)
    reasons = {path["reason"] for path in health.describe(router, with_hosts=False)} - {None}
    command: str | None = None
    held = [ip for port in expected for ip in port["fixed_ips"] if ip["ip_address"] == destination]
    if len(held) == 1:
        more += f" It has no interface on {Subject.of('subnet', held[0]['subnet'])}."
        command = shell("openstack router add subnet", router["id"], held[0]["subnet_id"])
    elif reasons:
        more, command = f" {' '.join(sorted(reasons))}", "kaon doctor"
    elif not router["gateways"]:
        more = " It has no gateway."
        command = shell("openstack router set --external-gateway NETWORK", router["id"])
    text = f"{subject} has no route to {destination}.{more}"
    return dropped("route", text, subject, command=command)
