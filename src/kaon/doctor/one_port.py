"""What bears on one port, and the checklist of what is as it should be."""

from collections.abc import Iterator

from kaon.doctor.guaranteed import GuaranteedPort
from kaon.doctor.ovn import OVN
from kaon.networking.model.agents import AGENTS, METADATA
from kaon.networking.model.port_addresses import locate
from kaon.networking.model.ports import BARE_METAL, DOWN, FAILED, Port
from kaon.networking.model.qos import QOS_POLICIES
from kaon.networking.model.security import groups_of
from kaon.networking.model.topology import routers_on
from kaon.networking.subjects.bandwidth.allocations import consumer_of, is_of_server
from kaon.networking.subjects.bandwidth.requests import in_words
from kaon.networking.subjects.ports import bare_metal
from kaon.networking.subjects.ports.virtual_ips import PARENT_HOST
from kaon.placement.ledger import Provider
from kaon.store.transaction import Transaction


def related_ids(tx: Transaction, port: Port) -> set[str]:
    """The objects whose trouble is the port's too."""
    on_host = AGENTS.find(tx, host=port.binding_host_id)
    return {
        *(OVN.id, port.id, port.network_id, port.device_id, consumer_of(port)),
        *(key for agent in on_host for key in (agent.id, *agent.providers.all)),
        *(claim.provider for claim in port.claims.values()),
        *groups_of(tx, [port.id])[port.id],
        *routers_on(tx, [port.network_id]),
    }


def checklist(
    tx: Transaction, guaranteed: GuaranteedPort, providers: dict[str, Provider]
) -> Iterator[str]:
    [located] = locate(tx, [port := guaranteed.port])
    yield f"Addresses: {', '.join(ip.ip_address for ip in located.addresses) or 'none'}."
    yield f"Binding: {_binding(port)}."
    yield f"Status: {_status(tx, port)}."
    if port.binding_vif_type == BARE_METAL and located.segment:
        yield f"Switch: {bare_metal.switch_setup(port, located.segment)}"
    if not (policy := QOS_POLICIES.get(tx, id=guaranteed.policy_id or "")):
        yield "Guarantee: none, since neither it nor its network has a QoS policy."
        return
    source = "its own" if port.qos_policy_id else "its network's"
    yield f"QoS policy: {policy.name or policy.id}, {source}."
    if not guaranteed.groups:
        is_subport = port.vlan_tag is not None
        why = "only a trunk's parent has one" if is_subport else "the policy has no minimum rule"
        yield f"Guarantee: none, since {why}."
    for group in guaranteed.groups:
        yield f"Resource request: {in_words(group.resources)}, with {' and '.join(group.traits)}."
        if group in guaranteed.unclaimed:
            yield f"Claim: none{'' if port.is_bound else ' until it is bound'}."
        else:
            key = port.claims[group.kind].provider
            holder = f"server {consumer_of(port)}" if is_of_server(port) else "the port itself"
            yield f"Claim: on {providers[key].name if key in providers else key}, by {holder}."


def _binding(port: Port) -> str:
    if port.binding_vif_type == FAILED:
        return f"failed on {port.binding_host_id}"
    if host := port.binding_vif_details.get(PARENT_HOST):
        return f"none, since it is a virtual IP, which a port on {host} has announced"
    if not port.is_bound:
        return "none is needed" if port.is_network_device else "none, so it has no host"
    moving = f", and migrating to {host}" if (host := port.migrating_to) else ""
    return f"{port.binding_vif_type} on {port.binding_host_id}{moving}"


def _status(tx: Transaction, port: Port) -> str:
    if port.status != DOWN:
        return port.status
    if not port.admin_state_up:
        return "DOWN, since it is disabled"
    if not port.is_bound:
        return "DOWN"
    host = port.binding_host_id
    if AGENTS.get(tx, host=host, binary=METADATA.binary):
        return f"DOWN, since {host} has no NIC for it, or its metadata agent does not serve it yet"
    return f"DOWN, since {host} has no NIC for it. Its server is stopped, or has not plugged it"
