"""Limits and DSCP marks, for ports, gateways and floating IPs."""

from collections.abc import Sequence

from kaon.networking.model.port_addresses import LocatedPort
from kaon.networking.model.ports import FAILED, GATEWAY, Port
from kaon.networking.model.qos import QosRule
from kaon.networking.model.routers import FloatingIp
from kaon.networking.model.topology import Topology
from kaon.ovn.compile import routers, switches
from kaon.ovn.rows import NbRow, place

# A floating IP's own policy wins over that of the gateway that it passes.
PORT_PRIORITY, FLOATING_IP_PRIORITY = 2002, 2003

Rules = Sequence[QosRule]


def port_rows(port: LocatedPort, rules: Rules) -> list[NbRow]:
    return _rows(port, rules, PORT_PRIORITY) if rules else []


def port_options(port: Port, rules: Rules) -> dict[str, str]:
    """The guarantee, in bit/s. OVN keeps one for what leaves the host, and none for what enters."""
    # Neither was admitted, so they would take from those that were.
    if port.binding_vif_type == FAILED or port.vlan_tag:
        return {}
    for rule in rules:
        if rule.min_kbps and rule.direction == "egress":
            return {"qos_min_rate": str(rule.min_kbps * 1000)}
    return {}


def floating_ip_rows(
    floating: FloatingIp, topology: Topology, rules: Rules, *, is_distributed: bool = False
) -> list[NbRow]:
    address, beside = floating.floating_ip_address, floating.port_id if is_distributed else None
    return [
        row
        for gateway in topology.gateways_on(floating.floating_network_id)
        for row in _rows(gateway, rules, FLOATING_IP_PRIORITY, address, beside=beside)
    ]


def front_rows(gateway: LocatedPort, front_port: str, rules: Rules) -> list[NbRow]:
    """For a floating IP that has a switch port of its own, beside the gateway's."""
    return _rows(gateway, rules, FLOATING_IP_PRIORITY, name=front_port)


def _rows(
    located: LocatedPort,
    rules: Rules,
    priority: int,
    address: str = "",
    *,
    name: str = "",
    beside: str | None = None,
) -> list[NbRow]:
    """For a gateway, `beside` is the port on whose host they act, if not on the gateway's."""
    name = name or located.id
    switch = switches.switch_name(located.network.id, located.segment)
    on_switch = frozenset({place("Logical_Switch", switch, "qos_rules")})
    rows = []
    for direction, stage, side, end in (
        ("egress", "from-lport", "inport", "src"),
        ("ingress", "to-lport", "outport", "dst"),
    ):
        terms = [f'{side} == "{name}"', *([f"ip4.{end} == {address}"] if address else [])]
        if located.port.device_owner == GATEWAY:  # meter it once, where it passes
            resident = beside or f"cr-{routers.port_name(name)}"
            terms.append(f'is_chassis_resident("{resident}")')
        if effects := _effects(rules, direction):
            match = " && ".join(terms)
            columns = {"direction": stage, "priority": priority, "match": match, **effects}
            rows.append(NbRow("QoS", match, columns, on_switch))
    return rows


def _effects(rules: Rules, direction: str) -> dict[str, dict[str, int]]:
    effects = {}
    for rule in rules:
        if rule.max_kbps and rule.direction == direction:
            burst = {"burst": rule.max_burst_kbps} if rule.max_burst_kbps else {}
            effects["bandwidth"] = {"rate": rule.max_kbps, **burst}
        elif rule.dscp_mark is not None and direction == "egress":
            effects["action"] = {"dscp": rule.dscp_mark}
    return effects
