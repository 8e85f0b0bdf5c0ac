"""What gateways cost to add, and how long traffic stops when one fails."""

import os
import selectors
import socket
import statistics
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from functools import partial
from itertools import pairwise

from benchmarks.measuring import Figure, timed
from kaon.lab import faults
from kaon.lab.fabric import PHYSNETS
from kaon.lab.nodes import Lab
from kaon.ovn.bfd import HANDOVER_SECONDS
from kaon.settings import Settings
from kaon.state import StateDir
from tests.support import routers
from tests.support.edge import new_edge
from tests.support.needs import unavailable
from tests.support.ovn import Chassis, managed_ovn
from tests.support.site import new_site
from tests.support.traffic import PORT, namespace
from tests.support.waiting import eventually

ROUTERS = 300
SAMPLES = 21
OUTAGE_SAMPLES = 3
# OVN's hash ignores UDP ports, so it takes many addresses to use every path.
ADDRESSES = [f"203.0.113.{number}" for number in range(1, 17)]
PROBE_SECONDS = 0.01
# Long enough to see a late restart of a BFD session.
DRAIN_SECONDS = HANDOVER_SECONDS + 2


def add():
    with managed_ovn() as ovn:
        for _ in range(3):
            Chassis(ovn, mappings="a:br-a,b:br-b", cms_options="enable-chassis-as-gw").register()
        networks = [
            routers.external(ovn.admin, cidr, physnet=physnet)
            for physnet, cidr in (("a", "172.24.0.0/22"), ("b", "172.25.0.0/22"))
        ]
        gateways, times = list(map(routers.gateway, networks)), []
        for number in range(ROUTERS):
            router = ovn.admin.create("router", routers.ECMP_AND_BFD)
            if not SAMPLES <= number < ROUTERS - SAMPLES:
                ovn.sync()  # so that northd's work on the last one is not timed with this one
            taken, reply = timed(routers.change_gateways, ovn.admin, router, "add", *gateways)
            reply.ok()
            times.append(taken)
    yield Figure("add two gateways: first routers", statistics.median(times[:SAMPLES]), 20)
    yield Figure(f"add two gateways: router {ROUTERS}", statistics.median(times[-SAMPLES:]), 20)


def outages():
    if os.geteuid() != 0:
        unavailable("the lab needs root")
    with new_site(100, Settings().gateway_down_seconds) as site, site.two_networks():
        lab = Lab(StateDir(site.lab.server.state_dir))
        uplink = partial(faults.set_uplinks, lab, "isp1")

        def kill():
            faults.kill(lab, lab.host(site.paths("host")[0]))

        def median(fail, repair, seconds=2):
            return statistics.median(
                _outage(site, fail, repair, seconds) for _ in range(OUTAGE_SAMPLES)
            )

        yield Figure("longest silence: no failure", median(lambda: None, lambda: None))
        cut = median(partial(uplink, working=False), partial(uplink, working=True))
        yield Figure("outage at 100 ms x 3: uplink cut", cut, 500)
        yield Figure("outage at 100 ms x 3: host killed, backup", median(kill, site.lab.up), 500)
        with site.without_backups():
            site.wait_for_paths("hosts", ["host1"], ["host2"])
            alone = median(kill, site.lab.up, Settings().gateway_down_seconds + 3)
        yield Figure("outage at 100 ms x 3: host killed, no backup", alone)
    yield from _maintenance()


def two_hosts():
    """With every timer at its default."""
    if os.geteuid() != 0:
        unavailable("the lab needs root")
    with new_edge() as edge, edge.two_networks():
        lab, told = Lab(StateDir(edge.lab.server.state_dir)), []

        def kill():
            faults.kill(lab, lab.host("host1"))
            told.append(timed(eventually, lambda: "host1" not in edge.paths("host"))[0])

        outages = [_outage(edge, kill, edge.lab.up, 10) for _ in range(OUTAGE_SAMPLES)]
    yield Figure("one of two hosts killed: outage", statistics.median(outages), 10_000)
    yield Figure("one of two hosts killed: until its path says so", statistics.median(told), 10_000)


def _maintenance():
    """With every timer at its default."""
    with new_edge() as edge, edge.two_networks():
        yield from _drains(edge, "two hosts, two gateways")
    with new_site(1000, Settings().gateway_down_seconds) as site:
        site.lab.map_physnets("host3", *PHYSNETS)
        with site.one_gateway():
            yield from _drains(site, "three hosts, one gateway")


def _drains(site, name):
    def switch(agent, is_enabled):
        change = partial(site.admin.update, "agent", agent, admin_state_up=is_enabled)
        return _outage(site, change, lambda: None, DRAIN_SECONDS)

    samples = []
    for _ in range(OUTAGE_SAMPLES):
        host = site.paths("hosts")[0][0]
        [agent] = site.admin.list("agent", host=host, binary="ovn-controller")
        samples.append([switch(agent, False), switch(agent, True)])
    disabled, enabled = map(statistics.median, zip(*samples, strict=True))
    yield Figure(f"outage, {name}: host disabled", disabled, 1000)
    yield Figure(f"outage, {name}: enabled again", enabled, 1000)


def _outage(site, fail, repair, seconds):
    """The longest time, in milliseconds, for which any flow got no reply."""
    site.wait_until_healthy()
    time.sleep(3)  # BFD starts slowly, and only then agrees on the configured interval
    stop = threading.Event()
    with ExitStack() as stack, ThreadPoolExecutor(1) as thread:
        client, *servers = map(stack.enter_context, _sockets(site))
        probing = thread.submit(_probe, client, servers, stop)
        try:
            time.sleep(0.5)
            fail()
            time.sleep(seconds)
        finally:
            stop.set()
    repair()
    return 1000 * max(b - a for times in probing.result() for a, b in pairwise(times))


def _sockets(site):
    with namespace(site.lab, site.guest):
        client = socket.socket(type=socket.SOCK_DGRAM)
    with namespace(site.lab, "internet"):
        servers = [socket.socket(type=socket.SOCK_DGRAM) for _ in ADDRESSES]
    for server, address in zip(servers, ADDRESSES, strict=True):
        server.bind((address, PORT))
    return [client, *servers]


def _probe(client, servers, stop):
    """Plays both ends. For each address: the start, the time of each reply, and the end."""
    due = time.monotonic()
    replies = {address: [due] for address in ADDRESSES}
    with selectors.DefaultSelector() as selector:
        for one in client, *servers:
            selector.register(one, selectors.EVENT_READ)
        while not stop.is_set():
            if time.monotonic() >= due:
                due = time.monotonic() + PROBE_SECONDS
                for address in ADDRESSES:
                    client.sendto(b"?", (address, PORT))
            for key, _ in selector.select(due - time.monotonic()):
                data, peer = key.fileobj.recvfrom(16)
                if key.fileobj is client:
                    replies[peer[0]].append(time.monotonic())
                else:
                    key.fileobj.sendto(data, peer)
    return [[*times, time.monotonic()] for times in replies.values()]
