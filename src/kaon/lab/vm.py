"""Starting, moving and removing guests: namespaces that stand in for virtual machines."""

from kaon.errors import ApiError, KaonError
from kaon.host import binding, nic
from kaon.host.daemons import Daemon, wait_until
from kaon.host.switch import Switch
from kaon.lab import addressing, metadata
from kaon.lab.addressing import Addressing
from kaon.lab.guest import Guest, matching
from kaon.lab.nodes import Lab, Node
from kaon.remote.cloud import Cloud, Json

TIMEOUT = 30


def boot(lab: Lab, cloud: Cloud, port: Json, host: Node) -> Addressing:
    """A guest that exists already keeps its processes and gets a new NIC."""
    if not port["admin_state_up"]:
        raise KaonError(
            f"Port {port['id']} is disabled. To enable it: openstack port set --enable {port['id']}"
        )
    if not _is_running(host):
        raise KaonError(f"{host.name} is not running. Start it again with `kaon lab up`.")
    if binding.bound_host(port) not in [node.name for node in lab.hosts()]:
        binding.refuse_elsewhere(port, host.name)

    wanted = binding.bind(cloud, port, host.name)
    earlier = matching(lab, port["id"])
    bound_by_lab = binding.bound_host(port) != host.name or any(g.bound_by_lab for g in earlier)
    guest = Guest(port["id"], port["name"], host.name, bound_by_lab)
    node = guest.node(lab)
    node.create()
    for previous in earlier:
        _unplug(lab, previous)
    guest.save(lab)
    device = nic.plug(Switch(host.directory), wanted, node.namespace)

    _wait_for_flows(host, wanted)
    path = f"ports/{port['id']}"
    port = cloud.get(path)["port"]  # on a routed network, binding has given it its addresses
    subnet_ids = {fixed_ip["subnet_id"] for fixed_ip in port["fixed_ips"]}
    subnets = {id_: cloud.get(f"subnets/{id_}")["subnet"] for id_ in subnet_ids}
    services = metadata.addresses(lab) if host.metadata_file.exists() else None
    result = addressing.configure(node, device, wanted.mtu, port, subnets, services or ())
    if not wait_until(lambda: cloud.get(path)["port"]["status"] == "ACTIVE", TIMEOUT):
        raise KaonError(f"{host.name} has claimed port {port['id']}, but it is not ACTIVE.")
    return result


def remove(lab: Lab, cloud: Cloud, guest: Guest) -> None:
    unbind(cloud, guest)
    _unplug(lab, guest)
    guest.node(lab).remove()


def unbind(cloud: Cloud, guest: Guest) -> None:
    """Undo the lab's own binding, unless the port has been deleted or bound anew since."""
    if not guest.bound_by_lab:
        return
    try:
        if binding.bound_host(cloud.get(f"ports/{guest.port_id}")["port"]) == guest.host:
            binding.set_host(cloud, guest.port_id, "")
    except ApiError as error:
        if error.status != 404:
            raise


def _is_running(host: Node) -> bool:
    return all(Daemon(host.directory, name).pid() for name in ("ovsdb-server", "ovs-vswitchd"))


def _unplug(lab: Lab, guest: Guest) -> None:
    host = lab.node(guest.host)
    if _is_running(host):
        nic.unplug(Switch(host.directory), guest.port_id)
    elif host.exists():  # a guest can leave a dead host too
        nic.delete_device(host.namespace_path, guest.port_id)


def _wait_for_flows(host: Node, wanted: nic.Nic) -> None:
    switch = Switch(host.directory)
    installed = ("Interface", wanted.device, "external_ids:ovn-installed")
    if not wait_until(lambda: switch.get(*installed) == "true", TIMEOUT):
        raise KaonError(
            f"{host.name} did not claim port {wanted.port_id} within {TIMEOUT} s. "
            f"See `kaon ovn diff` and {Daemon(host.directory, 'ovn-controller').log}."
        )
