"""What a port's guarantees ask of Placement, in Neutron's names."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from uuid import UUID, uuid5

from kaon.networking.ports import owners
from kaon.networking.qos.tables import qos_rules
from kaon.networking.segments.tables import of_networks
from kaon.store.transaction import Row, Transaction

BANDWIDTH = "minimum_bandwidth"
PACKET_RATE = "minimum_packet_rate"

CLASSES: Mapping[str, Mapping[str, str]] = {
    BANDWIDTH: {"egress": "NET_BW_EGR_KILOBIT_PER_SEC", "ingress": "NET_BW_IGR_KILOBIT_PER_SEC"},
    PACKET_RATE: {
        "egress": "NET_PACKET_RATE_EGR_KILOPACKET_PER_SEC",
        "ingress": "NET_PACKET_RATE_IGR_KILOPACKET_PER_SEC",
        "any": "NET_PACKET_RATE_KILOPACKET_PER_SEC",
    },
}
UNITS = {
    name: f"{'kbit/s' if kind == BANDWIDTH else 'kpacket/s'} ({direction})"
    for kind, classes in CLASSES.items()
    for direction, name in classes.items()
}
# Stands where a physnet's name would, for the tunnels. No physnet's name is empty.
TUNNELS = ""


@dataclass(frozen=True)
class Group:
    """What one provider must give. `kind` is the type of the rules that it comes from."""

    kind: str
    id: str
    traits: Sequence[str]
    resources: Mapping[str, int]
    physnet: str
    # The PCI address of the port's virtual function, once it is known.
    slot: str = ""


def _trait(name: str) -> str:
    return "CUSTOM_" + re.sub("[^0-9A-Z]+", "_", name.upper())


def vnic_trait(vnic_type: str) -> str:
    return _trait(f"VNIC_TYPE_{vnic_type}")


def physnet_trait(physnet: str) -> str:
    return _trait("NETWORK_TUNNEL_PROVIDER" if physnet == TUNNELS else f"PHYSNET_{physnet}")


def policy_of(port: Row) -> str | None:
    """A network's policy is for its guests and gateways, not for a router's inside."""
    inherited = None if owners.is_router_interface(port) else port["qos_network_policy_id"]
    return port["qos_policy_id"] or inherited or None


def of_ports(tx: Transaction, ports: Sequence[Row]) -> list[list[Group]]:
    """Each port's groups. A port has its `qos_network_policy_id`."""
    with_policy = [port for port in ports if policy_of(port)]
    rules = tx.group_among(qos_rules, "qos_policy_id", set(map(policy_of, with_policy)))
    segments = of_networks(tx, {port["network_id"] for port in with_policy})
    return [_groups(port, rules[policy_of(port)], segments[port["network_id"]]) for port in ports]


def resource_request(groups: list[Group]) -> Row | None:
    if not groups:
        return None
    listed = [{"id": g.id, "required": g.traits, "resources": g.resources} for g in groups]
    return {"request_groups": listed, "same_subtree": [group.id for group in groups]}


def _groups(port: Row, rules: list[Row], segments: list[Row]) -> list[Group]:
    if not rules or port["vlan_tag"] is not None:  # Nova asks only for a trunk's parent
        return []
    own = [segment for segment in segments if segment["id"] == port["segment_id"]] or segments
    physnet = (own[0]["physical_network"] if own else None) or TUNNELS
    slot = str(port["binding:profile"].get("pci_slot", ""))
    groups = []
    for kind, classes in CLASSES.items():
        # Placement refuses to be asked for nothing, so a rule of 0 asks for no group.
        asking = [r for r in rules if r["type"] == kind and (r["min_kbps"] or r["min_kpps"])]
        if asking:
            group_id = uuid5(UUID(port["id"]), ":".join(rule["id"] for rule in asking))
            traits = [physnet_trait(physnet)] if kind == BANDWIDTH else []
            traits.append(vnic_trait(port["binding:vnic_type"]))
            resources = {classes[r["direction"]]: r["min_kbps"] or r["min_kpps"] for r in asking}
            groups.append(Group(kind, str(group_id), traits, resources, physnet, slot))
    return groups
