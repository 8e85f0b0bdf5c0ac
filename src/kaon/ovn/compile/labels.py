"""Neutron's labels, as far as its metadata agent and Octavia's OVN provider read them.

Each function adds to rows that are compiled already. None writes a revision number, since that is
the sign of a Neutron that still runs.
"""

from collections.abc import Iterable, Sequence

from kaon.networking.model.metadata import DEVICE_KEY, DEVICE_PREFIX, PROJECT_KEY
from kaon.networking.model.networks import Network
from kaon.networking.model.port_addresses import LocatedPort
from kaon.networking.model.ports import DISTRIBUTED
from kaon.networking.model.routers import FloatingIp
from kaon.networking.model.segments import Segment
from kaon.networking.model.topology import Topology
from kaon.ovn.compile import routers, switches
from kaon.ovn.rows import NbRow

_OWNER_KEY, _CIDRS_KEY = "neutron:device_owner", "neutron:cidrs"
_NETWORK_KEY = "neutron:network_name"
# Octavia's device owners. Before its release 11, a load balancer's port had none.
_MONITOR, _BALANCER = "ovn-lb-hm:distributed", ("ovn-lb:vip", "")


def on_switch(rows: list[NbRow], segments: Sequence[Segment]) -> None:
    """Octavia hangs no load balancer on a physnet's switch."""
    if len(segments) == 1 and (physnet := segments[0].physical_network):
        _label(rows, "Logical_Switch", {"neutron:provnet-physical-network": physnet})


def on_metadata_port(
    rows: list[NbRow], network: Network, neutrons: LocatedPort | None, cidrs: Sequence[str]
) -> None:
    """The stock agent takes each of these addresses, for the route to its subnet that it brings.

    Where the port has none, the subnet's own serves: it is nobody's, and no packet carries it.
    """
    held = {subnet.cidr for subnet in neutrons.subnets} if neutrons else set()
    addresses = [*(_with_lengths(neutrons) if neutrons else ()), *sorted(set(cidrs) - held)]
    labels = {
        _OWNER_KEY: DISTRIBUTED,
        DEVICE_KEY: neutrons.port.device_id if neutrons else DEVICE_PREFIX + network.id,
        _CIDRS_KEY: " ".join(addresses),
        "neutron:mtu": str(network.mtu),
    }
    _label((row for row in rows if row.columns.get("type") == "localport"), None, labels)


def on_port(rows: list[NbRow], located: LocatedPort, floating_address: str | None) -> None:
    port = located.port
    labels = {
        _OWNER_KEY: port.device_owner,
        DEVICE_KEY: port.device_id,
        PROJECT_KEY: port.project_id,
        _CIDRS_KEY: " ".join(_with_lengths(located)),
        _NETWORK_KEY: switches.switch_name(port.network_id, None),
        **({"neutron:port_fip": floating_address} if floating_address else {}),
    }
    for row in _label(rows, "Logical_Switch_Port", labels):
        if port.is_bound or "type" in row.columns:
            continue
        if port.is_balancers and port.device_owner in _BALANCER:
            row.columns["addresses"] = set()  # so that ARP gets the router's MAC, and not this one
        elif port.device_owner == _MONITOR and port.device_id.startswith("ovn-lb-hm"):
            row.columns["type"] = "localport"
            row.columns["addresses"] -= {"unknown"}


def on_router(rows: list[NbRow], topology: Topology) -> None:
    by_name = {row.key: row for row in rows if row.table == "Logical_Router_Port"}
    for own in *topology.interfaces, *topology.gateways:
        labels = {
            "neutron:router_name": routers.router_name(topology.router.id),
            _NETWORK_KEY: switches.switch_name(own.port.network_id, None),
            "neutron:is_ext_gw": str(own.link.is_gateway),
        }
        _label([by_name[routers.port_name(own.id)]], None, labels)


def on_floating_ip(rows: list[NbRow], floating: FloatingIp) -> None:
    labels = {"neutron:fip_id": floating.id, "neutron:fip_port_id": floating.port_id or ""}
    _label(rows, "NAT", labels)


def _label(rows: Iterable[NbRow], table: str | None, labels: dict[str, str]) -> list[NbRow]:
    chosen = [row for row in rows if table in (None, row.table)]
    for row in chosen:
        row.columns["external_ids"] = row.columns.get("external_ids", {}) | labels
    return chosen


def _with_lengths(located: LocatedPort) -> list[str]:
    return [f"{a.ip_address}/{a.subnet.cidr.partition('/')[2]}" for a in located.addresses]
