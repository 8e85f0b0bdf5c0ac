"""Binds a port to a host: decides, in the request itself, whether and how it can be plugged."""

from collections.abc import Collection

from kaon.networking.agents.tables import of_hosts
from kaon.networking.segments.tables import of_networks
from kaon.store.transaction import Row, Transaction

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
BOUND, FAILED = "ovs", "binding_failed"


def failure(reason: str) -> Row:
    return {
        "binding:vif_type": FAILED,
        "binding:vif_details": {},
        "binding:failure_reason": reason[:1024],
    }


class Hosts:
    """What one request needs to know of the hosts that its ports name."""

    def __init__(self, tx: Transaction, ports: Collection[Row]) -> None:
        hosted = [port for port in ports if port["binding:host_id"]]
        self._agents = of_hosts(tx, {port["binding:host_id"] for port in hosted})
        self._segments = of_networks(tx, {port["network_id"] for port in hosted})

    def reach(self, port: Row) -> list[Row] | None:
        """The segments of the port's network that its host reaches; None if it has no host."""
        if not port["binding:host_id"]:
            return None
        agent = self._agents.get(port["binding:host_id"])
        reached = [None, *agent["physnets"]] if agent else []  # every host has tunnels
        return [s for s in self._segments[port["network_id"]] if s["physical_network"] in reached]

    def bind(self, port: Row, addressed_on: str | None) -> Row:
        """The port's binding fields. On a routed network, `addressed_on` is its segment."""
        outcome: Row = {
            "binding:vif_type": "unbound",
            "binding:vif_details": {},
            "binding:failure_reason": "",
            "segment_id": addressed_on,
        }
        if not port["binding:host_id"]:
            return outcome
        agent = self._agents.get(port["binding:host_id"])
        usable = [s for s in self.reach(port) or () if addressed_on in (None, s["id"])]
        if reason := self._obstacle(port, agent, usable):
            return outcome | failure(reason)
        assert agent is not None
        details = {
            "port_filter": True,
            "connectivity": "l2",
            "ovs_create_tap": True,
            "bridge_name": "br-int",
            "datapath_type": agent["datapath_type"],
            "bound_drivers": {"0": "ovn"},
        }
        bound = {"binding:vif_type": BOUND, "binding:vif_details": details}
        return outcome | bound | {"segment_id": usable[0]["id"]}

    def _obstacle(self, port: Row, agent: Row | None, usable: list[Row]) -> str | None:
        host = port["binding:host_id"]
        if port["binding:vnic_type"] != "normal":
            return (
                f"Unsupported VNIC type {port['binding:vnic_type']}: OVN plugs only normal ports."
            )
        if agent is None:
            return (
                f"Unknown host {host}: no OVN chassis has that host name. Compare it with"
                " `openstack network agent list`."
            )
        if not agent["alive"]:
            return (
                f"The agent on host {host} is dead: its last heartbeat was at"
                f" {agent['heartbeat_timestamp']} UTC. Check ovn-controller there."
            )
        if not agent["admin_state_up"]:
            return (
                f"The agent on host {host} is disabled. Enable it with"
                f" `openstack network agent set --enable {agent['id']}`."
            )
        if usable:
            return None
        needed = {s["physical_network"] for s in self._segments[port["network_id"]]} - {None}
        if not needed:
            return f"Network {port['network_id']} has no segment. Add one."
        return (
            f"Unmapped physnet: host {host} does not map {' or '.join(sorted(needed))}. Add it to"
            f" the host's ovn-bridge-mappings, which has {', '.join(agent['physnets']) or 'none'}."
        )
