"""Which floating IPs are translated on their guests' own hosts, and why the others are not.

OVN follows a port from host to host by itself, so the answer must hold for every host that may
have the port next: where it is migrating to and, for a virtual IP, those of all its parents.
"""

from collections.abc import Collection, Iterable, Mapping, Sequence
from functools import cache, partial

from kaon.networking.model.agents import AGENTS, CHASSIS, Agent
from kaon.networking.model.chassis_options import ROUTER_MACS, missed_by_ovn
from kaon.networking.model.hosts import hosts_named
from kaon.networking.model.port_addresses import LocatedPort, locate
from kaon.networking.model.port_forwardings import PORT_FORWARDINGS
from kaon.networking.model.ports import PORTS, Port
from kaon.networking.model.qos import QOS_RULES, QosRule
from kaon.networking.model.routers import FLOATING_IPS, FloatingIp
from kaon.networking.model.topology import Topology
from kaon.networking.model.trunks import trunk_parents
from kaon.networking.subjects.ports import virtual_ips
from kaon.store.tables import Value
from kaon.store.transaction import Transaction

# Members read these, so they name no host and no physnet.
SEVERAL_GATEWAYS = "Its router has several gateways, and only their hosts know which of them work."
NO_PHYSNET = "Its external network is not a flat or VLAN network."
FAR_AWAY = "Its router has no interface on its port's network."
SHARED_QOS = "Its router's gateway has a QoS rule that would not reach its port's host."
FORWARDED_TO = "Its fixed IP has port forwardings too, whose replies must pass the gateway."
NO_ROUTER_MAC = "Its router's networks are VLAN or flat, and a host lacks a MAC to route them with."
BYPASSES_SWITCH = "Its port bypasses the host's switch, as SR-IOV and bare-metal ports do."
NO_HOST = "Its port is not bound to a host."
UNANNOUNCED = "Its port is a virtual IP, and no guest has announced that address."
UNMAPPED = "A host that has its port, or may get it next, is not connected to its external network."


class Gap(Value):
    """A host, and a physnet for which it lacks a setting."""

    chassis: Agent
    physnet: str


class Obstacle(Value):
    reason: str
    gaps: Sequence[Gap] = ()


class _Target(Value):
    """A floating IP's port."""

    located: LocatedPort
    # The ports whose NICs its traffic may come from: its own, or a virtual IP's parents.
    senders: Sequence[Port] = ()
    hosts: frozenset[str] = frozenset()
    virtual_address: str | None = None


def every_chassis(tx: Transaction) -> Collection[Agent]:
    """A reinstalled host has a new chassis beside its old, dead one. The live one counts."""
    found = sorted(AGENTS.find(tx, binary=CHASSIS.binary), key=lambda agent: agent.alive)
    return {agent.host: agent for agent in found}.values()


def connected(chassis: Agent) -> set[str]:
    """The physnets that its ovn-controller really has."""
    mappings = str(chassis.configurations.get("bridge-mappings", ""))
    return set(chassis.physnets).difference(missed_by_ovn(mappings))


def with_router_mac(chassis: Agent) -> set[str]:
    entries = str(chassis.configurations.get(ROUTER_MACS, "")).split(",")
    return {entry.partition(":")[0] for entry in entries}


def lacking_router_macs(tx: Transaction, routers: Iterable[Topology]) -> dict[str, list[Gap]]:
    """By router, what keeps it on its gateway's host. Most have nothing.

    Each host that routes a VLAN needs a MAC of its own there, or the physical switches would see
    the router's on all of them.
    """
    hosts = cache(partial(every_chassis, tx))

    @cache
    def gaps(physnet: str) -> list[Gap]:
        lacking = (c for c in hosts() if physnet in connected(c) - with_router_mac(c))
        return [Gap(chassis=chassis, physnet=physnet) for chassis in lacking]

    def physnets(topology: Topology) -> list[str]:
        inside = topology.interfaces if topology.needs_no_tunnel else ()
        return sorted({port.physnet for port in inside if port.physnet})

    return {t.router.id: [gap for name in physnets(t) for gap in gaps(name)] for t in routers}


