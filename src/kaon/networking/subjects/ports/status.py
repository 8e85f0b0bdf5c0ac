"""A port is ACTIVE while it is enabled and its own host has it in place. Otherwise it is DOWN.

- On the host's switch: OVN's chassis has claimed it, and a live Open vSwitch agent lists it.
- A router's gateway: a live chassis has claimed it. It has no NIC for an agent to list.
- A virtual function: the host's SR-IOV agent lists it.
- A whole NIC or a node: it is bound. Nothing on the host could say more, and Nova would wait.
"""

from collections.abc import Collection, Iterable, Iterator, Mapping

from sqlalchemy import bindparam, select, update

from kaon.networking.model.agents import OVS, SRIOV, Agent
from kaon.networking.model.hosts import Host, hosts_named
from kaon.networking.model.ports import ACTIVE, DOWN, FAILED, GATEWAY, PORTS, VIRTUAL_FUNCTION, Port
from kaon.networking.subjects.ports import activation_times, nova_events
from kaon.store.schema import among
from kaon.store.transaction import Transaction

# How many ports are in memory at once. A new leader looks at all.
BATCH = 2000

_ACTIVE = select(PORTS.c.id).where(PORTS.c.status == ACTIVE)
_ON_HOSTS = select(PORTS.c.id).where(among(PORTS.c.binding_host_id, "hosts"))
_SET = update(PORTS.sql).where(among(PORTS.c.id, "ids")).values(status=bindparam("new_status"))


def may_be_active(port: Port, claimed_by: str | None) -> bool:
    return (
        claimed_by is not None
        and port.admin_state_up
        and port.binding_host_id in ("", claimed_by)
        and port.binding_vif_type != FAILED
    )


def at_binding(port: Port, host: Host) -> str:
    """What a request can know. OVN's word comes later, through the controller."""
    if not port.is_external or not port.admin_state_up:
        return DOWN
    if port.binding_vif_type != VIRTUAL_FUNCTION:
        return ACTIVE
    return ACTIVE if SRIOV in host.agents and port.id in host.agents[SRIOV].devices else DOWN


def active_ids(tx: Transaction) -> list[str]:
    return tx.scalars(_ACTIVE)


def outdated(tx: Transaction, ids: Collection[str], claims: Mapping[str, str]) -> dict[str, str]:
    """The status that each of these ports should have and has not. `claims` gives their hosts."""
    return {port.id: status for port, status in _by_claims(tx, ids, claims)}


def record(tx: Transaction, ids: Collection[str], claims: Mapping[str, str]) -> None:
    PORTS.lock(tx, ids)
    _save(tx, list(_by_claims(tx, ids, claims)))


def record_active(tx: Transaction, claims: Mapping[str, str]) -> None:
    """Like `record` for the claimed ports, but it sets none DOWN."""
    PORTS.lock(tx, claims.keys())
    _save(tx, [(port, new) for port, new in _by_claims(tx, claims, claims) if new == ACTIVE])


def record_ready_at_destination(tx: Transaction, hosts_by_port: Mapping[str, str]) -> None:
    """These ports are ready on a second host. If their server is to move there, it now may."""
    ready = PORTS.find_among(tx, "id", hosts_by_port)
    moving = [port for port in ready if port.migrating_to == hosts_by_port[port.id]]
    nova_events.queue(tx, nova_events.PLUGGED, moving)


def follow_agents(tx: Transaction, changed: Iterable[tuple[Agent | None, Agent]]) -> None:
    """After agents came, died or listed other devices. Each is given before and after."""
    came_or_went, functions = [], set()
    for before, agent in changed:
        moved = set(before.devices if before else ()) ^ set(agent.devices)
        if agent.kind is SRIOV:
            functions |= moved
        elif agent.kind is OVS:
            PORTS.mark(tx, moved)  # the controller weighs it against the chassis's word
            if before is None or before.alive != agent.alive:
                came_or_went.append(agent.host)
    if came_or_went:
        PORTS.mark(tx, tx.scalars(_ON_HOSTS, hosts=came_or_went))
    if functions:
        _record_functions(tx, functions)


def _record_functions(tx: Transaction, ids: Collection[str]) -> None:
    PORTS.lock(tx, ids)
    found = [p for p in PORTS.find_among(tx, "id", ids) if p.binding_vif_type == VIRTUAL_FUNCTION]
    hosts = hosts_named(tx, {port.binding_host_id for port in found})
    due = ((port, at_binding(port, hosts[port.binding_host_id])) for port in found)
    _save(tx, [(port, status) for port, status in due if port.status != status])


def _by_claims(
    tx: Transaction, ids: Collection[str], claims: Mapping[str, str]
) -> Iterator[tuple[Port, str]]:
    hosts = hosts_named(tx, set(claims.values()) - {""})
    witnesses = {name: host.agents.get(OVS) for name, host in hosts.items()}
    seen = {name: set(agent.devices) for name, agent in witnesses.items() if agent and agent.alive}
    listed = list(ids)
    for start in range(0, len(listed), BATCH):
        for port in PORTS.find_among(tx, "id", listed[start : start + BATCH]):
            is_up = may_be_active(port, claims.get(port.id))
            # Only a port that was bound has a NIC for certain, and a subport shares its parent's.
            has_nic = port.vlan_tag is None and port.device_owner != GATEWAY
            if port.binding_host_id in seen and has_nic:
                is_up = is_up and port.id in seen[port.binding_host_id]
            if not port.is_external and port.status != (status := ACTIVE if is_up else DOWN):
                yield port, status


def _save(tx: Transaction, due: list[tuple[Port, str]]) -> None:
    for status, event in (ACTIVE, nova_events.PLUGGED), (DOWN, nova_events.UNPLUGGED):
        if changed := [port for port, new in due if new == status]:
            ids = [port.id for port in changed]
            tx.run(_SET, ids=ids, new_status=status)
            PORTS.touch(tx, ids)
            activation_times.record(tx, changed if status == ACTIVE else [])
            nova_events.queue(tx, event, changed)
