"""What Nova does to a port and its host in a boot, and what that costs OVN's daemons."""

import json
import uuid

from kaon.host import nic, programs
from kaon.host.network import inside
from kaon.host.switch import Switch, external_ids


def recomputes(control_socket, node):
    """How often a node of northd's or ovn-controller's engine has started again from nothing."""
    command = "inc-engine/show-stats", node, "recompute"
    return int(programs.run("ovs-appctl", "-t", control_socket, *command))


class Hypervisor:
    """A lab host. Its NICs are taps with no guest behind them."""

    def __init__(self, lab, name):
        self.name = name
        self.switch = Switch(lab.run_dir(name))

    @property
    def control_socket(self):
        """That of its ovn-controller."""
        pid = (self.switch.run_dir / "ovn-controller.pid").read_text().strip()
        return self.switch.run_dir / f"ovn-controller.{pid}.ctl"

    def configure(self, key, value):
        self.switch.vsctl("set", "Open_vSwitch", ".", f"external_ids:{key}={json.dumps(value)}")

    def boot(self, client, network, **fields):
        """Returns the port as soon as it is plugged."""
        server_id = str(uuid.uuid4())
        port = client.port(network, fields, device_id=server_id, project_id=network["project_id"])
        bound = {"binding:host_id": self.name, "device_owner": "compute:nova"}
        port = client.update("port", port, bound, dns_name=f"server-{server_id[:8]}")
        self.plug(port["id"])
        return port

    def plug(self, port_id):
        device = nic.device_name(port_id)
        with inside(self.switch.namespace()) as ip:
            ip.link("add", ifname=device, kind="tuntap", mode="tap")
        ids = external_ids({"iface-id": port_id})
        self.switch.vsctl("add-port", "br-int", device, "--", "set", "Interface", device, *ids)

    def unplug(self, port_id):
        device = nic.device_name(port_id)
        self.switch.vsctl("del-port", "br-int", device)
        with inside(self.switch.namespace()) as ip:
            ip.link("del", ifname=device)
