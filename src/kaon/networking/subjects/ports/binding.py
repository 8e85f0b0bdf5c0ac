"""Binds a port to a host: decides, in the request itself, whether and how it can be plugged."""

import posixpath
import time
from collections.abc import Collection

from kaon.networking.model import ports as vif
from kaon.networking.model.agents import CHASSIS, OVS, SRIOV, Agent, kind_for
from kaon.networking.model.base import FreeForm
from kaon.networking.model.context import Context
from kaon.networking.model.hosts import Host, hosts_named
from kaon.networking.model.ports import InactiveBinding, Port
from kaon.networking.model.segments import Segment, segments_of
from kaon.rest import values
from kaon.store.tables import replace

VNIC_TYPES = (
    *("normal", "direct", "direct-physical", "macvtap", "baremetal", "virtio-forwarder"),
    *("smart-nic", "vdpa", "accelerator-direct", "accelerator-direct-physical", "remote-managed"),
)
# How that reason starts.
UNMAPPED = "Unmapped physnet"
# No agent has a hand in these, so they bind on a host that has none.
_WITHOUT_AGENT = {"direct-physical": vif.WHOLE_NIC, "baremetal": vif.BARE_METAL}


def has_nic_before_guest(bound: Port | InactiveBinding) -> bool:
    """Whether Nova makes a tap before a migrating guest arrives. Its event then waits for OVN."""
    return bool(bound.binding_vif_details.get("ovs_create_tap"))


def is_due(before: Port, after: Port) -> bool:
    """Whether an update binds anew. Any tries a failed binding again, as its cause may be gone."""
    old, new = before.binding_profile, after.binding_profile
    return (
        before.binding_vif_type == vif.FAILED
        or bool(before.binding_failure_reason)
        or before.binding_host_id != after.binding_host_id
        or any(old.get(key) != new.get(key) for key in ("physical_network", "capabilities"))
    )


def unbound(port: Port, segment_id: str | None) -> Port:
    return replace(
        port,
        binding_vif_type=vif.UNBOUND,
        binding_vif_details={},
        binding_failure_reason="",
        segment_id=segment_id,
        bound_at=None,
    )


def failed(port: Port, reason: str) -> Port:
    without = unbound(port, port.segment_id)
    return replace(without, binding_vif_type=vif.FAILED, binding_failure_reason=reason[:1024])


