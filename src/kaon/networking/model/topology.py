"""A router with its ports, and the ways out that follow from them."""

from collections.abc import Collection, Iterable, Mapping, Sequence

from msgspec import structs
from sqlalchemy import select

from kaon.networking.model import spans
from kaon.networking.model.agents import AGENTS, LISTED, STRANDED, UNREACHABLE, Agent
from kaon.networking.model.port_addresses import LocatedPort, locate
from kaon.networking.model.ports import ACTIVE, PORTS
from kaon.networking.model.routers import (
    GATEWAY_HOSTS,
    ROUTER_LINKS,
    ROUTERS,
    FloatingIp,
    Router,
    RouterLink,
)
from kaon.networking.model.subnets import Subnet
from kaon.store.schema import among
from kaon.store.tables import Value
from kaon.store.transaction import Transaction

EVERYWHERE = {4: "0.0.0.0/0", 6: "::/0"}

# A port's ID and a next hop.
PathKey = tuple[str, str]

_ROUTERS_ON = (
    select(ROUTER_LINKS.c.router_id)
    .join_from(ROUTER_LINKS.sql, PORTS.sql)
    .where(among(PORTS.c.network_id, "ids"), ~ROUTER_LINKS.c.is_gateway)
    .distinct()
)


_GATEWAY_LINKS = (
    select(ROUTER_LINKS.sql)
    .where(among(ROUTER_LINKS.c.router_id, "ids"), ROUTER_LINKS.c.is_gateway)
    .order_by(ROUTER_LINKS.c.position)
)


class RouterPort(LocatedPort):
    link: RouterLink


class Path(Value):
    """A way out of the router: through one port, to one neighbour."""

    via: RouterPort
    next_hop: str

    @property
    def key(self) -> PathKey:
        return self.via.id, self.next_hop

    @property
    def is_uplink(self) -> bool:
        return self.via.link.is_gateway


class Gateway(RouterPort):
    # Best first.
    hosts: Sequence[Agent]

    @property
    def has_live_host(self) -> bool:
        return any(host.alive for host in self.hosts)

    @property
    def can_forward(self) -> bool:
        return self.has_live_host and usable_hosts(self.hosts)[0].standing != UNREACHABLE

    @property
    def silent_carrier(self) -> Agent | None:
        """A host that misses its heartbeats, and from which no live backup may take over."""
        if self.port.status == ACTIVE or not self.has_live_host:
            return None
        first = usable_hosts(self.hosts)[0]
        return None if first.alive else first

    @property
    def uplinks(self) -> list[Path]:
        """For each IP version, the path to the upstream router of its first such subnet."""
        hops = {s.ip_version: s.gateway_ip for s in reversed(self.subnets) if s.gateway_ip}
        return [Path(via=self, next_hop=hops[version]) for version in sorted(hops)]


class Topology(Value):
    router: Router
    interfaces: Sequence[RouterPort]
    gateways: Sequence[Gateway]

    @property
    def ports(self) -> list[RouterPort]:
        return [*self.interfaces, *self.gateways]

    @property
    def needs_no_tunnel(self) -> bool:
        """Whether it can route on its gateway's host alone, which all its networks reach by cable.

        A tunnelled network is routed on every host whatever is asked. Its packets would enter a
        VLAN from any of them with the router's MAC, and the switches would send the replies there.
        """
        return (
            len(self.gateways) == 1
            and self.gateways[0].has_live_host
            and all(interface.physnet for interface in self.interfaces)
        )

    def gateways_on(self, network_id: str) -> list[Gateway]:
        return [gateway for gateway in self.gateways if gateway.network.id == network_id]

    def gateways_for(self, floating: FloatingIp) -> list[Gateway]:
        """Those that carry a floating IP: on its subnet or, failing that, on its network."""
        own = self.gateways_on(floating.floating_network_id)
        return [g for g in own if g.is_beside(floating.floating_ip_address)] or own

    def paths_to(self, next_hop: str) -> list[Path]:
        """Through the ports that are on a subnet with this neighbour."""
        paths = [Path(via=p, next_hop=next_hop) for p in self.ports if p.is_beside(next_hop)]
        return paths if self.router.enable_default_route_ecmp else paths[:1]

    def routes(self) -> dict[str, list[Path]]:
        """Each destination with all its paths, whether they work now or not."""
        table: dict[str, dict[PathKey, Path]] = {}
        for gateway in self.gateways[: None if self.router.enable_default_route_ecmp else 1]:
            for path in gateway.uplinks:
                table.setdefault(EVERYWHERE[spans.version(path.next_hop)], {})[path.key] = path
        for route in self.router.routes:
            for path in self.paths_to(route.nexthop):
                table.setdefault(route.destination, {})[path.key] = path
        return {destination: list(paths.values()) for destination, paths in table.items()}

    def default_paths(self) -> list[Path]:
        """Through gateways: the uplinks in use, and any further next hops that routes name."""
        table = self.routes()
        return [path for to in EVERYWHERE.values() for path in table.get(to, ()) if path.is_uplink]

    def exits(self) -> dict[PathKey, Path]:
        """Every path to an upstream router, in use or not."""
        every = [path for gateway in self.gateways for path in gateway.uplinks]
        return {path.key: path for path in every + self.default_paths()}

    def watched_paths(self) -> dict[PathKey, Path]:
        """Those with a BFD session: the exits that some route uses."""
        if not self.router.enable_default_route_bfd:
            return {}
        used = {path.key for paths in self.routes().values() for path in paths}
        return {key: path for key, path in self.exits().items() if key in used}


