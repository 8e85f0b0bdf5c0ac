"""From Nova's first call until the port is ACTIVE, with northd running and two real hosts.

The floor is the same port written straight into the same OVN, without a name, until it is up there.
"""

import itertools
import os
import select
import statistics
import time
import uuid
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager
from pathlib import Path

from benchmarks import api, upstream
from benchmarks.measuring import Figure, Text, timed
from kaon.host.daemons import wait_until
from kaon.ovn.chassis import HEARTBEAT
from kaon.ovn.northbound import on_row
from kaon.ovsdb.client import Client
from kaon.ovsdb.replica import Replica
from tests.support import routers
from tests.support.booting import Hypervisor, recomputes
from tests.support.lab import lab_beside_server
from tests.support.needs import unavailable
from tests.support.ovn import Ovn, paused

SIZES, NEUTRON_SIZES = (100, 2000, 20_000), (100,)
PORTS_A_NETWORK, NETWORKS_A_PROJECT = 20, 5
IN_A_ROW, ROWS, NEUTRON_ROWS = 15, 7, 2
PATIENCE_SECONDS = 600
SWITCH_PORT = "Logical_Switch_Port"
# From that size on. Times the floor, recomputes for the boots of one row, and seconds.
TARGETS_FROM, TARGETS = 20_000, (1.5, 7, 60)


def to_active(sizes, neutron_sizes):
    yield from _on_kaon(sizes)
    yield from _on_neutron(neutron_sizes)


def _on_kaon(sizes):
    for size in sizes:
        with _hosts() as (lab, hosts):
            ovn = Ovn(lab.server)
            with paused(ovn.pid("northd")):  # so that it computes the cloud only once
                networks = _fill(lab.admin, size)
                ovn.wait_until(PATIENCE_SECONDS, pending=0)
                _wait(lambda ovn=ovn: not ovn.diff(), "the names", 5)
            cloud = Cloud(lab.admin, ovn, networks, hosts[-1])
            yield from _figures(f"Kaon, {size:,} ports", cloud, ROWS, size >= TARGETS_FROM)


def _on_neutron(sizes):
    for size in sizes:
        with _hosts() as (_, hosts), upstream.running() as real:
            for host in hosts:
                host.configure("ovn-remote", real.ovn.southbound)
            client = api.Endpoint(real.urls["neutron"], real.session.get_token())
            _wait(lambda c=client: len(c.list("agent")) == len(hosts), "Neutron's hosts", 1)
            ovn = Ovn(None, Path(real.ovn.northbound.removeprefix("unix:")).parent)
            cloud = Cloud(client, ovn, _fill(client, size), hosts[-1])
            yield from _figures(f"Neutron, {size:,} ports", cloud, NEUTRON_ROWS, is_judged=False)


@contextmanager
def _hosts():
    """The first carries the gateways, and the second the guests."""
    if os.geteuid() != 0:
        unavailable("the lab needs root")
    with lab_beside_server() as lab:
        lab.up(hosts=2)
        hosts = [Hypervisor(lab, name) for name in ("host1", "host2")]
        hosts[-1].configure("ovn-cms-options", "none")
        _wait(lambda: len(lab.admin.list("agent", agent_type="OVN Controller agent")), "a host")
        yield lab, hosts


