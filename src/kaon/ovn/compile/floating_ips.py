"""Floating IPs.

A reply must leave through a gateway that translates it back, and routing alone does not see to it:

- What routing would send through any other gateway, a policy sends to the floating IP's next hop.
- Among several gateways on the floating IP's subnet, a policy cannot choose, since OVN picks the
  port from the next hop. So each translates, without connection tracking, and any will do.
"""

import json

from kaon.networking.model import spans
from kaon.networking.model.routers import FloatingIp
from kaon.networking.model.topology import Topology
from kaon.ovn.compile import routers
from kaon.ovn.rows import NbRow
from kaon.settings import Settings
from kaon.store.tables import Value

PIN_PRIORITY = 100
REASON_KEY = "kaon:centralized_reason"


class Site(Value):
    """Where it is translated: on its port's host if it has a MAC, and otherwise at its gateway."""

    mac: str | None = None
    centralized_reason: str | None = None


AT_GATEWAY = Site()


def floating_ip_rows(
    floating: FloatingIp, topology: Topology, settings: Settings, site: Site = AT_GATEWAY
) -> list[NbRow]:
    """For one that is associated."""
    outside, inside = floating.floating_ip_address, floating.fixed_ip_address
    assert inside is not None
    own = topology.gateways_for(floating)
    rows = [routers.nat(gateway, "dnat_and_snat", outside, inside) for gateway in own]
    is_stateless = settings.stateless_nat or len(own) > 1
    for row in rows:
        row.key += f" {floating.id}"  # another floating IP may take the port in the same pass
        row.columns["options"] = {"stateless": "true"} if is_stateless else {}
        if site.mac:
            row.columns |= {"logical_port": floating.port_id, "external_mac": site.mac}
        elif site.centralized_reason:
            row.columns.setdefault("external_ids", {})[REASON_KEY] = site.centralized_reason
    uplinks = [path for g in own for path in g.uplinks if spans.version(path.next_hop) == 4]
    others = {gateway.id for gateway in topology.gateways} - {gateway.id for gateway in own}
    if not (uplinks and others):
        return rows
    ports = ", ".join(sorted(json.dumps(routers.port_name(port_id)) for port_id in others))
    pin = routers.member(
        topology.router.id,
        "Logical_Router_Policy",
        "policies",
        floating.id,
        priority=PIN_PRIORITY,
        match=f"ip4.src == {inside} && outport == {{{ports}}}",
        action="reroute",
        nexthops={routers.carried(uplinks)[0].next_hop},
    )
    return [*rows, pin]
