"""Whether each way out of a router works: what the controller records, and what follows."""

from collections.abc import Collection, Mapping

from sqlalchemy import select

from kaon.networking.model import spans
from kaon.networking.model.port_forwardings import FORWARDS_PORTS
from kaon.networking.model.ports import ACTIVE, DOWN, PORTS
from kaon.networking.model.routers import FLOATING_IPS, ROUTER_LINKS, Router
from kaon.networking.model.topology import Gateway, Topology
from kaon.store.schema import among
from kaon.store.tables import Value
from kaon.store.transaction import Transaction

_STORED = (
    select(PORTS.c.id, PORTS.c.binding_host_id, ROUTER_LINKS.c.bfd)
    .join_from(ROUTER_LINKS.sql, PORTS.sql)
    .where(ROUTER_LINKS.c.is_gateway, among(ROUTER_LINKS.c.port_id, "ids"))
)

_FORWARDING = select(FLOATING_IPS.c.id).where(
    among(ROUTER_LINKS.c.port_id, "ids"),
    FLOATING_IPS.c.router_id == ROUTER_LINKS.c.router_id,
    FORWARDS_PORTS,
)


class GatewayState(Value):
    """As OVN has it: the host that claims the gateway, and the BFD status of each next hop."""

    port_id: str
    host: str
    bfd: Mapping[str, str]


class PathHealth(Value):
    gateway: Gateway
    next_hop: str | None
    is_default: bool
    bfd_status: str | None
    # Why it is down.
    reason: str | None

    @property
    def status(self) -> str:
        return DOWN if self.reason else ACTIVE


def outdated(
    tx: Transaction,
    port_ids: Collection[str],
    claims: Mapping[str, str],
    sessions: Mapping[str, Mapping[str, str]],
) -> list[GatewayState]:
    """The gateways among these ports whose host or BFD sessions are not as stored, as they are."""
    return [
        GatewayState(port_id=key, host=claims.get(key, ""), bfd=dict(sessions.get(key, {})))
        for key, host, bfd in tx.tuples(_STORED, ids=port_ids)
        if (host, bfd) != (claims.get(key, ""), sessions.get(key, {}))
    ]


def record(tx: Transaction, gateways: list[GatewayState]) -> None:
    PORTS.lock(tx, [gateway.port_id for gateway in gateways])
    for gateway in gateways:
        ipv4 = [state for hop, state in gateway.bfd.items() if spans.version(hop) == 4]
        seen = {"bfd": gateway.bfd, "uplink_answers": "up" in ipv4 or not ipv4}
        PORTS.set_fields(tx, gateway.port_id, binding_host_id=gateway.host)
        tx.update(ROUTER_LINKS.sql, seen, port_id=gateway.port_id)
    # Each is served through one gateway, which should be one whose uplink answers.
    FLOATING_IPS.mark(tx, tx.scalars(_FORWARDING, ids=[gateway.port_id for gateway in gateways]))


def paths(topology: Topology) -> list[PathHealth]:
    """One for each exit, and one for a gateway that has none."""
    default = {path.key for path in topology.default_paths()}
    exits, watched = topology.exits(), topology.watched_paths()

    def health(gateway: Gateway, next_hop: str) -> PathHealth:
        key = gateway.id, next_hop
        # What a host wrote no longer holds once it is gone.
        sessions = gateway.link.bfd if gateway.port.status == ACTIVE else {}
        bfd = sessions.get(next_hop, "down") if key in watched else None
        return PathHealth(
            gateway=gateway,
            next_hop=next_hop or None,
            is_default=key in default,
            bfd_status=bfd,
            reason=_trouble(topology.router, gateway, next_hop, bfd),
        )

    return [
        health(gateway, next_hop)
        for gateway in topology.gateways
        for next_hop in [hop for port_id, hop in exits if port_id == gateway.id] or [""]
    ]


def _trouble(router: Router, gateway: Gateway, next_hop: str, bfd: str | None) -> str | None:
    if not (router.admin_state_up and gateway.port.admin_state_up):
        return "The router or this gateway's port is disabled."
    if not gateway.hosts and router.host_choice.is_made and not router.host_choice.priorities:
        return "An admin has removed all the router's hosts."
    if not gateway.hosts and router.availability_zone_hints:
        return "No gateway host in the router's availability zones can carry this gateway."
    if not gateway.hosts:
        return (
            "No enabled gateway host maps this network's physnet. An admin must add or enable one."
        )
    if not gateway.has_live_host:
        return "Every host that could carry this gateway is dead."
    if gateway.silent_carrier:
        return "Its host is silent but may still be forwarding, so no backup has taken over."
    if gateway.port.status != ACTIVE:
        return "No host has claimed this gateway yet."
    if not gateway.addresses:
        return "The gateway has no address. Its network needs a subnet with a free one."
    if not next_hop:
        return "The gateway's subnet has no gateway_ip to route to."
    if bfd not in (None, "up"):
        return f"{next_hop} does not answer BFD. It needs this gateway's address as a neighbour."
    return None
