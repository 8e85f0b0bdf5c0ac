"""Floating IPs. Each associated one comes with its `router`.

A reply must leave through a gateway that translates it back, and routing alone does not see to it:

- Gateways on other networks are kept out by a policy that sends the port's outbound traffic to
  the floating network's next hop.
- Among several gateways on the floating network, a policy cannot choose, since OVN picks the port
  from the next hop. So each of them translates, without connection tracking, and any will do.
"""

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
    own = [g for g in router["gateways"] if g["network_id"] == floating["floating_network_id"]]
    rows = [routers.nat(router, gateway, "dnat_and_snat", outside, inside) for gateway in own]
    for row in rows:
        row.key += f" {floating['id']}"  # another floating IP may take the port in the same pass
        row.columns["options"] = {"stateless": "true"} if len(own) > 1 else {}
    uplinks = [p for g in own for p in topology.uplinks(g) if spans.version(p.next_hop) == 4]
    if uplinks and len(own) < len(router["gateways"]):
        rows.append(_pin(floating, router, own, routers.carried(uplinks)[0].next_hop))
    return rows


def _pin(floating: Row, router: Row, own: list[Row], next_hop: str) -> NbRow:
    own_ids = {gateway["id"] for gateway in own}
    routed_right = {
        *routers.inside_prefixes(router),
        *(subnet["cidr"] for subnet in topology.subnets_of(own)),
        *(
            destination
            for destination, paths in topology.routes(router).items()
            if all(path.port["id"] in own_ids for path in paths) and not destination.endswith("/0")
        ),
    }
    exempt = ", ".join(sorted(prefix for prefix in routed_right if spans.version(prefix) == 4))
    return routers.member(
        router,
        "Logical_Router_Policy",
        "policies",
        floating["id"],
        priority=PIN_PRIORITY,
        match=f"ip4.src == {floating['fixed_ip_address']} && ip4.dst != {{{exempt}}}",
        action="reroute",
        nexthops={next_hop},
    )
