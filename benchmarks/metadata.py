"""A host's metadata agent: a new network's first answer, a flooding neighbour, and 200 networks."""

import multiprocessing
import os
import statistics
from contextlib import suppress
from pathlib import Path

from benchmarks.footprint import proc_number
from benchmarks.measuring import Figure, median_ms, timed
from kaon.host import network, nic
from kaon.host.daemons import wait_until
from kaon.host.switch import external_ids
from kaon.lab import nodes
from kaon.networking.model.metadata import SERVED_PREFIX
from kaon.state import StateDir
from tests.support import metadata, probe
from tests.support.lab import lab_beside_server
from tests.support.needs import unavailable
from tests.support.ovn import Ovn, paused

HOST = "host1"
SAMPLES, NETWORKS = 11, 200
# Fewer than a guest's rate allows.
REQUESTS = 101


def on_a_host():
    if os.geteuid() != 0:
        unavailable("the lab needs root")
    with lab_beside_server(config=metadata.CONFIG) as lab:
        lab.command("up", "--hosts=1", "--metadata")
        switch, pid = probe.switch_of(lab, HOST), metadata.agent_pid(lab, HOST)
        times = [_first_answer(lab, switch) for _ in range(SAMPLES)]
        yield Figure("new network: plug to first answer", statistics.median(times), 500)
        yield from _beside_a_flood(lab)

        more = [_bound_port(lab) for _ in range(NETWORKS - SAMPLES)]
        with paused(pid):  # so that what the kernel gives to the guests is not counted
            _plug_taps(switch, more)
            Ovn(lab.server).sync("hv")
            before = _kernel_bytes()
        if not wait_until(lambda: _served(lab) >= NETWORKS, timeout=300, interval=0.5):
            raise TimeoutError(f"The agent serves only {_served(lab)} networks.")
        own = proc_number(Path(f"/proc/{pid}/smaps_rollup"), "Rss") * 1024
        yield Figure(f"the agent's RSS with {NETWORKS} networks", own / 1e6, 100, "MB")
        in_kernel = (_kernel_bytes() - before) / len(more) * NETWORKS
        yield Figure("the kernel's memory for their namespaces", in_kernel / 1e6, unit="MB")


def _bound_port(lab):
    return lab.admin.port(lab.admin.network("10.0.0.0/24"), {"binding:host_id": HOST})


def _first_answer(lab, switch):
    """The port is bound and its guest has its address, so only the switch lacks the NIC."""
    port = _bound_port(lab)
    node = nodes.Lab(StateDir(lab.server.state_dir)).node(f"guest-{port['id'][:8]}")
    node.create()
    guest = probe.Guest("guest", port, node.namespace, port["mac_address"], {})
    device = nic.device_name(port["id"])
    with network.inside(switch.namespace()) as ip:
        network.add_veth(ip, device, "eth0", node.namespace_path, address=guest.mac)
        ip.link("set", ifname=device, arp=False, state="up")
    with network.inside(node.namespace_path):
        network.finish_checksums("eth0")
    guest.run("ip", "link", "set", "eth0", "up")
    guest.run("ip", "address", "add", f"{port['fixed_ips'][0]['ip_address']}/24", "dev", "eth0")
    guest.run("ip", "route", "add", metadata.ADDRESSES[4], "dev", "eth0")
    # The kernel would repeat a lost ARP request only after a second.
    guest.run("sysctl", "-w", "net.ipv4.neigh.eth0.retrans_time_ms=10")
    Ovn(lab.server).sync("hv")

    def is_answered():
        with suppress(OSError), metadata.connect(guest, seconds=0.01) as stream:
            stream.settimeout(10)
            return metadata.exchange(stream)[0] == 200

    def work():
        switch.vsctl(*_adding(port))
        if not wait_until(is_answered, timeout=30, interval=0.001):
            raise TimeoutError(f"Port {port['id']} got no answer.")

    return timed(work)[0]


def _beside_a_flood(lab):
    shared = lab.admin.network("10.0.0.0/24")
    with probe.booting(lab) as boot:
        calm, flooder = (boot(name, lab.admin.port(shared), HOST) for name in ("calm", "flooder"))
        yield Figure("a request", median_ms(metadata.document, [calm] * REQUESTS))
        began = multiprocessing.Event()
        flood = multiprocessing.Process(target=_flood, args=[flooder, began], daemon=True)
        flood.start()
        try:
            began.wait(30)
            beside = median_ms(metadata.document, [calm] * REQUESTS)
        finally:
            flood.kill()
            flood.join()
        yield Figure("a request, while a neighbour connects without pause", beside)


def _flood(guest, began):
    for count in range(1_000_000):
        with suppress(OSError), metadata.connect(guest, seconds=0.01) as stream:
            stream.sendall(b"GET /openstack HTTP/1.1\r\nHost: a\r\n\r\n")
        if count == 1000:
            began.set()


def _adding(port):
    device = nic.device_name(port["id"])
    ids = external_ids({"iface-id": port["id"]})
    return ["--", "add-port", "br-int", device, "--", "set", "Interface", device, *ids]


def _plug_taps(switch, ports):
    with network.inside(switch.namespace()) as ip:
        for port in ports:
            ip.link("add", ifname=nic.device_name(port["id"]), kind="tuntap", mode="tap")
    switch.vsctl(*(word for port in ports for word in _adding(port)))


def _served(lab):
    return lab.sbctl("--columns=external_ids", "list", "Chassis_Private").count(SERVED_PREFIX)


def _kernel_bytes():
    parts = "Slab", "Percpu", "VmallocUsed"
    return sum(proc_number(Path("/proc/meminfo"), part) for part in parts) * 1024
