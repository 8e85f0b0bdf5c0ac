"""Ports with their addresses, groups and bindings, and trunks."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress

import msgspec

from kaon.adoption import kinds
from kaon.adoption.importing import guarantees
from kaon.adoption.importing.intake import Intake
from kaon.networking.model import spans
from kaon.networking.model.agents import kind_for
from kaon.networking.model.port_addresses import FIXED_IPS, FixedIp, HeldIp
from kaon.networking.model.ports import (
    FAILED,
    INACTIVE_BINDINGS,
    PORTS,
    ROUTER_INTERFACE,
    AddressPair,
    InactiveBinding,
    Port,
)
from kaon.networking.model.qos import QOS_POLICIES
from kaon.networking.model.security import GROUP_MEMBERS, GroupMember
from kaon.networking.model.subnets import SUBNETS
from kaon.networking.model.trunks import TRUNKS, Trunk, WantedSubport
from kaon.networking.subjects import allocator
from kaon.networking.subjects.ports import virtual_ips
from kaon.networking.subjects.ports.binding import Binder
from kaon.rest import values
from kaon.store.tables import replace

# A cloud that once had Neutron's own L3 agents may still have this owner on its interfaces.
_REPLICATED = "network:ha_router_replicated_interface"
_FAILED_BEFORE = "It failed to bind under Neutron. Any update of the port tries again."


class _Parts(msgspec.Struct):
    fixed_ips: Sequence[FixedIp] = ()
    security_groups: Sequence[str] = ()
    port_security_enabled: bool | None = None


class _Subports(msgspec.Struct):
    sub_ports: Sequence[WantedSubport] = ()


class _Binding(msgspec.Struct):
    port_id: str
    host: str
    vnic_type: str
    vif_type: str
    profile: Mapping[str, object] | None = None
    vif_details: Mapping[str, object] | None = None


def add(intake: Intake, gateway_policies: Mapping[str, str]) -> dict[str, Port]:
    parts, trunks = intake.extras(kinds.PORT, _Parts), intake.records(kinds.TRUNK, Trunk)
    ports = {
        port.id: _fitted(intake, port, parts[port.id], gateway_policies.get(port.id))
        for port in intake.checked(kinds.PORT, intake.records(kinds.PORT, Port), _spelt)
    }
    ports |= _in_trunks(intake, trunks, ports)
    addressed_on = _addressed_segments(intake, parts)
    placed = _on_segments(intake, list(ports.values()), addressed_on)
    ports = {port.id: port for port in intake.add(PORTS, guarantees.claiming(intake, placed))}

    intake.add(TRUNKS, trunks)
    _add_addresses(intake, parts)
    intake.add(
        GROUP_MEMBERS,
        (
            GroupMember(port_id=port_id, security_group_id=group_id)
            for port_id, own in parts.items()
            for group_id in own.security_groups
        ),
    )
    virtual_ips.adopt(intake.tx, ports.values())
    intake.add(INACTIVE_BINDINGS, _inactive_bindings(intake, ports, addressed_on))
    return ports


def _spelt(port: Port) -> Port:
    """A pair that Kaon cannot read is dropped, which lets less through and never more."""
    pairs = []
    for pair in port.allowed_address_pairs:
        with suppress(ValueError):
            parse = values.interface if "/" in pair.ip_address else values.address
            mac = values.mac(pair.mac_address or port.mac_address)
            pairs.append(AddressPair(mac_address=mac, ip_address=parse(pair.ip_address)))
    mac = values.mac(port.mac_address)
    return replace(port, mac_address=mac, allowed_address_pairs=tuple(pairs))


def _fitted(intake: Intake, port: Port, parts: _Parts, gateway_policy_id: str | None) -> Port:
    findings, words = intake.findings, kinds.PORT.words
    if parts.port_security_enabled is None:  # Neutron lacks that extension
        port = replace(port, port_security_enabled=bool(parts.security_groups))
    if port.binding_vif_type == FAILED:
        port = replace(port, binding_failure_reason=_FAILED_BEFORE)
    if port.is_bound and not (kind_for(port) or port.binding_vnic_type == "baremetal"):
        findings.loss(
            words,
            port.id,
            f"Kaon does not bind {port.binding_vnic_type} ports, so it cannot change hosts.",
            "Give its server a port of another VNIC type.",
        )
    if port.device_owner == _REPLICATED:
        findings.explain(words, port.id, "device_owner")
        findings.note(words, port.id, f"Its owner becomes {ROUTER_INTERFACE}.")
        port = replace(port, device_owner=ROUTER_INTERFACE)
    if intake.has(QOS_POLICIES, gateway_policy_id):  # Kaon keeps that on the gateway's port
        for name in "qos_policy_id", "resource_request":
            findings.explain(words, port.id, name)
        port = replace(port, qos_policy_id=gateway_policy_id)
    return port


def _in_trunks(intake: Intake, trunks: list[Trunk], ports: Mapping[str, Port]) -> dict[str, Port]:
    subports, members = intake.extras(kinds.TRUNK, _Subports), {}
    for trunk in trunks:
        if trunk.port_id not in ports or trunk.port_id in members:
            continue
        members[trunk.port_id] = replace(ports[trunk.port_id], trunk_id=trunk.id)
        for each in subports[trunk.id].sub_ports:
            if port := ports.get(each.port_id):
                members[port.id] = replace(port, trunk_id=trunk.id, vlan_tag=each.segmentation_id)
    return members


def _addressed_segments(intake: Intake, parts: Mapping[str, _Parts]) -> dict[str, str]:
    """For the ports of routed networks."""
    routed = {subnet.id: subnet.segment_id for subnet in SUBNETS.find(intake.tx)}
    return {
        port_id: segment_id
        for port_id, own in parts.items()
        for fixed_ip in own.fixed_ips
        if (segment_id := routed.get(fixed_ip.subnet_id))
    }


def _on_segments(intake: Intake, ports: list[Port], addressed_on: Mapping[str, str]) -> list[Port]:
    """The API does not tell where a port is bound. Neutron too takes the first within reach."""
    binder = Binder(intake.ctx, ports)

    def segment_id(port: Port) -> str | None:
        reached = binder.reach(port) if port.is_bound and not port.is_network_device else None
        return addressed_on.get(port.id) or (reached[0].id if reached else None)

    return [replace(port, segment_id=segment_id(port)) for port in ports]


def _add_addresses(intake: Intake, parts: Mapping[str, _Parts]) -> None:
    def held() -> Iterator[HeldIp]:
        for port_id, own in parts.items():
            for n, each in enumerate(own.fixed_ips):
                with suppress(ValueError):
                    address = values.address(each.ip_address)
                    yield HeldIp(
                        port_id=port_id, position=n, subnet_id=each.subnet_id, ip_address=address
                    )

    taken = defaultdict(list)
    for each in intake.add(FIXED_IPS, held()):
        taken[each.subnet_id].append(spans.number(each.ip_address))
    for subnet_id, numbers in taken.items():
        allocator.take(intake.tx, subnet_id, numbers)


def _inactive_bindings(
    intake: Intake, ports: Mapping[str, Port], addressed_on: Mapping[str, str]
) -> Iterator[InactiveBinding]:
    trials = [
        replace(
            ports[each.port_id],
            binding_host_id=each.host,
            binding_vnic_type=each.vnic_type,
            binding_vif_type=each.vif_type,
            binding_profile=each.profile or {},
            binding_vif_details=each.vif_details or {},
        )
        for each in intake.snapshot.each(kinds.INACTIVE_BINDING, _Binding)
        if each.port_id in ports
    ]
    for trial in _on_segments(intake, trials, addressed_on):
        yield InactiveBinding(
            port_id=trial.id,
            binding_host_id=trial.binding_host_id,
            binding_vnic_type=trial.binding_vnic_type,
            binding_vif_type=trial.binding_vif_type,
            binding_profile=guarantees.inactive_profile(intake, trial),
            binding_vif_details=trial.binding_vif_details,
            segment_id=trial.segment_id,
        )
