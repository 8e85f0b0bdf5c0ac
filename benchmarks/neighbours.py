"""A quiet project's create, read and way into OVN, beside each load that a busy one can cause.

Each load has a server of its own. It is prepared first, and then runs on another thread.
"""

import json
import select
import statistics
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing
from dataclasses import dataclass, field
from functools import partial
from ipaddress import IPv4Network
from itertools import islice

from benchmarks.measuring import Figure, Text, timed, wait_for_ovn
from kaon.ovsdb.client import Client as Ovsdb
from kaon.store.database import Database
from tests.support import routers
from tests.support.client import path_of, plural
from tests.support.crowds import LOGIN, Crowd, request_bytes
from tests.support.postgres import running_postgres
from tests.support.server import Server

# The quiet project goes on for at least this long, and until the load has ended.
SECONDS = 5
PAUSE_SECONDS = 0.02
PATIENCE_SECONDS = 60


@dataclass
class Times:
    """In milliseconds. The way into OVN counts from the create's answer."""

    create: list = field(default_factory=list)
    read: list = field(default_factory=list)
    into_ovn: list = field(default_factory=list)
    refusals: int = 0

    def __str__(self):
        columns = self.create, self.read, self.into_ovn
        return "".join(f"{statistics.median(ms):10.1f}{max(ms):8.0f}" for ms in columns)


def beside_loads():
    titles = "".join(f"{title:>18}" for title in ("create", "read", "into OVN"))
    yield Text(f"{'median and worst, in ms, beside':52}{titles}{'load, s':>9}")
    results = []
    for what, prepare in LOADS.items():
        times, seconds = _measure(prepare)
        results.append(times)
        yield Text(f"{what:52}{times}{seconds:9.1f}")
    yield Figure("the worst create", max(max(times.create) for times in results), 2000)
    yield Figure("the worst way into OVN", max(max(times.into_ovn) for times in results), 500)
    yield Figure("the quiet project's refusals", sum(times.refusals for times in results), 1, "")


def _measure(prepare):
    with ExitStack() as stack:
        on_postgres = prepare is _writes_behind_a_lock  # SQLite has only one lock, for all projects
        database = stack.enter_context(running_postgres()).new_database() if on_postgres else None
        server = stack.enter_context(Server(ovn="managed", database=database))
        quiet = server.project("member")
        network = quiet.network("10.0.0.0/16")
        load = prepare(server, server.project("member"), stack)
        wait_for_ovn(server)
        ports = stack.enter_context(closing(_PortsInOvn(server)))
        running = stack.enter_context(ThreadPoolExecutor(1)).submit(timed, load)
        times, until = Times(), time.monotonic() + SECONDS
        while time.monotonic() < until or not running.done():
            ms, created = timed(partial(quiet.post, "port", network_id=network["id"]))
            times.create.append(ms)
            if created.status == 201:
                times.into_ovn.append(timed(ports.wait_for, created.body["port"])[0])
            ms, read = timed(quiet.request, "GET", path_of("network", network["id"]))
            times.read.append(ms)
            times.refusals += (created.status != 201) + (read.status != 200)
            time.sleep(PAUSE_SECONDS)
        return times, running.result()[0] / 1000


class _PortsInOvn:
    def __init__(self, server):
        self._names = set()
        self._northbound = Ovsdb.connect(server.openrc["OVN_NB_DB"], "OVN_Northbound")
        self._northbound.monitor({"Logical_Switch_Port": [{"columns": ["name"]}]}, self._note)
        self.close = self._northbound.close

    def wait_for(self, port):
        while port["id"] not in self._names:
            if not select.select([self._northbound], [], [], PATIENCE_SECONDS)[0]:
                raise TimeoutError(f"Port {port['id']} did not reach OVN.")
            self._northbound.poll()

    def _note(self, update):
        rows = update.get("Logical_Switch_Port", {}).values()
        self._names.update(row["insert"]["name"] for row in rows if "insert" in row)


def _stalled_clients(server, _, stack):
    crowd = stack.enter_context(Crowd(server))
    half_a_login = request_bytes("POST", LOGIN, body=b'{"auth": ', length=100)
    return lambda: crowd.add(500, half_a_login[:40]).add(500, half_a_login)


