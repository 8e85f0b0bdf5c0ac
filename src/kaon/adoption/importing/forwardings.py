"""Port forwardings."""

from collections import Counter
from collections.abc import Mapping

import msgspec

from kaon.adoption import kinds
from kaon.adoption.importing.intake import Intake
from kaon.networking.model.port_forwardings import (
    MAX_FORWARDED_PORTS,
    MAX_FORWARDINGS,
    PORT_FORWARDINGS,
    PROTOCOLS,
    PortForwarding,
    PortRange,
)
from kaon.networking.model.routers import FLOATING_IPS, FloatingIp
from kaon.rest import values
from kaon.store.tables import replace

# Neutron takes more, but these are all that OVN's load balancers know.
_BALANCED = (*PROTOCOLS, "sctp")
_WORDS = kinds.FORWARDING.words


class _Forwarding(msgspec.Struct):
    floatingip_id: str
    protocol: str
    internal_port_id: str
    internal_ip_address: str
    description: str | None = None
    external_port: int | None = None
    internal_port: int | None = None
    external_port_range: str | None = None
    internal_port_range: str | None = None


def add(intake: Intake, floating_ips: Mapping[str, FloatingIp]) -> None:
    found = []
    for key, shown in intake.extras(kinds.FORWARDING, _Forwarding).items():
        with intake.reading(kinds.FORWARDING, key):
            if (floating := floating_ips.get(shown.floatingip_id)) and floating.forwards_ports:
                found.append(_record(key, shown))
    added = intake.add(PORT_FORWARDINGS, found)
    counts, widths = Counter[str](), Counter[str]()
    for each in added:
        counts[owner := floating_ips[each.floatingip_id].project_id] += 1
        widths[owner] += len(each.external_ports)
        if each.protocol not in PROTOCOLS:
            what = f"It keeps the protocol {each.protocol}, which Kaon would refuse in a new one."
            intake.findings.note(_WORDS, each.id, what)
    for owner in counts:
        if counts[owner] > MAX_FORWARDINGS or widths[owner] > MAX_FORWARDED_PORTS:
            what = "It forwards more ports than Kaon lets a project add to. They all keep working."
            intake.findings.note("project", owner, what)
    in_use = {each.floatingip_id for each in added}
    for floating in floating_ips.values():
        if floating.forwards_ports and floating.id not in in_use:
            intake.findings.explain(kinds.FLOATING_IP.words, floating.id, "router_id")
            FLOATING_IPS.save(intake.tx, floating, replace(floating, router_id=None))


def _record(key: str, shown: _Forwarding) -> PortForwarding:
    if shown.protocol not in _BALANCED:
        raise ValueError(f"OVN cannot forward {shown.protocol}")
    outside = _ports(shown.external_port, shown.external_port_range)
    inside = _ports(shown.internal_port, shown.internal_port_range)
    return PortForwarding(
        id=key,
        floatingip_id=shown.floatingip_id,
        protocol=shown.protocol,
        external_port_start=outside[0],
        external_port_end=outside[1],
        internal_port_id=shown.internal_port_id,
        internal_ip_address=values.address(shown.internal_ip_address),
        internal_port_start=inside[0],
        internal_port_end=inside[1],
        description=(shown.description or "").replace("\0", ""),
    )


def _ports(single: int | None, span: str | None) -> PortRange:
    first, _, last = (span or str(single)).partition(":")
    return int(first), int(last or first)