class Binder:
    """It knows the hosts that one request's ports name.

    A host that has `admitted` the ports' server already binds them though it is dead or disabled
    now: the guest goes there whatever Kaon says.
    """

    def __init__(self, ctx: Context, ports: Collection[Port], *, admitted: bool = False) -> None:
        self._admitted = admitted
        hosted = [port for port in ports if port.binding_host_id]
        self._settings = ctx.settings
        self._hosts = hosts_named(ctx.tx, {port.binding_host_id for port in hosted})
        self._segments = segments_of(ctx.tx, (port.network_id for port in hosted))

    def __getitem__(self, name: str) -> Host:
        return self._hosts[name]

    def reach(self, port: Port) -> list[Segment] | None:
        """The segments of the port's network that its host reaches; None if it has no host."""
        if not port.binding_host_id:
            return None
        own, agent = self._segments[port.network_id], self[port.binding_host_id].plugging(port)
        if kind_for(port) is OVS:
            reached = [None, *agent.physnets] if agent else []  # every switch has tunnels
            return [segment for segment in own if segment.physical_network in reached]
        if port.binding_vnic_type in _WITHOUT_AGENT:
            reached = [segment.physical_network for segment in own]
        else:
            reached = [*agent.physnets] if agent else []
        # Nova and Ironic know what the NIC is cabled to.
        if cabled_to := port.binding_profile.get("physical_network"):
            reached = [physnet for physnet in reached if physnet == cabled_to]
        return [s for s in own if s.physical_network and s.physical_network in reached]

    def bind(self, port: Port, addressed_on: str | None) -> Port:
        """On a routed network, `addressed_on` is the port's segment."""
        port = unbound(port, addressed_on)
        if not port.binding_host_id:
            return port
        usable = [s for s in self.reach(port) or () if addressed_on in (None, s.id)]
        if reason := self._obstacle(port) or (None if usable else self._out_of_reach(port)):
            return failed(port, reason)
        vif_type, details = self._plug(port, usable[0])
        return replace(
            port,
            binding_vif_type=vif_type,
            binding_vif_details=details,
            segment_id=usable[0].id,
            bound_at=time.time(),
        )

    def _plug(self, port: Port, segment: Segment) -> tuple[str, FreeForm]:
        kind, agent = kind_for(port), self[port.binding_host_id].plugging(port)
        if kind is OVS and agent:
            return self._plug_into_switch(port, agent)
        details = {
            "port_filter": False,
            "connectivity": "l2",
            "bound_drivers": {"0": kind.driver if kind else "baremetal"},
            **({"vlan": str(segment.segmentation_id or 0)} if kind else {}),
        }
        return _WITHOUT_AGENT.get(port.binding_vnic_type, vif.VIRTUAL_FUNCTION), details

    def _plug_into_switch(self, port: Port, agent: Agent) -> tuple[str, FreeForm]:
        details = {
            "connectivity": "l2",
            "bridge_name": _reported(agent, "integration_bridge") or "br-int",
            "datapath_type": agent.datapath_type,
            "bound_drivers": {"0": agent.kind.driver},
            **({"ovs_hybrid_plug": False} if agent.kind is OVS else {}),
        }
        if port.binding_vnic_type != "normal" or not self[port.binding_host_id].runs_dpdk:
            tap = {"port_filter": True, "ovs_create_tap": self._settings.ovs_create_tap}
            return vif.OVS_PORT, details | tap
        directory = _reported(agent, "vhostuser_socket_dir") or self._settings.vhost_socket_dir
        socket = {
            "port_filter": False,  # as Neutron says, though OVN does filter
            "vhostuser_mode": "server",  # qemu's part, so that the switch can restart under it
            "vhostuser_ovs_plug": True,
            "vhostuser_socket": posixpath.join(directory, f"vhu{port.id[:11]}"),
        }
        return vif.VHOST_USER, details | socket

    def _obstacle(self, port: Port) -> str | None:
        name, vnic_type, kind = port.binding_host_id, port.binding_vnic_type, kind_for(port)
        if values.is_multicast(port.mac_address):
            return (
                f"The MAC {port.mac_address} is a multicast address, from which no NIC may send."
                " Give the port one whose first octet is even."
            )
        if kind and vnic_type in kind.prohibited(self._settings):
            return f"VNIC type {vnic_type} is in [{kind.section}] vnic_type_prohibit_list."
        if vnic_type in _WITHOUT_AGENT:
            return None
        if kind is None:
            return (
                f"Unsupported VNIC type {vnic_type}: Kaon binds normal, direct, macvtap,"
                " accelerator-direct, direct-physical and baremetal ports."
            )
        present = self[name].agents
        if kind is SRIOV:
            if SRIOV not in present:
                return f"Host {name} has no NIC Switch agent. Run `kaon agent sriov` there."
            return None if self._admitted else _unfit(present[SRIOV])
        if OVS in present and CHASSIS not in present and self._settings.ovn_northbound:
            return f"Host {name} has an agent but no OVN chassis. Check ovn-controller there."
        if not (needed := [present[each] for each in (OVS, CHASSIS) if each in present]):
            return (
                f"Unknown host {name}: no OVN chassis has that host name. Compare it with"
                " `openstack network agent list`."
            )
        return None if self._admitted else next(filter(None, map(_unfit, needed)), None)

    def _out_of_reach(self, port: Port) -> str:
        name = port.binding_host_id
        own = [s for s in self._segments[port.network_id] if port.segment_id in (None, s.id)]
        if not own:
            return f"Network {port.network_id} has no segment. Add one."
        if not (needed := {s.physical_network for s in own if s.physical_network}):
            return (
                f"A {port.binding_vnic_type} port cannot use tunnels, and network"
                f" {port.network_id} has no flat or VLAN segment."
            )
        physnets = " or ".join(sorted(needed))
        cabled_to = port.binding_profile.get("physical_network")
        agent = self[name].plugging(port)
        if agent is None or (kind_for(port) is SRIOV and cabled_to in agent.physnets):
            return f"The port's binding:profile puts it on {cabled_to}, but it needs {physnets}."
        return (
            f"{UNMAPPED}: host {name} does not map {physnets}. Add it to the host's"
            f" {agent.kind.mapping_option}, which has {', '.join(agent.physnets) or 'none'}."
        )


def _reported(agent: Agent, key: str) -> str | None:
    """An agent may put anything in its `configurations`."""
    value = agent.configurations.get(key)
    return value if isinstance(value, str) else None


def _unfit(agent: Agent) -> str | None:
    if not agent.alive:
        program = {CHASSIS: "ovn-controller", OVS: "`kaon agent ovs`", SRIOV: "`kaon agent sriov`"}
        return (
            f"The agent on host {agent.host} is dead: its last heartbeat was at"
            f" {agent.heartbeat_timestamp} UTC. Check {program[agent.kind]} there."
        )
    if not agent.admin_state_up:
        return (
            f"The agent on host {agent.host} is disabled. Enable it with"
            f" `openstack network agent set --enable {agent.id}`."
        )
    return None
