"""A router with its ports, and what follows from them. The API and the controller share this."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass

from kaon.errors import Conflict
from kaon.networking import spans
from kaon.networking.agents import standing
from kaon.networking.agents.tables import agents
from kaon.networking.ports import surroundings
from kaon.networking.ports.tables import ports
from kaon.networking.routers.tables import gateway_hosts, router_ports
from kaon.store.transaction import Row, Transaction

EVERYWHERE = {4: "0.0.0.0/0", 6: "::/0"}


@dataclass(frozen=True)
class Path:
    """A way out of the router: through one port, to one neighbour."""

    port: Row
    next_hop: str

    @property
    def key(self) -> tuple[str, str]:
        return self.port["id"], self.next_hop


def load(tx: Transaction, routers: list[Row]) -> None:
    """Give each router its `interfaces` and `gateways`, in order: ports, with their surroundings.

    A gateway also has its `hosts`, best first, as agents.
    """
    links = tx.group_among(router_ports, "router_id", [r["id"] for r in routers], order="position")
    port_ids = [link["port_id"] for own in links.values() for link in own]
    by_id = tx.by_id(ports, port_ids)
    surroundings.load(tx, list(by_id.values()))
    ranked = tx.group_among(gateway_hosts, "port_id", port_ids)
    known = tx.by_id(agents, (row["agent_id"] for rows in ranked.values() for row in rows))
    for router in routers:
        own = [by_id[link["port_id"]] | link for link in links[router["id"]]]
        router["interfaces"] = [port for port in own if not port["is_gateway"]]
        router["gateways"] = [port for port in own if port["is_gateway"]]
        for gateway in router["gateways"]:
            listed = (known.get(row["agent_id"]) for row in ranked[gateway["id"]])
            gateway["hosts"] = [agent for agent in listed if agent]


def subnets_of(router_side: Iterable[Row]) -> list[Row]:
    return [fixed_ip["subnet"] for port in router_side for fixed_ip in port["fixed_ips"]]


def plain_addresses(port: Row) -> list[Row]:
    """A loaded port's `fixed_ips` as the API shows and takes them."""
    return [{key: ip[key] for key in ("subnet_id", "ip_address")} for ip in port["fixed_ips"]]


def has_live_host(gateway: Row) -> bool:
    return any(agent["alive"] for agent in gateway["hosts"])


def silent_carrier(gateway: Row) -> Row | None:
    """A host that misses its heartbeats, and from which no live backup may take the gateway."""
    if gateway["status"] == "ACTIVE" or not has_live_host(gateway):
        return None
    first = standing.usable(gateway["hosts"])[0]
    return None if first["alive"] else first


def uplinks(gateway: Row) -> Iterator[Path]:
    """For each IP version, the path to the upstream router of the gateway's first such subnet."""
    for version in 4, 6:
        own = (s for s in subnets_of([gateway]) if s["ip_version"] == version and s["gateway_ip"])
        if subnet := next(own, None):
            yield Path(gateway, subnet["gateway_ip"])


def gateways_for(router: Row, floating: Row) -> list[Row]:
    """Those that carry a floating IP: on its subnet or, failing that, on its network."""
    own = [g for g in router["gateways"] if g["network_id"] == floating["floating_network_id"]]
    return [g for g in own if is_beside(g, floating["floating_ip_address"])] or own


def check_can_carry(router: Row, floating: Row) -> None:
    """Among other gateways, OVN cannot keep a floating IP to two of them and use both."""
    if 1 < len(gateways_for(router, floating)) < len(router["gateways"]):
        raise Conflict(
            f"Floating IP {floating['floating_ip_address']} would lose replies on router"
            f" {router['id']}, which has several gateways beside it and others elsewhere. Keep one"
            " gateway on its subnet, or none elsewhere.",
            "FloatingIPGatewayLayoutNotSupported",
        )


def paths_to(router: Row, next_hop: str) -> list[Path]:
    """Through the ports that are on a subnet with this neighbour."""
    sides = router["interfaces"] + router["gateways"]
    paths = [Path(port, next_hop) for port in sides if is_beside(port, next_hop)]
    return paths if router["enable_default_route_ecmp"] else paths[:1]


def routes(router: Row) -> dict[str, list[Path]]:
    """Each destination with all its paths, whether they work now or not."""
    table: dict[str, dict[tuple[str, str], Path]] = {}
    for gateway in router["gateways"][: None if router["enable_default_route_ecmp"] else 1]:
        for path in uplinks(gateway):
            table.setdefault(EVERYWHERE[spans.version(path.next_hop)], {})[path.key] = path
    for route in router["routes"]:
        for path in paths_to(router, route["nexthop"]):
            table.setdefault(route["destination"], {})[path.key] = path
    return {destination: list(paths.values()) for destination, paths in table.items()}


def default_paths(router: Row) -> list[Path]:
    """Through gateways: the uplinks in use, and any further next hops that `routes` names."""
    table = routes(router)
    paths = (path for destination in EVERYWHERE.values() for path in table.get(destination, ()))
    return [path for path in paths if path.port["is_gateway"]]


def exits(router: Row) -> dict[tuple[str, str], Path]:
    """Every path to an upstream router, in use or not."""
    every = [path for gateway in router["gateways"] for path in uplinks(gateway)]
    return {path.key: path for path in every + default_paths(router)}


def watched_paths(router: Row) -> dict[tuple[str, str], Path]:
    """Those with a BFD session: the exits that some route uses."""
    if not router["enable_default_route_bfd"]:
        return {}
    used = {path.key for paths in routes(router).values() for path in paths}
    return {key: path for key, path in exits(router).items() if key in used}


def holds(subnet: Row, address: str) -> bool:
    is_same_family = subnet["ip_version"] == spans.version(address)
    return is_same_family and spans.contains(spans.of_cidr(subnet["cidr"]), spans.number(address))


def is_beside(port: Row, address: str) -> bool:
    """Whether the address is on one of a loaded port's subnets."""
    return any(holds(subnet, address) for subnet in subnets_of([port]))
