"""Routers."""

from collections import Counter
from collections.abc import Iterator, Mapping
from ipaddress import ip_network

from kaon.networking.model import spans
from kaon.networking.model.segments import max_mtu
from kaon.networking.model.topology import (
    Gateway,
    Path,
    PathKey,
    RouterPort,
    Topology,
    usable_hosts,
)
from kaon.ovn.rows import NbRow, named, place, uuid_of
from kaon.settings import Settings

# A port with no chassis at all would route on every host, with no NAT.
NO_HOST = "kaon-no-host"
AGE_OPTION = "mac_binding_age_threshold"


def router_name(router_id: str) -> str:
    return f"neutron-{router_id}"


def port_name(port_id: str) -> str:
    return f"lrp-{port_id}"


def bfd_key(port_id: str, next_hop: str) -> str:
    return f"{port_id} {next_hop}"


def member(router_id: str, table: str, column: str, key: str, **columns: object) -> NbRow:
    """A row that lives in one of the router's lists."""
    inside = frozenset({place("Logical_Router", router_name(router_id), column)})
    return NbRow(table, f"{router_id} {key}", dict(columns), inside)


def router_options(settings: Settings) -> dict[str, str]:
    options = {"always_learn_from_arp_request": "false", "dynamic_neigh_routers": "true"}
    if settings.neighbour_age_seconds:
        options[AGE_OPTION] = str(settings.neighbour_age_seconds)
    return options


def router_rows(topology: Topology, settings: Settings, *, everywhere: bool = False) -> list[NbRow]:
    """`everywhere` routes even its VLANs on every host, as distributed floating IPs need."""
    logical_router = named(
        "Logical_Router",
        router_name(topology.router.id),
        enabled=topology.router.admin_state_up,
        options=router_options(settings),
        external_ids={"neutron:router_name": topology.router.name},
    )
    # northd 25.03 crashes, at every start, on a session whose router is disabled.
    watched = topology.watched_paths() if topology.router.admin_state_up else {}
    # BFD packets take the route to their peer, so two ports on one subnet would send through the
    # same one. A table of its own ties each port's packets to it.
    on_network = Counter(gateway.network.id for gateway in topology.gateways)
    tied = {path.via.id for path in watched.values() if on_network[path.via.network.id] > 1}
    is_central = topology.needs_no_tunnel and not everywhere
    inside_mtus = [port.network.mtu for port in topology.interfaces]
    largest_mtu = max(inside_mtus, default=0)
    if not is_central:  # even a VLAN's traffic then reaches its gateway by tunnel
        inside_mtus.append(max_mtu(settings, "geneve"))
    rows = [
        logical_router,
        *(_interface(port, is_central, largest_mtu) for port in topology.interfaces),
        *(row for g in topology.gateways for row in _gateway(g, g.id in tied, inside_mtus)),
        *(_bfd(path, settings) for path in watched.values()),
        *_routes(topology, watched, tied),
        *_snat(topology, settings),
    ]
    for row in () if settings.reports_too_big else rows:
        row.columns.get("options", {}).pop("gateway_mtu", None)
    return rows


def _port(own: RouterPort, **columns: object) -> NbRow:
    networks = {f"{a.ip_address}/{a.subnet.cidr.partition('/')[2]}" for a in own.addresses}
    return named(
        "Logical_Router_Port",
        port_name(own.id),
        place("Logical_Router", router_name(own.link.router_id), "ports"),
        mac=own.port.mac_address,
        # OVN demands one network, and an external network may have no subnet yet.
        networks=networks or {"fe80::1/128"},
        enabled=own.port.admin_state_up,
        **columns,
    )


def _interface(interface: RouterPort, is_central: bool, largest_mtu: int) -> NbRow:
    options = {"reside-on-redirect-chassis": "true"} if is_central else {}
    if interface.network.mtu < largest_mtu:  # so that a sender is told, by ICMP
        options["gateway_mtu"] = str(interface.network.mtu)
    return _port(interface, options=options, ipv6_ra_configs=_advertisements(interface))


def _advertisements(interface: RouterPort) -> dict[str, str]:
    served = [s for s in interface.subnets if s.ip_version == 6 and s.enable_dhcp]
    # An address mode alone means that a router outside the cloud advertises.
    served = [s for s in served if s.ipv6_ra_mode or not s.ipv6_address_mode]
    # On another project's subnet, only the holder of its gateway address may draw guests to it.
    held = {address.ip_address for address in interface.addresses}
    served = [
        s for s in served if s.project_id == interface.port.project_id or s.gateway_ip in held
    ]
    if not served:
        return {}
    # OVN has one mode for a port. With this order, stateful DHCPv6 is announced if any needs it.
    mode = min(subnet.ipv6_ra_mode or "dhcpv6-stateful" for subnet in served)
    resolvers = [address for subnet in served for address in subnet.dns_nameservers]
    return {
        "address_mode": mode.replace("-", "_"),
        "send_periodic": "true",
        "mtu": str(interface.network.mtu),
        **({"rdnss": resolvers[0]} if resolvers else {}),
    }


