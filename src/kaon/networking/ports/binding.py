"""Binds a port to a host: decides, in the request itself, whether and how it can be plugged."""

import posixpath
import time
from collections.abc import Collection
from typing import Any

from sqlalchemy import ColumnElement, or_

from kaon.networking.agents import hosts, kinds
from kaon.networking.agents.kinds import CHASSIS, OVS, SRIOV
from kaon.networking.segments.tables import of_networks
from kaon.rest import values
from kaon.rest.context import Context
from kaon.store.transaction import Row

VNIC_TYPES = (
    "normal",
    "direct",
    "direct-physical",
    "macvtap",
    "baremetal",
    "virtio-forwarder",
    "smart-nic",
    "vdpa",
    "accelerator-direct",
    "accelerator-direct-physical",
    "remote-managed",
)
HOST = "binding:host_id"

# VIF types.
UNBOUND, FAILED = "unbound", "binding_failed"
BOUND, VHOST_USER = "ovs", "vhostuser"
VIRTUAL_FUNCTION, WHOLE_NIC, BARE_METAL = "hw_veb", "hostdev_physical", "other"
ON_THE_SWITCH = (BOUND, VHOST_USER)
OUTSIDE_THE_SWITCH = (VIRTUAL_FUNCTION, WHOLE_NIC, BARE_METAL)

# No agent has a hand in these, so they bind on a host that has none.
_WITHOUT_AGENT = {"direct-physical": WHOLE_NIC, "baremetal": BARE_METAL}


def host_name(value: Any) -> str:
    if "," in values.short_text(value):  # OVN would read a list of hosts
        raise ValueError(f"{values.quote(value)} is not a host name")
    return str(value)


def parse_profile(value: Any) -> Any:
    return values.json_object(4095)({} if value is None else value)


def is_bound(port: Row) -> bool:
    return port["binding:vif_type"] not in (UNBOUND, FAILED)


def is_on_switch(port: Row) -> bool:
    return port["binding:vif_type"] in ON_THE_SWITCH


def on_switch(vif_type: ColumnElement[str]) -> ColumnElement[bool]:
    return or_(*(vif_type == name for name in ON_THE_SWITCH))


def has_nic_before_guest(bound: Row) -> bool:
    """Whether Nova makes a NIC that OVN can claim before a migrating guest has arrived."""
    return bool(bound["binding:vif_details"].get("ovs_create_tap"))


def destination(port: Row) -> str | None:
    """The host that Nova is moving the port's server to, while the server runs."""
    named = port["binding:profile"].get("migrating_to")
    is_host = isinstance(named, str) and "," not in named and named not in ("", port[HOST])
    return named if is_host and is_bound(port) else None


def is_rewired(before: Row, after: Row) -> bool:
    """Whether the profile has changed in what a binding depends on."""
    keys = "physical_network", "capabilities"
    return any(before["binding:profile"].get(k) != after["binding:profile"].get(k) for k in keys)


def unbound(segment_id: str | None) -> Row:
    return {
        "binding:vif_type": UNBOUND,
        "binding:vif_details": {},
        "binding:failure_reason": "",
        "segment_id": segment_id,
        "bound_at": None,
    }


def failure(reason: str) -> Row:
    return {
        "binding:vif_type": FAILED,
        "binding:vif_details": {},
        "binding:failure_reason": reason[:1024],
        "bound_at": None,
    }