def _writes_behind_a_lock(server, busy, stack):
    network, crowd = busy.network(), stack.enter_context(Crowd(server))
    rival = stack.enter_context(closing(Database(server.database))).engine.raw_connection()
    stack.callback(rival.close)
    rename = request_bytes("PUT", path_of("network", network["id"]), busy.token, {"network": {}})

    def load():
        rival.cursor().execute("BEGIN")
        rival.cursor().execute("SELECT 1 FROM networks WHERE id = %s FOR UPDATE", [network["id"]])
        crowd.add(100, rename)
        time.sleep(SECONDS)
        assert 200 not in crowd.statuses(), "the writes did not wait"

    return load


def _huge_logins(server, *_):
    login = request_bytes("POST", LOGIN, body=b"[" + b"{}," * (2**22 // 3 - 1) + b"0]")

    def load():
        until = time.monotonic() + SECONDS
        while time.monotonic() < until:
            with Crowd(server).add(16, login):
                time.sleep(0.1)

    return load


def _bulk(client, noun, items, status=201):
    """Encoded beforehand, and its reply is not parsed, or the quiet client would wait for that."""
    body = json.dumps({plural(noun): items}).encode()

    def load():
        reply = client.request("POST", path_of(noun), body)
        assert reply.status == status, reply.raw[:500]

    return load


def _subnets(client, count):
    network = client.network()
    cidrs = islice(IPv4Network("10.128.0.0/9").subnets(new_prefix=24), count)
    drafts = [{"network_id": network["id"], "ip_version": 4, "cidr": str(cidr)} for cidr in cidrs]
    return network, client.create_many("subnet", drafts)


def _many_ports(_, busy, __):
    network, _ = _subnets(busy, 2000)
    return _bulk(busy, "port", [{"network_id": network["id"]}] * 2000)


def _named_addresses(_, busy, __):
    network, subnets = _subnets(busy, 2000)
    addresses = [{"ip_address": str(IPv4Network(s["cidr"])[10])} for s in subnets[-1000:]]
    return _bulk(busy, "port", [{"network_id": network["id"], "fixed_ips": [a]} for a in addresses])


def _router_interfaces(_, busy, __):
    network, _ = _subnets(busy, 500)
    return partial(routers.attach, busy, busy.create("router"), busy.show("network", network))


def _floating_ips(server, busy, _, *, count, quota, status):
    public = routers.external(server.admin, "172.16.0.0/16")
    network = busy.show("network", _subnets(busy, 500)[0])
    routers.new_router(busy, routers.gateway(public), inside=[network])
    ports = busy.create_many("port", [{"network_id": network["id"]}] * count)
    limit = {"quota": {"floatingip": quota}}
    server.admin.request("PUT", f"/v2.0/quotas/{busy.project_id}", limit).ok()
    drafts = [{"floating_network_id": public["id"], "port_id": port["id"]} for port in ports]
    return _bulk(busy, "floatingip", drafts, status)


def _backlog(server, busy, _):
    create = _bulk(busy, "address_group", [{}] * 10_000)

    def load():
        create()
        for _ in range(2 * PATIENCE_SECONDS):
            time.sleep(0.5)
            if (
                server.admin.request("GET", "/v2.0/kaon/ovn-status").ok()["ovn_status"]["pending"]
                < 10
            ):
                return

    return load


LOADS = {
    "nothing": lambda *_: lambda: None,
    "1,000 clients that stall in the head or the body": _stalled_clients,
    "100 writes that wait for a lock, on PostgreSQL": _writes_behind_a_lock,
    "logins of 4 MiB, 16 at a time": _huge_logins,
    "2,000 ports on a network of 2,000 subnets": _many_ports,
    "1,000 there that name their addresses": _named_addresses,
    "500 router interfaces, one by one": _router_interfaces,
    "100 floating IPs on a router of 500 subnets": partial(
        _floating_ips, count=100, quota=-1, status=201
    ),
    "400 floating IPs against a quota of 50": partial(
        _floating_ips, count=400, quota=50, status=409
    ),
    "10,000 new address groups, until they are in OVN": _backlog,
}