def _gateway(gateway: Gateway, has_own_table: bool, inside_mtus: list[int]) -> Iterator[NbRow]:
    options = {"gateway_mtu": str(min([gateway.network.mtu, *inside_mtus]))}
    if has_own_table:
        options["route_table"] = gateway.id
    yield (row := _port(gateway, options=options))
    yield from host_rows(row, gateway)


def host_rows(row: NbRow, gateway: Gateway) -> Iterator[NbRow]:
    """Give the router port in `row` the gateway's hosts."""
    on_port = place(row.table, row.key, "gateway_chassis")
    ranks = {host.id: rank for rank, host in enumerate(gateway.hosts)}
    for chassis in [host.id for host in usable_hosts(gateway.hosts)] or [NO_HOST]:
        name, priority = f"{row.key}_{chassis}", 100 - ranks.get(chassis, 0)
        yield named("Gateway_Chassis", name, on_port, chassis_name=chassis, priority=priority)


def _bfd(path: Path, settings: Settings) -> NbRow:
    columns = {
        "logical_port": port_name(path.via.id),
        "dst_ip": path.next_hop,
        "min_tx": settings.bfd_min_tx,
        "min_rx": settings.bfd_min_rx,
        "detect_mult": settings.bfd_multiplier,
    }
    return NbRow("BFD", bfd_key(*path.key), columns)


def carried(paths: list[Path]) -> list[Path]:
    """Leave out paths whose gateway's host is dead or out of reach, as long as another remains.

    OVN cannot notice this itself: BFD's status is written by the very host that died.
    """
    return [p for p in paths if not isinstance(p.via, Gateway) or p.via.can_forward] or paths


def _routes(topology: Topology, watched: Mapping[PathKey, Path], tied: set[str]) -> Iterator[NbRow]:
    def route(destination: str, path: Path, table: str = "") -> NbRow:
        has_bfd = path.key in watched and not table
        return member(
            topology.router.id,
            "Logical_Router_Static_Route",
            "static_routes",
            f"{table} {destination} {bfd_key(*path.key)}",
            ip_prefix=destination,
            nexthop=path.next_hop,
            output_port=port_name(path.via.id),
            route_table=table,
            bfd=uuid_of("BFD", bfd_key(*path.key)) if has_bfd else None,
        )

    for destination, paths in topology.routes().items():
        yield from (route(destination, path) for path in carried(paths))
        # What enters by a port with a table sees no other static route, so it needs copies.
        for table in tied:
            usable = (path for path in paths if not path.is_uplink or path.via.id == table)
            yield from (route(destination, path, table) for path in usable)
    for (port_id, next_hop), path in watched.items():
        if port_id in tied:
            yield route(str(ip_network(next_hop)), path, port_id)


def _inside_prefixes(topology: Topology, settings: Settings) -> set[str]:
    """The IPv4 prefixes behind the router: its subnets, and those it reaches through them."""
    beyond = (
        destination
        for destination, paths in (topology.routes() if settings.indirect_snat else {}).items()
        if not any(path.is_uplink for path in paths) and not destination.endswith("/0")
    )
    prefixes = {*beyond, *(s.cidr for interface in topology.interfaces for s in interface.subnets)}
    return {prefix for prefix in prefixes if spans.version(prefix) == 4}


def nat(gateway: Gateway, kind: str, outside: str, inside: str) -> NbRow:
    return member(
        gateway.link.router_id,
        "NAT",
        "nat",
        f"{gateway.id} {kind} {inside}",
        type=kind,
        external_ip=outside,
        logical_ip=inside,
        gateway_port=uuid_of("Logical_Router_Port", port_name(gateway.id)),
    )


def _snat(topology: Topology, settings: Settings) -> Iterator[NbRow]:
    prefixes = _inside_prefixes(topology, settings) if topology.router.enable_snat else ()
    for gateway in topology.gateways:
        ipv4 = [a.ip_address for a in gateway.addresses if a.subnet.ip_version == 4]
        yield from (nat(gateway, "snat", own, prefix) for own in ipv4[:1] for prefix in prefixes)
