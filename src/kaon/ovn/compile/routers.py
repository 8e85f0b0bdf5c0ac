"""Routers, as `topology.load` leaves them."""

from collections import Counter
from collections.abc import Iterator, Mapping
from ipaddress import ip_network

from kaon.networking import spans
from kaon.networking.agents import standing
from kaon.networking.routers import topology
from kaon.networking.routers.topology import Path
from kaon.networking.segments.ids import max_mtu
from kaon.ovn.rows import NbRow, named, place, uuid_of
from kaon.settings import Settings
from kaon.store.transaction import Row

# A port with no chassis at all would route on every host, with no NAT.
NO_HOST = "kaon-no-host"


def router_name(router_id: str) -> str:
    return f"neutron-{router_id}"


def port_name(port_id: str) -> str:
    return f"lrp-{port_id}"


def bfd_key(port_id: str, next_hop: str) -> str:
    return f"{port_id} {next_hop}"


def member(router: Row, table: str, column: str, key: str, **columns: object) -> NbRow:
    """A row that lives in one of the router's lists."""
    inside = frozenset({place("Logical_Router", router_name(router["id"]), column)})
    return NbRow(table, f"{router['id']} {key}", dict(columns), inside)


def router_rows(router: Row, settings: Settings) -> list[NbRow]:
    options = {"always_learn_from_arp_request": "false", "dynamic_neigh_routers": "true"}
    logical_router = named(
        "Logical_Router",
        router_name(router["id"]),
        enabled=router["admin_state_up"],
        options=options,
        external_ids={"neutron:router_name": router["name"]},
    )
    watched = topology.watched_paths(router)
    # BFD packets take the route to their peer, so two ports on one subnet would send through the
    # same one. A table of its own ties each port's packets to it.
    on_network = Counter(gateway["network_id"] for gateway in router["gateways"])
    tied = {p.port["id"] for p in watched.values() if on_network[p.port["network_id"]] > 1}
    is_central = _is_central(router)
    inside_mtus = [port["network"]["mtu"] for port in router["interfaces"]]
    largest_mtu = max(inside_mtus, default=0)
    if not is_central:  # even a VLAN's traffic then reaches its gateway by tunnel
        inside_mtus.append(max_mtu(settings, {"network_type": "geneve"}))
    return [
        logical_router,
        *(_interface(router, port, is_central, largest_mtu) for port in router["interfaces"]),
        *(
            row
            for port in router["gateways"]
            for row in _gateway(router, port, port["id"] in tied, inside_mtus)
        ),
        *(_bfd(path, settings) for path in watched.values()),
        *_routes(router, watched, tied),
        *_snat(router),
    ]


def _port(router: Row, port: Row, **columns: object) -> NbRow:
    networks = {
        f"{ip['ip_address']}/{ip['subnet']['cidr'].partition('/')[2]}" for ip in port["fixed_ips"]
    }
    return named(
        "Logical_Router_Port",
        port_name(port["id"]),
        place("Logical_Router", router_name(router["id"]), "ports"),
        mac=port["mac_address"],
        # OVN demands one network, and an external network may have no subnet yet.
        networks=networks or {"fe80::1/128"},
        enabled=port["admin_state_up"],
        **columns,
    )


def _interface(router: Row, port: Row, is_central: bool, largest_mtu: int) -> NbRow:
    options = {"reside-on-redirect-chassis": "true"} if is_central else {}
    if (mtu := port["network"]["mtu"]) < largest_mtu:  # so that a sender is told, by ICMP
        options["gateway_mtu"] = str(mtu)
    return _port(router, port, options=options, ipv6_ra_configs=_advertisements(port))


def _is_central(router: Row) -> bool:
    """Whether it routes on its gateway's host alone, which its VLANs then reach with no tunnel.

    A tunnelled network is routed on every host whatever is asked. Its packets would enter a VLAN
    from any of them with the router's MAC, and the switches would send the replies there.
    """
    return (
        len(router["gateways"]) == 1
        and topology.has_live_host(router["gateways"][0])
        and all(p["segment"] and p["segment"]["physical_network"] for p in router["interfaces"])
    )


