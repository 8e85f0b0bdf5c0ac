"""Port forwardings that some clients cannot use."""

from collections.abc import Iterator

from sqlalchemy import select

from kaon.doctor.findings import WARNING, Finding, Subject, shell
from kaon.networking.model.port_forwardings import FORWARDS_PORTS, PORT_FORWARDINGS
from kaon.networking.model.routers import FLOATING_IPS, FloatingIp
from kaon.networking.model.topology import topologies_by_id
from kaon.ovn.compile.port_forwardings import local_interfaces
from kaon.store.transaction import Transaction
from kaon.wording import counted

_FORWARDING = select(FLOATING_IPS.sql).where(FORWARDS_PORTS)


def check(tx: Transaction) -> Iterator[Finding]:
    found = FLOATING_IPS.all(tx, _FORWARDING)
    forwardings = PORT_FORWARDINGS.group_by(tx, "floatingip_id", (each.id for each in found))
    routers = topologies_by_id(tx, (each.router_id for each in found))
    for floating in found:
        _, left_out = local_interfaces(routers[floating.router_id or ""], forwardings[floating.id])
        if left_out:
            yield Finding(
                "forwarding-not-local",
                WARNING,
                _subject(floating),
                f"It forwards too many ports for all of its router's networks. Guests on"
                f" {counted(len(left_out), 'network')}, such as"
                f" {Subject.of('network', left_out[0].network)}, cannot reach it.",
                "Let them use the fixed IPs, or forward fewer ports.",
                shell("openstack floating ip port forwarding list", floating.id),
            )
    # The API refuses this, but a cloud that Neutron ran may have it.
    targets = {
        (each.internal_port_id, each.internal_ip_address): floating
        for floating in found
        for each in forwardings[floating.id]
    }
    for other in FLOATING_IPS.find_among(tx, "port_id", {port_id for port_id, _ in targets}):
        if forwarder := targets.get((other.port_id or "", other.fixed_ip_address or "")):
            yield Finding(
                "forwarding-beside-floating-ip",
                WARNING,
                _subject(forwarder),
                f"It forwards ports to {other.fixed_ip_address}, which also has floating IP"
                f" {other.floating_ip_address}. Replies may leave with the wrong address.",
                "Delete those forwardings, or disassociate the other floating IP.",
                shell("openstack floating ip unset --port", other.id),
            )


def _subject(floating: FloatingIp) -> Subject:
    return Subject("floatingip", floating.id, floating.floating_ip_address)
