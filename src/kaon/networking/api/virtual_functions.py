"""How a host's SR-IOV agent is to set each virtual function up."""

from functools import partial

from sqlalchemy import bindparam, select

from kaon.networking.api.host_tokens import own_host
from kaon.networking.crud.resource import Body
from kaon.networking.crud.service import Service
from kaon.networking.model.agents import AGENTS, SRIOV
from kaon.networking.model.base import patched
from kaon.networking.model.context import Context
from kaon.networking.model.networks import NETWORKS
from kaon.networking.model.ports import INACTIVE_BINDINGS, PORTS, VIRTUAL_FUNCTION, Port
from kaon.networking.model.qos import QOS_RULES, QosRule
from kaon.networking.model.segments import SEGMENTS, Segment
from kaon.rest.http import Reply, Request, Route
from kaon.rest.policy import HOST
from kaon.store.transaction import Transaction

# Of two ports that name one function, the agent serves the first. `bound_at` is cleared once a port
# has been ACTIVE, so a running guest comes before any newcomer.
_BOUND = (
    select(PORTS.sql)
    .where(
        PORTS.c.binding_host_id == bindparam("host"), PORTS.c.binding_vif_type == VIRTUAL_FUNCTION
    )
    .order_by(PORTS.c.bound_at.nulls_first(), PORTS.c.id)
)


def routes(service: Service) -> list[Route]:
    def index(request: Request) -> Reply:
        return Reply(service.read(request, partial(_functions, host=own_host(request))))

    return [Route("GET", "/kaon/hosts/{host}/devices", index, HOST.named("kaon_get_devices"))]


def _functions(ctx: Context, host: str) -> Body:
    tx = ctx.tx
    agent = AGENTS.get(tx, host=host, binary=SRIOV.binary)
    ports = PORTS.all(tx, _BOUND, host=host) + _on_their_way(tx, host)
    networks = NETWORKS.by_id(tx, (port.network_id for port in ports))
    segments = SEGMENTS.by_id(tx, (port.segment_id for port in ports))
    policy_ids = [port.effective_policy_id(networks[port.network_id]) for port in ports]
    rules = QOS_RULES.group_by(tx, "qos_policy_id", policy_ids)
    devices = [
        _settings(port, segments[str(port.segment_id)], rules[policy_id])
        for port, policy_id in zip(ports, policy_ids, strict=True)
    ]
    return {"devices": devices, "held_slots": agent.held_slots if agent else []}


def _on_their_way(tx: Transaction, host: str) -> list[Port]:
    """The ports of servers that migrate to the host, as they will be bound there."""
    coming = INACTIVE_BINDINGS.find(tx, binding_host_id=host, binding_vif_type=VIRTUAL_FUNCTION)
    ports = PORTS.by_id(tx, (binding.port_id for binding in coming))
    return [patched(ports[binding.port_id], binding) for binding in coming]


def _settings(port: Port, segment: Segment, rules: list[QosRule]) -> Body:
    egress = [rule for rule in rules if rule.direction == "egress"]  # all that a VF can shape
    slot = port.binding_profile.get("pci_slot")
    return {
        "id": port.id,
        "vnic_type": port.binding_vnic_type,
        "mac_address": port.mac_address,
        "pci_slot": slot if isinstance(slot, str) else None,
        "physical_network": segment.physical_network,
        "vlan": segment.segmentation_id or 0,
        "admin_state_up": port.admin_state_up,
        "propagate_uplink_status": port.propagate_uplink_status,
        "spoof_check": port.port_security_enabled,
        "min_kbps": max((rule.min_kbps or 0 for rule in egress), default=0),
        "max_kbps": max((rule.max_kbps or 0 for rule in egress), default=0),
    }
