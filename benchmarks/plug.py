"""From plugging a port into a lab host until the API shows it ACTIVE."""

import os
import statistics
import subprocess

from benchmarks.measuring import Figure, timed
from kaon.host import nic
from kaon.host.daemons import wait_until
from kaon.host.network import inside
from kaon.host.switch import Switch, external_ids
from tests.support.lab import lab_beside_server, succeeded
from tests.support.needs import unavailable
from tests.support.server import KAON, clean_environment

HOST = "host1"
SAMPLES = 21
COMMAND_SAMPLES = 5


def to_active():
    if os.geteuid() != 0:
        unavailable("the lab needs root")
    with lab_beside_server() as lab:
        lab.up(hosts=1)
        switch = Switch(lab.run_dir(HOST))
        network = lab.admin.network("10.0.0.0/24")
        times = [_add_to_switch(lab, switch, network) for _ in range(SAMPLES)]
        yield Figure("OVS port added to ACTIVE", statistics.median(times), 300)
        times = [_run_command(lab, switch, network) for _ in range(COMMAND_SAMPLES)]
        yield Figure("`kaon plug` started to ACTIVE", statistics.median(times))


def _add_to_switch(lab, switch, network):
    """As with Nova, the port is bound and its tap exists before it joins the switch."""
    port = lab.admin.port(network, {"binding:host_id": HOST})
    device = nic.device_name(port["id"])
    with inside(switch.namespace()) as ip:
        ip.link("add", ifname=device, kind="tuntap", mode="tap")
    lab.nbctl("wait-until", "Logical_Switch_Port", port["id"])
    lab.nbctl("--wait=hv", "sync")
    ids = external_ids({"iface-id": port["id"]})
    arguments = ["add-port", "br-int", device, "--", "set", "Interface", device, *ids]
    return _until_active(lab, port, lambda: switch.vsctl(*arguments))


def _run_command(lab, switch, network):
    port = lab.admin.port(network)
    # Not `lab.kaon_on`, which would run a second command inside the timing.
    command = [*KAON, "plug", port["id"], "--tap", "--state-dir", lab.server.state_dir]
    environment = clean_environment() | {"OVS_RUNDIR": str(switch.run_dir)}
    options = {"env": environment, "capture_output": True, "text": True, "timeout": 60}
    return _until_active(lab, port, lambda: succeeded(subprocess.run(command, **options)))


def _until_active(lab, port, plug):
    def is_active():
        return lab.admin.show("port", port)["status"] == "ACTIVE"

    def work():
        plug()
        # Often enough to time it, yet leaving the processor to the server.
        if not wait_until(is_active, timeout=30, interval=0.005):
            raise TimeoutError(f"Port {port['id']} did not turn ACTIVE.")

    return timed(work)[0]
