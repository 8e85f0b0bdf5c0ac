"""Port forwardings that some clients cannot use."""

from collections.abc import Iterator

from sqlalchemy import select

from kaon.doctor.findings import WARNING, Finding, Subject, shell
from kaon.networking.model.port_forwardings import FORWARDS_PORTS, PORT_FORWARDINGS
from kaon.networking.model.routers import FLOATING_IPS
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
                Subject("floatingip", floating.id, floating.floating_ip_address),
                f"It forwards too many ports for all of its router's networks. Guests on"
                f" {counted(len(left_out), 'network')}, such as"
                f" {Subject.of('network', left_out[0].network)}, cannot reach it.",
                "Let them use the fixed IPs, or forward fewer ports.",
                shell("openstack floating ip port forwarding list", floating.id),
            )
