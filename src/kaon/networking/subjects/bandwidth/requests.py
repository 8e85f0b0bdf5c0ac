"""A port's resource request: what its guarantees ask of Placement, in Neutron's names."""

import re
from collections.abc import Mapping, Sequence
from uuid import UUID, uuid5

from kaon.networking.model.networks import Network
from kaon.networking.model.ports import Port
from kaon.networking.model.qos import QOS_RULES, QosRule
from kaon.networking.model.segments import Segment, segments_of
from kaon.store.tables import Value
from kaon.store.transaction import Transaction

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


class RequestGroup(Value):
    """What one provider must give. `kind` is the type of the rules that it comes from."""

    kind: str
    id: str
    traits: Sequence[str]
    resources: Mapping[str, int]
    physnet: str
    # The PCI address of the port's virtual function, once it is known.
    slot: str


def in_words(resources: Mapping[str, int]) -> str:
    return " and ".join(f"{resources[name]} {UNITS[name]}" for name in sorted(resources))


def _trait(name: str) -> str:
    return "CUSTOM_" + re.sub("[^0-9A-Z]+", "_", name.upper())


def vnic_trait(vnic_type: str) -> str:
    return _trait(f"VNIC_TYPE_{vnic_type}")


def physnet_trait(physnet: str) -> str:
    return _trait("NETWORK_TUNNEL_PROVIDER" if physnet == TUNNELS else f"PHYSNET_{physnet}")


def request_groups_of(
    tx: Transaction, ports: Sequence[Port], networks: Mapping[str, Network]
) -> list[list[RequestGroup]]:
    policies = [(port, port.effective_policy_id(networks[port.network_id])) for port in ports]
    rules = QOS_RULES.group_by(tx, "qos_policy_id", (key for _, key in policies))
    segments = segments_of(tx, (port.network_id for port, key in policies if key))
    return [_groups(port, rules[key], segments[port.network_id]) for port, key in policies]


def _groups(port: Port, rules: list[QosRule], segments: list[Segment]) -> list[RequestGroup]:
    if not rules or port.vlan_tag is not None:  # Nova asks only for a trunk's parent
        return []
    own = [segment for segment in segments if segment.id == port.segment_id] or segments
    physnet = (own[0].physical_network if own else None) or TUNNELS
    vnic = vnic_trait(port.binding_vnic_type)
    return [
        RequestGroup(
            kind=kind,
            id=str(uuid5(UUID(port.id), ":".join(rule.id for rule in asking))),
            traits=[physnet_trait(physnet), vnic] if kind == BANDWIDTH else [vnic],
            resources={classes[rule.direction]: _minimum(rule) for rule in asking},
            physnet=physnet,
            slot=str(port.binding_profile.get("pci_slot", "")),
        )
        for kind, classes in CLASSES.items()
        # Placement refuses to be asked for nothing, so a rule of 0 asks for no group.
        if (asking := [rule for rule in rules if rule.type == kind and _minimum(rule)])
    ]


def _minimum(rule: QosRule) -> int:
    return rule.min_kbps or rule.min_kpps or 0