def obstacles(
    tx: Transaction, floating_ips: Collection[FloatingIp], routers: Mapping[str, Topology]
) -> dict[str, Obstacle | None]:
    """By ID, for those that are associated. None is for one that is distributed."""
    associated = [each for each in floating_ips if each.port_id and each.router_id in routers]
    targets = _targets(tx, PORTS.by_id(tx, (each.port_id for each in associated)).values())
    hosts = hosts_named(tx, {name for target in targets.values() for name in target.hosts})
    without_macs = lacking_router_macs(tx, routers.values())
    inside = {key: {_switch(port) for port in each.interfaces} for key, each in routers.items()}
    gateways = [each.gateways[0] for each in routers.values() if len(each.gateways) == 1]
    policy_ids = [each.qos_policy_id for each in associated]
    policy_ids += [key for g in gateways for key in (g.port.qos_policy_id, g.network.qos_policy_id)]
    rules = QOS_RULES.group_by(tx, "qos_policy_id", policy_ids)
    forwardings = PORT_FORWARDINGS.find_among(tx, "internal_port_id", targets)
    forwarded_to = {(each.internal_port_id, each.internal_ip_address) for each in forwardings}

    def obstacle(floating: FloatingIp, router_id: str, target: _Target) -> Obstacle | None:
        if len(routers[router_id].gateways) != 1:
            return Obstacle(reason=SEVERAL_GATEWAYS)
        [gateway] = routers[router_id].gateways
        if not (physnet := gateway.physnet):
            return Obstacle(reason=NO_PHYSNET)
        if _switch(target.located) not in inside[router_id]:
            return Obstacle(reason=FAR_AWAY)
        own = rules[floating.qos_policy_id or gateway.network.qos_policy_id]
        if _effects(rules[gateway.port.effective_policy_id(gateway.network)]) - _effects(own):
            return Obstacle(reason=SHARED_QOS)
        if (floating.port_id, floating.fixed_ip_address) in forwarded_to:
            return Obstacle(reason=FORWARDED_TO)
        if reason := _of_port(floating, target):
            return Obstacle(reason=reason)
        if gaps := without_macs[router_id]:
            return Obstacle(reason=NO_ROUTER_MAC, gaps=gaps)
        chassis = [hosts[name].agents.get(CHASSIS) for name in sorted(target.hosts)]
        gaps = [
            Gap(chassis=c, physnet=physnet) for c in chassis if c and physnet not in connected(c)
        ]
        return Obstacle(reason=UNMAPPED, gaps=gaps) if gaps or not all(chassis) else None

    return {
        each.id: obstacle(each, str(each.router_id), targets[str(each.port_id)])
        for each in associated
    }


def reconsider(tx: Transaction, port_ids: Collection[str]) -> None:
    """Have it decided anew for the floating IPs of these ports."""
    FLOATING_IPS.mark(tx, (each.id for each in FLOATING_IPS.find_among(tx, "port_id", port_ids)))


def _of_port(floating: FloatingIp, target: _Target) -> str | None:
    if any(sender.is_external for sender in target.senders):
        return BYPASSES_SWITCH
    if target.virtual_address is None:
        return None if target.located.port.is_bound else NO_HOST
    # Until then no host would answer for it, whereas a gateway can ask the guests who has it.
    is_held = target.located.port.binding_vif_details.get(virtual_ips.PARENT_HOST)
    return None if is_held and target.virtual_address == floating.fixed_ip_address else UNANNOUNCED


def _targets(tx: Transaction, ports: Collection[Port]) -> dict[str, _Target]:
    located = locate(tx, ports)
    # OVN takes one virtual address for a port.
    by_address = virtual_ips.parents_of(tx, located)
    virtual = {key: next(iter(own.items())) for key, own in by_address.items()}
    parents = PORTS.by_id(tx, (key for _, parent_ids in virtual.values() for key in parent_ids))
    trunks = trunk_parents(tx, [*ports, *parents.values()])

    def target(each: LocatedPort) -> _Target:
        address, parent_ids = virtual.get(each.id, (None, ()))
        senders = [parents[key] for key in parent_ids] or [each.port]
        hosts = {sender.binding_host_id for sender in senders if sender.is_bound}
        hosts.update(trunks.get(sender.id, sender).migrating_to or "" for sender in senders)
        hosts.add(str(each.port.binding_vif_details.get(virtual_ips.PARENT_HOST, "")))
        return _Target(
            located=each, senders=senders, hosts=frozenset(hosts - {""}), virtual_address=address
        )

    return {each.id: target(each) for each in located}


def _switch(port: LocatedPort) -> str:
    return port.segment.id if port.segment else port.network.id


def _effects(rules: Iterable[QosRule]) -> set[tuple[str, str]]:
    """Those of a gateway act on each floating IP that has no such rule of its own."""
    return {(r.type, r.direction) for r in rules if r.max_kbps or r.dscp_mark is not None}
