"""Port forwardings.

A floating IP has a load balancer for each protocol's single ports, and one for each range, which
a change of the others then leaves alone. They hang on the router, for what comes from outside, and
on the router's switches, so that their own guests reach the address with no gateway between.

With several gateways the router cannot have them: OVN 23.03 serves a load balancer on one gateway
alone, which Kaon cannot choose, and any release may send replies through the others. So the
floating IP gets a *front*: a router of its own, with that address, one gateway and a link to the
real router. There, a policy sends the forwarded ports' replies back over the link.
"""

import json
from collections import defaultdict
from collections.abc import Iterator, Sequence
from ipaddress import IPv4Address

from kaon.networking.model import spans
from kaon.networking.model.port_forwardings import PortForwarding, link_number
from kaon.networking.model.ports import Port
from kaon.networking.model.routers import FloatingIp
from kaon.networking.model.segments import max_mtu
from kaon.networking.model.topology import EVERYWHERE, Gateway, RouterPort, Topology
from kaon.ovn.compile import qos, routers, switches
from kaon.ovn.rows import NbRow, named, place, uuid_of
from kaon.settings import Settings

POLICY_PRIORITY = 110
# Starts the names of a front's ports, before the floating IP's ID. Those of its link end in these.
FRONT_PREFIX = "pf-"
LINK_ENDS = "-front", "-back"
# A host has flows for each forwarded port on each switch. A floating IP always gets the first
# number of switches, and more while its ports times its switches stay within the second.
MIN_SWITCHES, SWITCH_BUDGET = 8, 1024

# No packet carries a link's addresses, and no project's subnet can clash with these.
_LINKS = IPv4Address("127.0.0.0")
_LINK_MACS = "02:00:7f:00:00:01", "02:00:7f:00:00:00"

Forwardings = Sequence[PortForwarding]


def has_front(topology: Topology) -> bool:
    return len(topology.gateways) > 1


def carrier(floating: FloatingIp, topology: Topology) -> Gateway:
    """The gateway that serves it, or whose hosts and next hops its front shares."""
    return max(
        topology.gateways_for(floating),
        key=lambda each: (each.port.admin_state_up, each.can_forward, each.link.uplink_answers),
    )


def forwarding_rows(
    floating: FloatingIp,
    own_port: Port,
    forwardings: Forwardings,
    topology: Topology,
    rules: qos.Rules,
    settings: Settings,
) -> list[NbRow]:
    """`own_port` is the one that holds the floating IP's address."""
    gateway, router = carrier(floating, topology), routers.router_name(topology.router.id)
    if has_front(topology):
        front = _Front(floating, topology, gateway)
        rows = [*front.rows(own_port.mac_address, settings), *front.link_rows(forwardings)]
        rows += qos.front_rows(gateway, front.switch_port, rules)
        serving = front.name
    else:
        rows = [*_on_gateway(floating, gateway), *qos.floating_ip_rows(floating, topology, rules)]
        serving = router
    places = [place("Logical_Router", serving, "load_balancer")]
    for port in local_interfaces(topology, forwardings)[0]:
        switch = switches.switch_name(port.network.id, port.segment)
        places.append(place("Logical_Switch", switch, "load_balancer"))
    labels = {
        "neutron:device_owner": "port_forwarding_plugin",
        "neutron:fip_id": floating.id,
        "neutron:router_name": router,
    }
    balanced = defaultdict(list)
    for each in forwardings:
        own = f"-{each.external_port_start}" if len(each.external_ports) > 1 else ""
        balanced[f"pf-floatingip-{floating.id}-{each.protocol}{own}"].append(each)
    for name, members in balanced.items():
        columns = {"protocol": members[0].protocol, "vips": _vips(floating, members)}
        rows.append(named("Load_Balancer", name, *places, external_ids=labels, **columns))
    return rows


def _vips(floating: FloatingIp, forwardings: Forwardings) -> dict[str, str]:
    outside = floating.floating_ip_address
    return {
        f"{outside}:{port}": f"{each.internal_ip_address}:{each.internal_port_for(port)}"
        for each in forwardings
        for port in each.external_ports
    }