class Hosts:
    """What one request needs to know of the hosts that its ports name.

    A host that has `admitted` the ports' server already binds them though it is dead or disabled
    now: the guest goes there whatever Kaon says.
    """

    def __init__(self, ctx: Context, ports: Collection[Row], *, admitted: bool = False) -> None:
        self._admitted = admitted
        hosted = [port for port in ports if port[HOST]]
        self._settings = ctx.settings
        self._hosts = hosts.named(ctx.tx, {port[HOST] for port in hosted})
        self._segments = of_networks(ctx.tx, {port["network_id"] for port in hosted})

    def __getitem__(self, name: str) -> hosts.Host:
        return self._hosts[name]

    def reach(self, port: Row) -> list[Row] | None:
        """The segments of the port's network that its host reaches; None if it has no host."""
        if not port[HOST]:
            return None
        own, agent = self._segments[port["network_id"]], self[port[HOST]].plugging(port)
        if kinds.for_port(port) is OVS:
            reached = [None, *agent["physnets"]] if agent else []  # every switch has tunnels
            return [segment for segment in own if segment["physical_network"] in reached]
        if port["binding:vnic_type"] in _WITHOUT_AGENT:
            reached = [segment["physical_network"] for segment in own]
        else:
            reached = agent["physnets"] if agent else []
        # Nova and Ironic know what the NIC is cabled to.
        if cabled_to := port["binding:profile"].get("physical_network"):
            reached = [physnet for physnet in reached if physnet == cabled_to]
        return [s for s in own if s["physical_network"] and s["physical_network"] in reached]

    def bind(self, port: Row, addressed_on: str | None) -> Row:
        """The port's binding fields. On a routed network, `addressed_on` is its segment."""
        outcome = unbound(addressed_on)
        if not port[HOST]:
            return outcome
        usable = [s for s in self.reach(port) or () if addressed_on in (None, s["id"])]
        if reason := self._obstacle(port) or (None if usable else self._out_of_reach(port)):
            return outcome | failure(reason)
        vif_type, details = self._plug(port, usable[0])
        return outcome | {
            "binding:vif_type": vif_type,
            "binding:vif_details": details,
            "segment_id": usable[0]["id"],
            "bound_at": time.time(),
        }

    def _plug(self, port: Row, segment: Row) -> tuple[str, Row]:
        kind, agent = kinds.for_port(port), self[port[HOST]].plugging(port)
        if kind is OVS:
            assert agent is not None
            return self._plug_into_switch(port, agent)
        details = {
            "port_filter": False,
            "connectivity": "l2",
            "bound_drivers": {"0": kind.driver if kind else "baremetal"},
            **({"vlan": str(segment["segmentation_id"] or 0)} if kind else {}),
        }
        return _WITHOUT_AGENT.get(port["binding:vnic_type"], VIRTUAL_FUNCTION), details

    def _plug_into_switch(self, port: Row, agent: Row) -> tuple[str, Row]:
        details = {
            "connectivity": "l2",
            "bridge_name": _reported(agent, "integration_bridge") or "br-int",
            "datapath_type": agent["datapath_type"],
            "bound_drivers": {"0": kinds.of(agent).driver},
            **({"ovs_hybrid_plug": False} if kinds.of(agent) is OVS else {}),
        }
        if port["binding:vnic_type"] != "normal" or not self[port[HOST]].runs_dpdk:
            tap = {"port_filter": True, "ovs_create_tap": self._settings.ovs_create_tap}
            return BOUND, details | tap
        directory = _reported(agent, "vhostuser_socket_dir") or self._settings.vhost_socket_dir
        return (
            VHOST_USER,
            details
            | {
                "port_filter": False,  # as Neutron says, though OVN does filter
                "vhostuser_mode": "server",  # qemu's part, so that the switch can restart under it
                "vhostuser_ovs_plug": True,
                "vhostuser_socket": posixpath.join(directory, f"vhu{port['id'][:11]}"),
            },
        )

    def _obstacle(self, port: Row) -> str | None:
        name, vnic_type, kind = port[HOST], port["binding:vnic_type"], kinds.for_port(port)
        if kind and vnic_type in kind.prohibited(self._settings):
            return f"VNIC type {vnic_type} is in [{kind.section}] vnic_type_prohibit_list."
        if vnic_type in _WITHOUT_AGENT:
            return None
        if kind is None:
            return (
                f"Unsupported VNIC type {vnic_type}: Kaon binds normal, direct, macvtap,"
                " direct-physical and baremetal ports."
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

    def _out_of_reach(self, port: Row) -> str:
        name, own = port[HOST], self._segments[port["network_id"]]
        if not own:
            return f"Network {port['network_id']} has no segment. Add one."
        if not (needed := {segment["physical_network"] for segment in own} - {None}):
            return (
                f"A {port['binding:vnic_type']} port cannot use tunnels, and network"
                f" {port['network_id']} has no flat or VLAN segment."
            )
        physnets = " or ".join(sorted(needed))
        cabled_to = port["binding:profile"].get("physical_network")
        agent = self[name].plugging(port)
        if agent is None or (kinds.for_port(port) is SRIOV and cabled_to in agent["physnets"]):
            return f"The port's binding:profile puts it on {cabled_to}, but it needs {physnets}."
        option = {
            CHASSIS: "ovn-bridge-mappings",
            OVS: "bridge_mappings",
            SRIOV: "physical_device_mappings",
        }[kinds.of(agent)]
        return (
            f"Unmapped physnet: host {name} does not map {physnets}. Add it to"
            f" the host's {option}, which has {', '.join(agent['physnets']) or 'none'}."
        )


def _reported(agent: Row, key: str) -> str | None:
    """An agent may put anything in its `configurations`."""
    value = agent["configurations"].get(key)
    return value if isinstance(value, str) else None


def _unfit(agent: Row) -> str | None:
    kind = kinds.of(agent)
    if not agent["alive"]:
        program = {CHASSIS: "ovn-controller", OVS: "`kaon agent ovs`", SRIOV: "`kaon agent sriov`"}
        return (
            f"The agent on host {agent['host']} is dead: its last heartbeat was at"
            f" {agent['heartbeat_timestamp']} UTC. Check {program[kind]} there."
        )
    if not agent["admin_state_up"]:
        return (
            f"The agent on host {agent['host']} is disabled. Enable it with"
            f" `openstack network agent set --enable {agent['id']}`."
        )
    return None
