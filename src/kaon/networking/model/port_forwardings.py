"""Port forwardings: single ports of a floating IP, each of which leads to a guest's."""

from typing import Annotated

from msgspec import UNSET
from sqlalchemy import UniqueConstraint, select

from kaon.networking.model import spans
from kaon.networking.model.base import Identified, Maybe, Patch, UnownedDraft
from kaon.networking.model.objects import ObjectTable
from kaon.networking.model.ports import PORTS
from kaon.networking.model.routers import FLOATING_IPS, FloatingIp
from kaon.store.tables import Column, reference

PROTOCOLS = "tcp", "udp"
# For one project. OVN knows no ranges, so each port costs northd and the hosts flows of its own.
MAX_FORWARDED_PORTS, MAX_FORWARDINGS = 4096, 1024

# The first port and the last.
PortRange = tuple[int, int]


class PortForwarding(Identified):
    floatingip_id: Annotated[str, reference(FLOATING_IPS, index=False)]
    protocol: Annotated[str, Column(8)]
    external_port_start: int
    external_port_end: int
    internal_port_id: Annotated[str, reference(PORTS)]
    internal_ip_address: Annotated[str, Column(64)]
    # As many as the external ones, or one for them all.
    internal_port_start: int
    internal_port_end: int
    description: str = ""

    @property
    def external_ports(self) -> range:
        return range(self.external_port_start, self.external_port_end + 1)

    @property
    def internal_ports(self) -> range:
        return range(self.internal_port_start, self.internal_port_end + 1)

    def internal_port_for(self, external_port: int) -> int:
        offset = external_port - self.external_port_start
        return min(self.internal_port_start + offset, self.internal_port_end)


PORT_FORWARDINGS = ObjectTable(
    "port_forwardings",
    PortForwarding,
    UniqueConstraint("floatingip_id", "external_port_start", "protocol"),
    noun="port_forwarding",
    parent=FLOATING_IPS,
    visible=lambda own: own.c.floatingip_id.in_(
        select(FLOATING_IPS.c.id).where(FLOATING_IPS.visible)
    ),
)
# `FloatingIp.forwards_ports`, in SQL.
FORWARDS_PORTS = FLOATING_IPS.c.router_id.is_not(None) & FLOATING_IPS.c.port_id.is_(None)


class PortForwardingDraft(UnownedDraft):
    floatingip_id: str
    protocol: str
    internal_port_id: str
    internal_ip_address: str
    external_port: int | None = None
    external_port_range: PortRange | None = None
    internal_port: int | None = None
    internal_port_range: PortRange | None = None


class PortForwardingPatch(Patch):
    protocol: Maybe[str] = UNSET
    internal_port_id: Maybe[str] = UNSET
    internal_ip_address: Maybe[str] = UNSET
    # Null changes nothing: clients send it for the spelling that they do not use.
    external_port: int | None = None
    external_port_range: PortRange | None = None
    internal_port: int | None = None
    internal_port_range: PortRange | None = None


def link_number(floating: FloatingIp) -> int:
    """Tells a router's floating IPs apart in 23 bits. See `ovn.compile.port_forwardings`."""
    return spans.number(floating.floating_ip_address) % 2**23
