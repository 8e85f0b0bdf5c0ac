"""A port is ACTIVE while it is enabled and its own host has it in place. Otherwise it is DOWN.

- On the host's switch: OVN's chassis has claimed it, and a live Open vSwitch agent lists it.
- A router's gateway: a live chassis has claimed it. It has no NIC for an agent to list.
- A virtual function: the host's SR-IOV agent lists it.
- A whole NIC or a node: it is bound. Nothing on the host could say more, and Nova would wait.
"""

from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping

from sqlalchemy import bindparam, select, update

from kaon.networking.agents import hosts, kinds
from kaon.networking.agents.hosts import Host
from kaon.networking.agents.kinds import OVS, SRIOV
from kaon.networking.ports import activations, binding, events, external, owners
from kaon.networking.ports.binding import HOST
from kaon.networking.ports.tables import ports
from kaon.rest import standard
from kaon.store.schema import among
from kaon.store.transaction import Row, Transaction

ACTIVE = "ACTIVE"
DOWN = "DOWN"

_STATES = select(
    *ports.c["id", "status", "admin_state_up", "device_id", "device_owner", "vlan_tag", "bound_at"],
    *ports.c[HOST, "binding:vif_type", "binding:profile"],
).where(among(ports.c.id, "ids"))
_ACTIVE = select(ports.c.id).where(ports.c.status == ACTIVE)
_ON_HOSTS = select(ports.c.id).where(among(ports.c[HOST], "hosts"))
_SET = update(ports).where(among(ports.c.id, "ids")).values(status=bindparam("new_status"))


def may_be_active(port: Row, claimed_by: str | None) -> bool:
    return (
        claimed_by is not None
        and port["admin_state_up"]
        and port[HOST] in ("", claimed_by)
        and port["binding:vif_type"] != binding.FAILED
    )


def at_binding(port: Row, host: Host) -> str:
    """What a request can know. OVN's word comes later, through the controller."""
    if not external.is_external(port) or not port["admin_state_up"]:
        return DOWN
    if port["binding:vif_type"] != binding.VIRTUAL_FUNCTION:
        return ACTIVE
    return ACTIVE if port["id"] in host.agents.get(SRIOV, {}).get("devices", ()) else DOWN


def active_ids(tx: Transaction) -> list[str]:
    return tx.scalars(_ACTIVE)


def outdated(tx: Transaction, ids: Collection[str], claims: Mapping[str, str]) -> dict[str, str]:
    """The status that each of these ports should have and has not. `claims` gives their hosts."""
    return {port["id"]: status for port, status in _by_claims(tx, ids, claims)}


def record(tx: Transaction, ids: Collection[str], claims: Mapping[str, str]) -> None:
    tx.lock_rows(ports, ids)
    _save(tx, _by_claims(tx, ids, claims))


def record_arrivals(tx: Transaction, hosts_by_port: Mapping[str, str]) -> None:
    """These ports are ready on a second host. If their server is to move there, it now may."""
    ready = tx.all(_STATES, ids=hosts_by_port)
    moving = [port for port in ready if binding.destination(port) == hosts_by_port[port["id"]]]
    events.queue(tx, events.PLUGGED, moving)


def follow_agents(tx: Transaction, changed: Iterable[tuple[Row | None, Row]]) -> None:
    """After agents came, died or listed other devices. Each is given before and after."""
    came_or_went, functions = [], set()
    for before, agent in changed:
        then, now = set(before["devices"] if before else ()), set(agent["devices"])
        if kinds.of(agent) is SRIOV:
            functions |= then ^ now
        elif kinds.of(agent) is OVS:
            tx.mark("port", then ^ now)  # the controller weighs it against the chassis's word
            if before is None or before["alive"] != agent["alive"]:
                came_or_went.append(agent["host"])
    if came_or_went:
        tx.mark("port", tx.scalars(_ON_HOSTS, hosts=came_or_went))
    if functions:
        _record_functions(tx, functions)


def _record_functions(tx: Transaction, ids: Collection[str]) -> None:
    tx.lock_rows(ports, ids)
    found = tx.all(_STATES, ids=ids)
    found = [port for port in found if port["binding:vif_type"] == binding.VIRTUAL_FUNCTION]
    known = hosts.named(tx, {port[HOST] for port in found})
    due = ((port, at_binding(port, known[port[HOST]])) for port in found)
    _save(tx, [(port, status) for port, status in due if port["status"] != status])


def _by_claims(
    tx: Transaction, ids: Collection[str], claims: Mapping[str, str]
) -> list[tuple[Row, str]]:
    known = hosts.named(tx, set(claims.values()) - {""})
    witnesses = {name: host.agents.get(OVS) for name, host in known.items()}
    seen = {name: set(a["devices"]) for name, a in witnesses.items() if a and a["alive"]}
    due = []
    for port in tx.all(_STATES, ids=ids):
        if external.is_external(port):
            continue
        is_up = may_be_active(port, claims.get(port["id"]))
        # Only a port that was bound has a NIC for certain, and a subport shares its parent's.
        if (
            port[HOST] in seen
            and port["vlan_tag"] is None
            and port["device_owner"] != owners.GATEWAY
        ):
            is_up = is_up and port["id"] in seen[port[HOST]]
        if port["status"] != (status := ACTIVE if is_up else DOWN):
            due.append((port, status))
    return due


def _save(tx: Transaction, due: list[tuple[Row, str]]) -> None:
    by_status = defaultdict(list)
    for port, status in due:
        by_status[status].append(port)
    for status, changed in by_status.items():
        ids = [port["id"] for port in changed]
        tx.run(_SET, ids=ids, new_status=status)
        standard.touch(tx, ports, ids)
        activations.record(tx, changed if status == ACTIVE else [])
        events.queue(tx, events.PLUGGED if status == ACTIVE else events.UNPLUGGED, changed)