def local_interfaces(
    topology: Topology, forwardings: Forwardings
) -> tuple[list[RouterPort], list[RouterPort]]:
    """Those whose switches get the load balancers, and those for which there is no room.

    A switch translates for all of its guests, so the router must be their default gateway.
    """
    served = [port for port in topology.interfaces if _is_default_gateway(port)]
    most = max(MIN_SWITCHES, SWITCH_BUDGET // sum(len(each.external_ports) for each in forwardings))
    if len(served) > most:
        cidrs = spans.CidrMap({subnet.cidr: port.id for port in served for subnet in port.subnets})
        with_targets = {cidrs.find(each.internal_ip_address) for each in forwardings}
        served.sort(key=lambda port: port.id not in with_targets)
    return served[:most], served[most:]


def _is_default_gateway(port: RouterPort) -> bool:
    return any(
        a.subnet.ip_version == 4 and a.ip_address == a.subnet.gateway_ip for a in port.addresses
    )


def _on_gateway(floating: FloatingIp, gateway: Gateway) -> Iterator[NbRow]:
    address, entrance = floating.floating_ip_address, json.dumps(routers.port_name(gateway.id))
    # It translates nothing. But a gateway announces a NAT's address, and not a load balancer's.
    yield routers.nat(gateway, "snat", address, address)
    # Or that row would send a packet for any other port round until its TTL ends.
    yield routers.member(
        gateway.link.router_id,
        "Logical_Router_Policy",
        "policies",
        f"{floating.id} closed",
        priority=POLICY_PRIORITY,
        match=f"inport == {entrance} && ip4.dst == {address}",
        action="drop",
    )


class _Front:
    def __init__(self, floating: FloatingIp, topology: Topology, gateway: Gateway) -> None:
        self._topology, self._gateway = topology, gateway
        self._address = floating.floating_ip_address
        self.name, self.switch_port = f"pf-floatingip-{floating.id}", FRONT_PREFIX + floating.id
        self._outside = routers.port_name(self.switch_port)
        back = _LINKS + 2 * link_number(floating)
        self._front_ip, self._back_ip = str(back + 1), str(back)

    def rows(self, mac: str, settings: Settings) -> Iterator[NbRow]:
        gateway, is_up = self._gateway, self._topology.router.admin_state_up
        yield named(
            "Logical_Router", self.name, enabled=is_up, options=routers.router_options(settings)
        )
        own = (subnet.cidr for subnet in gateway.subnets if subnet.contains(self._address))
        mtus = (port.network.mtu for port in (gateway, *self._topology.interfaces))
        mtu = min(max_mtu(settings, "geneve"), *mtus)
        outside = named(
            "Logical_Router_Port",
            self._outside,
            place("Logical_Router", self.name, "ports"),
            mac=mac,
            networks={f"{self._address}/{next(own, '/32').partition('/')[2]}"},
            enabled=gateway.port.admin_state_up,
            options={"gateway_mtu": str(mtu)} if settings.reports_too_big else {},
        )
        yield outside
        yield from routers.host_rows(outside, gateway)
        switch = switches.switch_name(gateway.network.id, gateway.segment)
        yield named(
            "Logical_Switch_Port",
            self.switch_port,
            place("Logical_Switch", switch, "ports"),
            type="router",
            addresses={"router"},
            options={"router-port": self._outside, "nat-addresses": "router"},
        )
        yield from self._default_routes()

    def link_rows(self, forwardings: Forwardings) -> Iterator[NbRow]:
        router, ends = self._topology.router, [self.switch_port + end for end in LINK_ENDS]
        owners, ips = (self.name, routers.router_name(router.id)), (self._front_ip, self._back_ip)
        for name, peer, owner, ip, mac in zip(
            ends, ends[::-1], owners, ips, _LINK_MACS, strict=True
        ):
            inside = place("Logical_Router", owner, "ports")
            yield named(
                "Logical_Router_Port", name, inside, mac=mac, networks={f"{ip}/31"}, peer=peer
            )
        for target in {each.internal_ip_address for each in forwardings}:
            yield self._route(f"{target}/32", self._back_ip)
            # The policy also takes a connection that the guest opens from a forwarded port.
            if router.enable_snat:
                columns = {"type": "snat", "external_ip": self._address, "logical_ip": target}
                yield self._member("NAT", "nat", target, **columns)
        exits = sorted(json.dumps(routers.port_name(each.id)) for each in self._topology.gateways)
        for each in forwardings:
            ports = f"{each.internal_port_start} <= {each.protocol}.src <= {each.internal_port_end}"
            source = f"ip4.src == {each.internal_ip_address} && {ports}"
            yield routers.member(
                router.id,
                "Logical_Router_Policy",
                "policies",
                each.id,
                priority=POLICY_PRIORITY,
                match=f"{source} && outport == {{{', '.join(exits)}}}",
                action="reroute",
                nexthops={self._front_ip},
            )

    def _default_routes(self) -> Iterator[NbRow]:
        """Where the gateway has a choice of next hops, its BFD sessions make it here too."""
        topology = self._topology
        exits = (path for path in topology.exits().values() if path.via.id == self._gateway.id)
        paths = [path for path in exits if spans.version(path.next_hop) == 4]
        has_choice = len(paths) > 1 and topology.router.admin_state_up
        watched = topology.watched_paths() if has_choice else {}
        for path in paths:
            bfd = uuid_of("BFD", routers.bfd_key(*path.key)) if path.key in watched else None
            yield self._route(EVERYWHERE[4], path.next_hop, output_port=self._outside, bfd=bfd)

    def _route(self, prefix: str, next_hop: str, **more: object) -> NbRow:
        columns = {"ip_prefix": prefix, "nexthop": next_hop, **more}
        key = f"{prefix} {next_hop}"
        return self._member("Logical_Router_Static_Route", "static_routes", key, **columns)

    def _member(self, table: str, column: str, key: str, **columns: object) -> NbRow:
        inside = frozenset({place("Logical_Router", self.name, column)})
        return NbRow(table, f"{self.name} {key}", dict(columns), inside)
