"""Binding a port to a host through the API, as Nova does before it plugs one."""

from kaon.errors import KaonError
from kaon.host.nic import Nic
from kaon.remote.cloud import Cloud, Json

# A switch that runs DPDK takes taps and veths too.
_ON_THE_SWITCH = ("ovs", "vhostuser")


def bound_host(port: Json) -> str:
    """The host that the port names, or an empty string."""
    if "binding:host_id" not in port:
        raise KaonError(f"Only an admin can see and set the binding of port {port['id']}.")
    return port["binding:host_id"] or ""


def refuse_elsewhere(port: Json, host: str) -> None:
    """A port that another host holds may be some running server's."""
    current = bound_host(port)
    if current not in ("", host) and port["binding:vif_type"] != "binding_failed":
        raise KaonError(
            f"Port {port['id']} is bound to host {current!r}, not {host!r}. "
            f"To free it: openstack port unset --host {port['id']}"
        )


def set_host(cloud: Cloud, port_id: str, host: str) -> Json:
    """An empty host unbinds."""
    port: Json = cloud.put(f"ports/{port_id}", {"port": {"binding:host_id": host}})["port"]
    return port


def restore(cloud: Cloud, port: Json, host: str) -> None:
    """Undo `bind(cloud, port, host)`."""
    if bound_host(port) != host:
        set_host(cloud, port["id"], bound_host(port))


def bind(cloud: Cloud, port: Json, host: str) -> Nic:
    """The NIC that `host` must make for the port. A failure leaves the binding as it was."""
    mtu = cloud.get(f"networks/{port['network_id']}")["network"]["mtu"]
    bound = port
    if bound_host(port) != host or port["binding:vif_type"] not in _ON_THE_SWITCH:
        bound = set_host(cloud, port["id"], host)
    if (vif_type := bound["binding:vif_type"]) not in _ON_THE_SWITCH:
        restore(cloud, port, host)
        reason = bound.get("binding:failure_reason") or f"its VIF type is {vif_type}."
        raise KaonError(f"Port {port['id']} cannot be plugged on host {host!r}: {reason}")
    return Nic(
        port_id=bound["id"],
        mac=bound["mac_address"],
        mtu=mtu,
        bridge=bound["binding:vif_details"].get("bridge_name", "br-int"),
    )
