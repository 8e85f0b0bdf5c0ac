"""Limits and DSCP marks, for ports, gateways and floating IPs. Each comes with its `qos_rules`."""

from kaon.networking.ports.binding import FAILED
from kaon.networking.ports.owners import GATEWAY
from kaon.ovn.compile import routers, switches
from kaon.ovn.rows import NbRow, place
from kaon.store.transaction import Row

# A floating IP's own policy wins over that of the gateway that it passes.
PORT_PRIORITY, FLOATING_IP_PRIORITY = 2002, 2003


def port_rows(port: Row) -> list[NbRow]:
    return _rows(port, port["qos_rules"], PORT_PRIORITY) if port["qos_rules"] else []


def port_options(port: Row) -> dict[str, str]:
    """The guarantee, in bit/s. OVN keeps one for what leaves the host, and none for what enters."""
    # Neither was admitted, so they would take from those that were.
    if port["binding:vif_type"] == FAILED or port["vlan_tag"]:
        return {}
    for rule in port["qos_rules"]:
        if rule["min_kbps"] and rule["direction"] == "egress":
            return {"qos_min_rate": str(rule["min_kbps"] * 1000)}
    return {}


def floating_ip_rows(floating: Row) -> list[NbRow]:
    gateways = floating["router"]["gateways"] if floating["router"] else []
    return [
        row
        for gateway in gateways
        if gateway["network_id"] == floating["floating_network_id"]
        for row in _rows(
            gateway, floating["qos_rules"], FLOATING_IP_PRIORITY, floating["floating_ip_address"]
        )
    ]


def _rows(port: Row, rules: list[Row], priority: int, address: str | None = None) -> list[NbRow]:
    switch = place(
        "Logical_Switch", switches.switch_name(port["network_id"], port["segment"]), "qos_rules"
    )
    rows = []
    for direction, stage, side, end in (
        ("egress", "from-lport", "inport", "src"),
        ("ingress", "to-lport", "outport", "dst"),
    ):
        terms = [f'{side} == "{port["id"]}"', *([f"ip4.{end} == {address}"] if address else [])]
        if port["device_owner"] == GATEWAY:  # meter it once, where it passes
            terms.append(f'is_chassis_resident("cr-{routers.port_name(port["id"])}")')
        if effects := _effects(rules, direction):
            match = " && ".join(terms)
            columns = {"direction": stage, "priority": priority, "match": match, **effects}
            rows.append(NbRow("QoS", match, columns, frozenset({switch})))
    return rows


def _effects(rules: list[Row], direction: str) -> Row:
    effects = {}
    for rule in rules:
        if rule["max_kbps"] and rule["direction"] == direction:
            burst = {"burst": rule["max_burst_kbps"]} if rule["max_burst_kbps"] else {}
            effects["bandwidth"] = {"rate": rule["max_kbps"], **burst}
        elif rule["dscp_mark"] is not None and direction == "egress":
            effects["action"] = {"dscp": rule["dscp_mark"]}
    return effects
