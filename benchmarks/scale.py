"""A cloud of 100,000 ports, 10,000 networks and 1,000 routers, beside one a hundredth its size.

Both run without northd, which needs longer for one change to the large cloud than Kaon needs for
a full pass. KAON_BENCH_PORTS sets another size.
"""

import os
import statistics
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path

from benchmarks.footprint import proc_number, with_descendants
from benchmarks.measuring import Figure, timed
from benchmarks.ports import into_ovn
from kaon.ovn.chassis import HEARTBEAT
from tests.support import routers
from tests.support.ovn import Chassis, OwnOvn
from tests.support.waiting import eventually

PORTS = int(os.environ.get("KAON_BENCH_PORTS", "100000"))
SMALL_PORTS = 1000
PORTS_A_PROJECT, PORTS_A_NETWORK, NETWORKS_A_ROUTER = 10_000, 10, 10
GATEWAY_HOSTS = 8
BULK = 1000
SAMPLES = 301
LOOPING_LISTS = 2
PATIENCE_SECONDS = 600


class Cloud:
    """Each project has its ports on many small networks, some of which are behind a router."""

    def __init__(self, ovn, ports):
        self.ovn = ovn
        for _ in range(GATEWAY_HOSTS):
            Chassis(ovn, cms_options="enable-chassis-as-gw").register()
        self._outside = routers.external(ovn.admin, "172.16.0.0/16")
        for done in range(0, ports, PORTS_A_PROJECT):
            self.member = ovn.server.project("member")
            self._fill_project(min(PORTS_A_PROJECT, ports - done))
        self.catch_up()

    def _fill_project(self, count):
        networks = self._create("network", [{}] * (count // PORTS_A_NETWORK))
        subnet = {"cidr": "10.0.0.0/22", "ip_version": 4}
        subnets = self._create("subnet", [subnet | {"network_id": n["id"]} for n in networks])
        gateway = {"external_gateway_info": {"network_id": self._outside["id"]}}
        routed = subnets[::NETWORKS_A_ROUTER]
        for inside in routed:
            routers.attach(
                self.member, self.member.create("router", gateway), {"subnets": [inside["id"]]}
            )
        wanted = [{"network_id": n["id"]} for n in networks for _ in range(PORTS_A_NETWORK)]
        self.networks, self.ports = networks, self._create("port", wanted)

    def _create(self, noun, items):
        bulks = (items[start : start + BULK] for start in range(0, len(items), BULK))
        return [made for bulk in bulks for made in self.member.create_many(noun, bulk)]

    def catch_up(self):
        self.ovn.wait_until(PATIENCE_SECONDS, pending=0, trouble=None)

    def network(self, number):
        return self.networks[number * 7 % len(self.networks)]

    def show(self, number):
        self.member.show("port", self.ports[number * 31 % len(self.ports)])

    def list_one_network(self, number):
        self.member.list("port", network_id=self.network(number)["id"])

    def create(self, number):
        self.member.port(self.network(number))

    def list_all(self):
        reply = self.member.request("GET", "/v2.0/ports")  # without the client's time to parse it
        assert reply.status == 200, reply.raw


@contextmanager
def cloud(ports):
    with OwnOvn(northd=False) as own, own.served() as ovn:
        yield Cloud(ovn, ports)


def at_scale():
    started = time.perf_counter()
    with cloud(PORTS) as large:
        what = f"build {PORTS:,} ports, until all are in OVN (northd is stopped)"
        yield Figure(what, time.perf_counter() - started, unit="s")
        yield from _whole_lists(large)
        with cloud(SMALL_PORTS) as small:
            yield from _against(small, large)
        yield from _controller(large)


def _against(small, large):
    for what, action in (
        ("show a port", Cloud.show),
        ("list one network's ports", Cloud.list_one_network),
        ("create a port", Cloud.create),
    ):
        # In turns, so that both meet the same noise.
        pairs = [[timed(action, c, n)[0] for c in (small, large)] for n in range(SAMPLES)]
        base, grown = map(statistics.median, zip(*pairs, strict=True))
        yield Figure(what, grown)
        yield Figure(
            f"  against {base:.2f} ms at {SMALL_PORTS:,} ports", grown / base, 1.5, "times"
        )


def _whole_lists(large):
    median = statistics.median(timed(large.list_all)[0] for _ in range(5))
    yield Figure(f"list a project's {len(large.ports):,} ports, unfiltered", median, 500)
    stopping = threading.Event()

    def keep_listing():
        while not stopping.is_set():
            large.list_all()

    with ThreadPoolExecutor() as pool:
        listers = [pool.submit(keep_listing) for _ in range(LOOPING_LISTS)]
        try:
            times = [timed(large.create, number)[0] for number in range(SAMPLES)]
        finally:
            stopping.set()
        for lister in listers:
            lister.result()
    p99 = statistics.quantiles(times, n=100)[-1]
    yield Figure(f"create a port while {LOOPING_LISTS} such lists loop, p99", p99, 50)


def _controller(large):
    ovn, server = large.ovn, large.ovn.server
    network = server.admin.network("10.0.0.0/22")
    large.catch_up()
    yield Figure("from a request until in OVN northbound", into_ovn(server, network), 50)
    large.catch_up()
    yield _memory(server, "")

    server.stop()
    server.config_file.write_text("[kaon]\nfull_pass_interval = 1\n")
    server.start()
    yield Figure("from a restart until in step with OVN", _next_pass(ovn)[0], unit="s")
    with ovn.writes() as transactions:
        yield Figure("a full pass with nothing to do", _next_pass(ovn)[1], 10, "s")
    written = sum(operation != HEARTBEAT for sent in transactions for operation in sent)
    yield Figure("  what it wrote to OVN, but for hosts' heartbeats", written, 1, "operations")
    yield Figure("into OVN northbound while full passes run", into_ovn(server, network), 50)
    large.catch_up()
    milliseconds, done = timed(server.kaon, "ovn", "diff")
    assert done.returncode == 0, done.stdout[:1000] + done.stderr
    yield Figure("kaon ovn diff, meanwhile", milliseconds / 1000, unit="s")
    yield _memory(server, ", since the restart")
    yield Figure("  OVN's northbound database", _peak_megabytes([ovn.pid("nb")]), unit="MB")


def _memory(server, when):
    """An upper bound: the peaks need not coincide, and pages that processes share count in each."""
    peak = _peak_megabytes(with_descendants(server.process.pid))
    return Figure(f"peak RSS of Kaon's processes, summed{when}", peak, 1000, "MB")


def _next_pass(ovn):
    """The seconds until a full pass ends, and those that it took."""
    started = time.monotonic()

    def ended():
        time.sleep(0.1)
        status = ovn.status()
        return status["full_pass_seconds_ago"] < time.monotonic() - started - 0.1 and status

    status = eventually(ended, PATIENCE_SECONDS, "a full pass")
    return time.monotonic() - started, status["full_pass_seconds"]


def _peak_megabytes(pids):
    return sum(proc_number(Path(f"/proc/{pid}/status"), "VmHWM") for pid in pids) * 1024 / 1e6