def _fill(admin, size):
    """Projects with a router each, and named ports in their default group. Returns the networks."""
    outside = routers.external(admin, "172.16.0.0/16", physnet="physnet0")
    count, networks = max(size // PORTS_A_NETWORK, 1), []
    while len(networks) < count:
        own = {"project_id": uuid.uuid4().hex}
        made = admin.create_many("network", [own] * min(NETWORKS_A_PROJECT, count - len(networks)))
        subnets = [
            {**own, "network_id": network["id"], "cidr": f"10.{n // 256}.{n % 256}.0/24"}
            for n, network in enumerate(made, len(networks))
        ]
        subnets = admin.create_many("subnet", [each | {"ip_version": 4} for each in subnets])
        router = admin.create("router", own, external_gateway_info=routers.gateway(outside))
        routers.attach(admin, router, {"subnets": [subnet["id"] for subnet in subnets]})
        ports = [
            {**own, "network_id": network["id"], "dns_name": f"server-{number}"}
            for network in made
            for number in range(PORTS_A_NETWORK)
        ]
        ports = admin.create_many("port", ports)[::PORTS_A_NETWORK]
        networks += (each | {"a_port": port} for each, port in zip(made, ports, strict=True))
    return networks


def _figures(title, cloud, rows, is_judged):
    ratio_target, recomputes_target, names_target = TARGETS if is_judged else [None] * 3
    yield Text(title)
    cloud.rest()
    floor = cloud.rows(cloud.bare_boot, cloud.bare_delete, rows)
    recomputed, name_seconds = cloud.cost_of_a_row()
    boots = cloud.rows(cloud.boot, cloud.delete, rows)
    for what, times in ("a boot", boots), ("the floor", floor):
        yield Figure(f"  {what}, median", statistics.median(times))
        yield Figure(f"  {what}, p99", statistics.quantiles(times, n=100, method="inclusive")[-1])
    ratio = statistics.median(boots) / statistics.median(floor)
    yield Figure("  the median boot over the floor's", ratio, ratio_target, "times")
    what = f"  northd's recomputes for {IN_A_ROW} boots and their names"
    yield Figure(what, recomputed, recomputes_target, "times")
    what = "  from the first's ACTIVE until its name is served"
    yield Figure(what, name_seconds, names_target, "s")
    if is_judged:
        yield Figure("  the floor with ovn-monitor-all, median", cloud.floor_when_monitoring_all())


class Cloud:
    """Each boot is on the next network, and so mostly on one that is new to the host."""

    def __init__(self, client, ovn, networks, host):
        self._client, self._ovn, self._host = client, ovn, host
        self._networks = itertools.cycle(
            network
            for first in range(NETWORKS_A_PROJECT)
            for network in networks[first::NETWORKS_A_PROJECT]
        )
        self._bare_boots = itertools.count()

    def rest(self):
        """Until the hosts have all that is in OVN, which may take minutes."""
        read = {"op": "select", "table": "NB_Global", "where": []}
        [sent] = self._transact([HEARTBEAT, read])[1]["rows"]
        _wait(
            lambda: self._transact([read])[0]["rows"][0]["hv_cfg"] >= sent["nb_cfg"], "hosts", 0.1
        )

    def rows(self, boot, delete, count):
        """The milliseconds of each boot. A row's ports go before the next row begins."""
        times = []
        for _ in range(count):
            row = [boot(next(self._networks)) for _ in range(IN_A_ROW)]
            for milliseconds, port_id in row:
                times.append(milliseconds)
                self._host.unplug(port_id)
                delete(port_id)
            self.rest()
        return times

    def boot(self, network):
        def work():
            port = self._host.boot(self._client, network)
            _wait(lambda: self._is_active(port), "ACTIVE", 0)
            return port["id"]

        return timed(work)

    def _is_active(self, port):
        """Asking may take only a quarter of the server's time, or it would slow the boot."""
        milliseconds, shown = timed(self._client.show, "port", port)
        time.sleep(0 if shown["status"] == "ACTIVE" else 3 * milliseconds / 1000)
        return shown["status"] == "ACTIVE"

    def delete(self, port_id):
        self._client.delete("port", {"id": port_id})

    def cost_of_a_row(self):
        """How often northd recomputes, and the seconds from the first ACTIVE to its name."""
        northd = self._ovn.directory / "northd.ctl"
        before = recomputes(northd, "northd")
        with ThreadPoolExecutor() as pool:
            port_ids = [self.boot(next(self._networks))[1]]
            first = pool.submit(timed, self._await_name, port_ids[0])
            port_ids += [self.boot(next(self._networks))[1] for _ in range(IN_A_ROW - 1)]
        self._await_name(port_ids[-1])
        self.rest()
        count = recomputes(northd, "northd") - before
        for port_id in port_ids:
            self._host.unplug(port_id)
            self.delete(port_id)
        self.rest()
        return count, first.result()[0] / 1000

    def _await_name(self, port_id):
        port = self._client.show("port", {"id": port_id})
        record = [port["dns_name"], port["fixed_ips"][0]["ip_address"]]
        own = ["records", "includes", ["map", [record]]]
        with _watching(self._ovn, "DNS", "records", own) as is_there:
            _wait(is_there, "a name", 0)

    def bare_boot(self, network):
        port_id = str(uuid.uuid4())
        operations = self._port_like(network["a_port"], port_id)

        def work():
            self._transact(operations)
            self._host.plug(port_id)
            _wait(is_up, "a port to be up", 0)
            return port_id

        own = ["logical_port", "==", port_id]
        with _watching(self._ovn, "Port_Binding", "up", own) as is_up:
            return timed(work)

    def floor_when_monitoring_all(self):
        self._host.configure("ovn-monitor-all", "true")
        self.rest()
        return statistics.median(self.rows(self.bare_boot, self.bare_delete, 1))

    def bare_delete(self, port_id):
        gone = [["ports", "delete", ["uuid", port_id]]]
        where = [["ports", "includes", ["uuid", port_id]]]
        self._transact(
            [{"op": "mutate", "table": "Logical_Switch", "where": where, "mutations": gone}]
        )

    def _port_like(self, model, port_id):
        """The operations for a port with the switch, the groups and the DHCP of another."""
        named = {"op": "select", "table": SWITCH_PORT, "where": [["name", "==", model["id"]]]}
        [found] = self._transact([named])[0]["rows"]
        number = next(self._bare_boots)
        subnet = model["fixed_ips"][0]["ip_address"].rpartition(".")[0]
        addresses = f"02:00:00:00:00:{number:02x} {subnet}.{100 + number}"
        row = {
            **{"name": port_id, "addresses": addresses, "port_security": addresses},
            "dhcpv4_options": found["dhcpv4_options"],
            "options": ["map", [["requested-chassis", self._host.name]]],
        }
        operations = [{"op": "insert", "table": SWITCH_PORT, "uuid": port_id, "row": row}]
        for table in "Logical_Switch", "Port_Group":
            where = [["ports", "includes", found["_uuid"]]]
            query = {"op": "select", "table": table, "where": where, "columns": ["_uuid"]}
            joins = [["ports", "insert", ["uuid", port_id]]]
            operations += (
                on_row(table, holder["_uuid"][1], "mutate", mutations=joins)
                for holder in self._transact([query])[0]["rows"]
            )
        return operations

    def _transact(self, operations):
        with closing(Client.connect(self._ovn.address("nb"), "OVN_Northbound")) as north:
            return north.transact(operations)


@contextmanager
def _watching(ovn, table, column, condition):
    """Yields a probe, which waits a moment for such a southbound row to have the column set."""
    with closing(Client.connect(ovn.address("sb"), "OVN_Southbound")) as south:
        rows = Replica(south, {table: [column]}, lambda _: None, {table: [condition]}).tables[table]

        def is_set():
            if not any(row[column] for row in rows.values()):
                select.select([south], [], [], 1)
                south.poll()
            return any(row[column] for row in rows.values())

        yield is_set


def _wait(probe, what, interval=0.005):
    if not wait_until(probe, timeout=PATIENCE_SECONDS, interval=interval):
        raise TimeoutError(f"Gave up waiting for {what}.")
