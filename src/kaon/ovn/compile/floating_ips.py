"""Floating IPs. Each associated one comes with its `router`.

A reply must leave through a gateway that translates it back, and routing alone does not see to it:

- What routing would send through any other gateway, a policy sends to the floating IP's next hop.
- Among several gateways on the floating IP's subnet, a policy cannot choose, since OVN picks the
  port from the next hop. So each translates, without connection tracking, and any will do.
"""

import json

from kaon.networking import spans
from kaon.networking.routers import topology
from kaon.ovn.compile import routers
from kaon.ovn.rows import NbRow
from kaon.store.transaction import Row

PIN_PRIORITY = 100


def floating_ip_rows(floating: Row) -> list[NbRow]:
    if not (router := floating["router"]):
        return []
    outside, inside = floating["floating_ip_address"], floating["fixed_ip_address"]
    own = topology.gateways_for(router, floating)
    rows = [routers.nat(router, gateway, "dnat_and_snat", outside, inside) for gateway in own]
    for row in rows:
        row.key += f" {floating['id']}"  # another floating IP may take the port in the same pass
        row.columns["options"] = {"stateless": "true"} if len(own) > 1 else {}
    uplinks = [p for g in own for p in topology.uplinks(g) if spans.version(p.next_hop) == 4]
    others = [gateway for gateway in router["gateways"] if gateway not in own]
    if uplinks and others:
        rows.append(_pin(floating, others, routers.carried(uplinks)[0].next_hop))
    return rows


def _pin(floating: Row, others: list[Row], next_hop: str) -> NbRow:
    ports = ", ".join(sorted(json.dumps(routers.port_name(gateway["id"])) for gateway in others))
    return routers.member(
        floating["router"],
        "Logical_Router_Policy",
        "policies",
        floating["id"],
        priority=PIN_PRIORITY,
        match=f"ip4.src == {floating['fixed_ip_address']} && outport == {{{ports}}}",
        action="reroute",
        nexthops={next_hop},
    )