def usable_hosts(hosts: Sequence[Agent]) -> Sequence[Agent]:
    """Those of a port's hosts, best first, that OVN may choose from."""
    holding = [host for host in hosts if host.standing in (LISTED, STRANDED, UNREACHABLE)]
    if holding and holding[0].standing != LISTED:
        return holding[:1]
    listed = [host for host in holding if host.standing == LISTED]
    return listed or [host for host in hosts if host.alive][:1] or hosts


def subnets_under(ports: Iterable[LocatedPort]) -> dict[str, Subnet]:
    return {subnet.id: subnet for port in ports for subnet in port.subnets}


def routers_on(tx: Transaction, network_ids: Collection[str]) -> list[str]:
    """The IDs of those with an interface on one of these networks."""
    return tx.scalars(_ROUTERS_ON, ids=network_ids)


def topologies(tx: Transaction, routers: Collection[Router]) -> dict[str, Topology]:
    links = ROUTER_LINKS.group_by(tx, "router_id", (r.id for r in routers), order="position")
    return _assembled(tx, routers, links)


def outsides(tx: Transaction, routers: Collection[Router]) -> dict[str, Topology]:
    """Without their interfaces, of which there may be a thousand and on which no way out rests."""
    links: dict[str | None, list[RouterLink]] = {router.id: [] for router in routers}
    for link in ROUTER_LINKS.all(tx, _GATEWAY_LINKS, ids=links) if links else ():
        links[link.router_id].append(link)
    return _assembled(tx, routers, links)


def _assembled(
    tx: Transaction, routers: Collection[Router], links: Mapping[str | None, list[RouterLink]]
) -> dict[str, Topology]:
    ports = PORTS.by_id(tx, (link.port_id for own in links.values() for link in own))
    located = {each.id: structs.asdict(each) for each in locate(tx, ports.values())}
    ranked = GATEWAY_HOSTS.group_by(tx, "port_id", ports)
    agents = AGENTS.by_id(tx, (host.agent_id for hosts in ranked.values() for host in hosts))

    def gateway(link: RouterLink) -> Gateway:
        hosts = [agents[h.agent_id] for h in ranked[link.port_id] if h.agent_id in agents]
        return Gateway(**located[link.port_id], link=link, hosts=hosts)

    return {
        router.id: Topology(
            router=router,
            interfaces=[
                RouterPort(**located[link.port_id], link=link)
                for link in links[router.id]
                if not link.is_gateway
            ],
            gateways=[gateway(link) for link in links[router.id] if link.is_gateway],
        )
        for router in routers
    }


def outside_of(tx: Transaction, router: Router) -> Topology:
    return outsides(tx, [router])[router.id]


def outsides_by_id(tx: Transaction, router_ids: Iterable[str | None]) -> dict[str, Topology]:
    return outsides(tx, ROUTERS.by_id(tx, router_ids).values())


def topologies_by_id(tx: Transaction, router_ids: Iterable[str | None]) -> dict[str, Topology]:
    return topologies(tx, ROUTERS.by_id(tx, router_ids).values())
