"""Whether each way out of a router works: what the controller records, and what the API shows."""

from collections.abc import Collection, Mapping

from sqlalchemy import select

from kaon.networking import spans
from kaon.networking.ports import status
from kaon.networking.ports.tables import ports
from kaon.networking.routers import topology
from kaon.networking.routers.tables import router_ports
from kaon.store.schema import among
from kaon.store.transaction import Row, Transaction

_GATEWAYS = (
    select(*router_ports.c["port_id", "bfd"], ports.c["binding:host_id"])
    .join_from(router_ports, ports)
    .where(router_ports.c.is_gateway, among(router_ports.c.port_id, "ids"))
)


def outdated(
    tx: Transaction,
    port_ids: Collection[str],
    claims: Mapping[str, str],
    sessions: Mapping[str, Mapping[str, str]],
) -> list[Row]:
    """The gateways among these ports whose host or BFD sessions are not as stored, as they are."""
    stored = tx.all(_GATEWAYS, ids=port_ids)
    seen = (
        {"port_id": key, "bfd": dict(sessions.get(key, {})), "binding:host_id": claims.get(key, "")}
        for key in (gateway["port_id"] for gateway in stored)
    )
    return [now for now, before in zip(seen, stored, strict=True) if now != before]


def record(tx: Transaction, gateways: list[Row]) -> None:
    tx.lock_rows(ports, [gateway["port_id"] for gateway in gateways])
    for gateway in gateways:
        ipv4 = [state for hop, state in gateway["bfd"].items() if spans.version(hop) == 4]
        answers = "up" in ipv4 or not ipv4
        tx.update(ports, gateway, id=gateway["port_id"])
        seen = {"bfd": gateway["bfd"], "uplink_answers": answers}
        tx.update(router_ports, seen, port_id=gateway["port_id"])


def describe(router: Row, *, with_hosts: bool) -> list[Row]:
    """One entry for each exit, and one for a gateway that has none."""
    default = {path.key for path in topology.default_paths(router)}
    exits, watched = topology.exits(router), topology.watched_paths(router)
    entries = []
    for gateway in router["gateways"]:
        for next_hop in [hop for port_id, hop in exits if port_id == gateway["id"]] or [""]:
            key = gateway["id"], next_hop
            bfd = gateway["bfd"].get(next_hop, "down") if key in watched else None
            if bfd and gateway["status"] != status.ACTIVE:
                bfd = "down"  # the host that wrote "up" is gone
            trouble = _trouble(router, gateway, next_hop, bfd)
            entry = {
                "port_id": gateway["id"],
                "network_id": gateway["network_id"],
                "next_hop": next_hop or None,
                "default_route": key in default,
                "bfd_status": bfd,
                "status": status.DOWN if trouble else status.ACTIVE,
                "reason": trouble,
            }
            if with_hosts:
                entry["host"] = gateway["binding:host_id"] or None
                entry["hosts"] = [agent["host"] for agent in gateway["hosts"]]
            entries.append(entry)
    return entries


def _trouble(router: Row, gateway: Row, next_hop: str, bfd: str | None) -> str | None:
    if not (router["admin_state_up"] and gateway["admin_state_up"]):
        return "The router or this gateway's port is disabled."
    if not gateway["hosts"]:
        return "No gateway host maps this network's physnet. An admin must add one."
    if not topology.has_live_host(gateway):
        return "Every host that could carry this gateway is dead."
    if topology.silent_carrier(gateway):
        return "Its host is silent but may still be forwarding, so no backup has taken over."
    if gateway["status"] != status.ACTIVE:
        return "No host has claimed this gateway yet."
    if not gateway["fixed_ips"]:
        return "The gateway has no address. Its network needs a subnet with a free one."
    if not next_hop:
        return "The gateway's subnet has no gateway_ip to route to."
    if bfd not in (None, "up"):
        return f"{next_hop} does not answer BFD. It needs this gateway's address as a neighbour."
    return None