def _advertisements(port: Row) -> dict[str, str]:
    served = [s for s in topology.subnets_of([port]) if s["ip_version"] == 6 and s["enable_dhcp"]]
    # An address mode alone means that a router outside the cloud advertises.
    served = [s for s in served if s["ipv6_ra_mode"] or not s["ipv6_address_mode"]]
    # On another project's subnet, only the holder of its gateway address may draw guests to it.
    held = {ip["ip_address"] for ip in port["fixed_ips"]}
    served = [s for s in served if s["project_id"] == port["project_id"] or s["gateway_ip"] in held]
    if not served:
        return {}
    # OVN has one mode for a port. With this order, stateful DHCPv6 is announced if any needs it.
    mode = min(subnet["ipv6_ra_mode"] or "dhcpv6-stateful" for subnet in served)
    resolvers = [address for subnet in served for address in subnet["dns_nameservers"]]
    return {
        "address_mode": mode.replace("-", "_"),
        "send_periodic": "true",
        "mtu": str(port["network"]["mtu"]),
        **({"rdnss": resolvers[0]} if resolvers else {}),
    }


def _gateway(
    router: Row, port: Row, has_own_table: bool, inside_mtus: list[int]
) -> Iterator[NbRow]:
    options = {"gateway_mtu": str(min([port["network"]["mtu"], *inside_mtus]))}
    if has_own_table:
        options["route_table"] = port["id"]
    yield (row := _port(router, port, options=options))
    ranks = {agent["id"]: rank for rank, agent in enumerate(port["hosts"])}
    for chassis in [agent["id"] for agent in standing.usable(port["hosts"])] or [NO_HOST]:
        on_port = place(row.table, row.key, "gateway_chassis")
        yield named(
            "Gateway_Chassis",
            f"{row.key}_{chassis}",
            on_port,
            chassis_name=chassis,
            priority=100 - ranks.get(chassis, 0),
        )


def _bfd(path: Path, settings: Settings) -> NbRow:
    columns = {
        "logical_port": port_name(path.port["id"]),
        "dst_ip": path.next_hop,
        "min_tx": settings.bfd_min_tx,
        "min_rx": settings.bfd_min_rx,
        "detect_mult": settings.bfd_multiplier,
    }
    return NbRow("BFD", bfd_key(*path.key), columns)


def carried(paths: list[Path]) -> list[Path]:
    """Leave out paths whose gateway has no live host, as long as another remains.

    OVN cannot notice this itself: BFD's status is written by the very host that died.
    """
    live = [p for p in paths if not p.port["is_gateway"] or topology.has_live_host(p.port)]
    return live or paths


def _routes(
    router: Row, watched: Mapping[tuple[str, str], Path], tied: set[str]
) -> Iterator[NbRow]:
    def route(destination: str, path: Path, table: str = "") -> NbRow:
        has_bfd = path.key in watched and not table
        return member(
            router,
            "Logical_Router_Static_Route",
            "static_routes",
            f"{table} {destination} {bfd_key(*path.key)}",
            ip_prefix=destination,
            nexthop=path.next_hop,
            output_port=port_name(path.port["id"]),
            route_table=table,
            bfd=uuid_of("BFD", bfd_key(*path.key)) if has_bfd else None,
        )

    for destination, paths in topology.routes(router).items():
        yield from (route(destination, path) for path in carried(paths))
        # What enters by a port with a table sees no other static route, so it needs copies.
        for table in tied:
            usable = (p for p in paths if not p.port["is_gateway"] or p.port["id"] == table)
            yield from (route(destination, path, table) for path in usable)
    for (port_id, next_hop), path in watched.items():
        if port_id in tied:
            yield route(str(ip_network(next_hop)), path, port_id)


def _inside_prefixes(router: Row) -> set[str]:
    """The IPv4 prefixes behind the router: its subnets, and those it reaches through them."""
    beyond = (
        destination
        for destination, paths in topology.routes(router).items()
        if not any(path.port["is_gateway"] for path in paths) and not destination.endswith("/0")
    )
    prefixes = {*beyond, *(subnet["cidr"] for subnet in topology.subnets_of(router["interfaces"]))}
    return {prefix for prefix in prefixes if spans.version(prefix) == 4}


def nat(router: Row, gateway: Row, kind: str, outside: str, inside: str) -> NbRow:
    return member(
        router,
        "NAT",
        "nat",
        f"{gateway['id']} {kind} {inside}",
        type=kind,
        external_ip=outside,
        logical_ip=inside,
        gateway_port=uuid_of("Logical_Router_Port", port_name(gateway["id"])),
    )


def _snat(router: Row) -> Iterator[NbRow]:
    prefixes = _inside_prefixes(router) if router["enable_snat"] else ()
    for gateway in router["gateways"]:
        ipv4 = [ip["ip_address"] for ip in gateway["fixed_ips"] if ip["subnet"]["ip_version"] == 4]
        for address in ipv4[:1]:
            yield from (nat(router, gateway, "snat", address, prefix) for prefix in prefixes)
