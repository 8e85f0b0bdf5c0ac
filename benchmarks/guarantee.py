"""What one TCP stream gets of a 50 Mbit/s link that another port floods, with a guarantee of 40."""

import json
import os
import subprocess
from contextlib import contextmanager

from benchmarks.measuring import Figure
from kaon.host import programs
from tests.host import queues
from tests.support.lab import lab_beside_server, succeeded
from tests.support.needs import unavailable
from tests.support.probe import apply_changes, booting, switch_of
from tests.support.traffic import namespace
from tests.support.waiting import eventually

LINK, GUARANTEE = 50, 40  # Mbit/s
SECONDS, WARM_UP_SECONDS = 6, 2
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
RIVALS = {
    "4 TCP streams": ["--parallel=4", CUBIC],
    "a 70 Mbit/s UDP flood": ["--udp", "--bitrate=70M"],
}


def under_load():
    """Rates are of TCP's payload, while the guarantee counts whole frames."""
    if os.geteuid() != 0 or programs.missing(["iperf3"]):
        unavailable("the lab needs root, and this measurement iperf3")
    with lab_beside_server() as lab:
        lab.up()
        _slow_down(lab)
        policy = _policy(lab)
        for segment in NETWORKS:
            with booting(lab) as boot:
                yield from _on_segment(lab, boot, segment, policy)


def _on_segment(lab, boot, segment, policy):
    network = lab.admin.network("10.0.0.0/24", **NETWORKS[segment])
    port, rival, sink = (
        boot(name, lab.admin.port(network, port_security_enabled=False), host)
        for name, host in [("port", "host1"), ("rival", "host1"), ("sink", "host2")]
    )
    apply_changes(lab)
    without = {name: _contest(port, rival, sink, flood) for name, flood in RIVALS.items()}
    lab.admin.update("port", port.port, qos_policy_id=policy["id"])
    with namespace(lab, "host1"):
        eventually(lambda: queues.shares(segment), what="the port's share")
    for name, flood in RIVALS.items():
        what = f"{network['provider:network_type']}, against {name}"
        rate = _contest(port, rival, sink, flood)
        yield Figure(f"{what}: no guarantee", without[name], unit="Mbit/s")
        yield Figure(f"{what}: {GUARANTEE} guaranteed", rate, unit="Mbit/s")
        yield Figure("  short of the guarantee", max(0, 100 - 100 * rate / GUARANTEE), 20, "%")


def _slow_down(lab):
    """The fabric passes LINK towards host2, and host1 advertises as much."""
    bucket = ["tbf", "rate", f"{LINK}mbit", "burst", "32k", "latency", "20ms"]
    with namespace(lab, "fabric"):
        for segment in NETWORKS:
            programs.run("tc", "qdisc", "add", "dev", f"host2-{segment}", "root", *bucket)
    offers = ";".join(f"{name}:{LINK}000:{LINK}000" for name in ("br-physnet1", "rp_tunnelled"))
    option = f'external_ids:ovn-cms-options="resource_provider_bandwidths={offers}"'
    switch_of(lab, "host1").vsctl("set", "Open_vSwitch", ".", option)


def _policy(lab):
    policy = lab.admin.request("POST", "/v2.0/qos/policies", {"policy": {}}).ok()["policy"]
    rule = {"minimum_bandwidth_rule": {"min_kbps": GUARANTEE * 1000}}
    path = f"/v2.0/qos/policies/{policy['id']}/minimum_bandwidth_rules"
    lab.admin.request("POST", path, rule).ok()
    return policy


def _contest(port, rival, sink, flood):
    """The Mbit/s that arrive from `port`, while `rival` sends from before it starts to its end."""
    client = ["--client", sink.addresses[4]]
    with (
        _iperf(sink, "Server listening", "--server", "--port=5201"),
        _iperf(sink, "Server listening", "--server", "--port=5202"),
        _iperf(rival, "bits/sec", *client, "--port=5202", "--time=120", *flood) as flooding,
    ):
        timing = [f"--time={SECONDS}", f"--omit={WARM_UP_SECONDS}"]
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
