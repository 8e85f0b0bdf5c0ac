"""One TCP stream against a rival's traffic, from host1 over a slow link to host2."""

import json
import subprocess
from contextlib import contextmanager

from kaon.host import programs
from tests.support.lab import succeeded
from tests.support.probe import switch_of
from tests.support.traffic import namespace

CUBIC = "--congestion=cubic"  # whatever the machine's default is
# By the fabric's segment that carries it.
NETWORKS = {
    "physnet1": {
        "provider:network_type": "vlan",
        "provider:physical_network": "physnet1",
        "provider:segmentation_id": 100,
    },
    "underlay": {"provider:network_type": "geneve"},
}


def slow_down(lab, mbits):
    """The fabric passes this much towards host2, and host1 advertises as much."""
    bucket = ["tbf", "rate", f"{mbits}mbit", "burst", "32k", "latency", "20ms"]
    with namespace(lab, "fabric"):
        for segment in NETWORKS:
            programs.run("tc", "qdisc", "add", "dev", f"host2-{segment}", "root", *bucket)
    offers = ";".join(f"{name}:{mbits}000:{mbits}000" for name in ("br-physnet1", "rp_tunnelled"))
    option = f'external_ids:ovn-cms-options="resource_provider_bandwidths={offers}"'
    switch_of(lab, "host1").vsctl("set", "Open_vSwitch", ".", option)


def contestants(lab, boot, segment):
    """A port and its rival on host1, and where both send to."""
    network = lab.admin.network("10.0.0.0/24", **NETWORKS[segment])
    return [
        boot(f"{name} {segment}", lab.admin.port(network, port_security_enabled=False), host)
        for name, host in [("port", "host1"), ("rival", "host1"), ("sink", "host2")]
    ]


def contest(port, rival, sink, flood, seconds, warm_up_seconds):
    """The Mbit/s that arrive from `port`, while `rival` sends from before it starts to its end."""
    client = ["--client", sink.addresses[4]]
    with (
        _iperf(sink, "Server listening", "--server", "--port=5201"),
        _iperf(sink, "Server listening", "--server", "--port=5202"),
        _iperf(rival, "bits/sec", *client, "--port=5202", "--time=120", *flood) as flooding,
    ):
        timing = [f"--time={seconds}", f"--omit={warm_up_seconds}"]
        command = _command(port, *client, "--port=5201", "--json", CUBIC, *timing)
        done = subprocess.run(command, capture_output=True, text=True, timeout=100)
        assert flooding.poll() is None, "the rival stopped early"
    return json.loads(succeeded(done))["end"]["sum_received"]["bits_per_second"] / 1e6


@contextmanager
def _iperf(guest, ready, *arguments):
    """Runs from when it has printed `ready` until the block ends."""
    command = _command(guest, "--forceflush", *arguments)
    output = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "text": True}
    with subprocess.Popen(command, **output) as process:
        try:
            assert any(ready in line for line in process.stdout), f"{command} did not start"
            yield process
        finally:
            process.kill()


def _command(guest, *arguments):
    return [programs.find("ip"), "netns", "exec", guest.namespace, "iperf3", *arguments]
