"""Time allocation candidates on one Placement, or on two, taking turns.

With two, the last column is the other's time over the first's. Only the first is asked about wide
trees, which can keep upstream Placement busy for minutes. Each must speak plain HTTP, and the login
needs the roles admin and service. Everything made is deleted again. Exits 1 if a target is missed.
"""

import argparse
import shlex
import statistics
import sys
import uuid
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from pathlib import Path
from urllib.parse import urlencode

import os_traits
from keystoneauth1 import loading
from keystoneauth1.exceptions import ClientException
from keystoneauth1.session import Session

sys.path.insert(0, str(Path(__file__).resolve().parents[1]))

from benchmarks.api import Endpoint
from benchmarks.measuring import Figure, timed
from tests.support.server import Server

HOSTS = 1000
DEVICES = 8
LIMIT = 1000
SAMPLES = 7
CLIENTS = 4
BATCH = 100
WIDE_TARGET_MS = 300
SPEEDUP_TARGET = 5

# About what Nova reports for a hypervisor.
HOST_TRAITS = ["OWNER_NOVA", *sorted(os_traits.get_traits("HW_CPU_X86_"))[:40]]
COMPUTE = {"VCPU": 64, "MEMORY_MB": 262_144, "DISK_GB": 2000}
BANDWIDTH = ("NET_BW_EGR_KILOBIT_PER_SEC", "NET_BW_IGR_KILOBIT_PER_SEC")


class Cloud:
    """Remembers what it makes, and deletes it on the way out."""

    def __init__(self, client):
        self.client = client
        self.tag = f"CUSTOM_BENCH_{uuid.uuid4().hex.upper()}"
        self.roots, self.children = [], []

    def __enter__(self):
        self.call("PUT", f"/traits/{self.tag}").ok()
        return self

    def __exit__(self, *_):
        for made in self.children, self.roots:
            in_parallel(lambda key: self.call("DELETE", f"/resource_providers/{key}").ok(), made)
        self.call("DELETE", f"/traits/{self.tag}").ok()

    def call(self, method, path, body=None):
        return self.client.request(method, path, body, {"OpenStack-API-Version": "placement 1.36"})

    def add_provider(self, totals, traits=(), parent=None):
        """Gives the provider's ID and its inventories, which `stock` then sends in bulk."""
        key, generation = str(uuid.uuid4()), "resource_provider_generation"
        fields = {"uuid": key, "name": f"bench-{key}", "parent_provider_uuid": parent}
        self.call("POST", "/resource_providers", fields).ok()
        (self.children if parent else self.roots).append(key)
        body = {"traits": list(traits), generation: 0}
        reply = self.call("PUT", f"/resource_providers/{key}/traits", body).ok()
        inventories = {name: {"total": total} for name, total in totals.items()}
        return key, {"inventories": inventories, generation: reply[generation]}

    def stock(self, offers):
        for start in range(0, len(offers), BATCH):
            body = {"inventories": dict(offers[start : start + BATCH]), "allocations": {}}
            self.call("POST", "/reshaper", body).ok()

    def add_hosts(self, count):
        def add_host(_):
            root = self.add_provider(COMPUTE, HOST_TRAITS)
            nic = dict.fromkeys(BANDWIDTH, 10_000_000), [self.tag], root[0]
            return [root, self.add_provider(*nic), self.add_provider(*nic)]

        self.stock([offer for host in in_parallel(add_host, range(count)) for offer in host])

    def ask(self, query, expected):
        """In milliseconds. The reply is read within the timing, and parsed outside it."""
        path = f"/allocation_candidates?{urlencode({**query, 'limit': LIMIT})}"
        ms, reply = timed(self.call, "GET", path)
        found = len(reply.ok()["allocation_requests"])
        assert found == expected, f"{found} candidates, and not {expected}"
        return ms


def in_parallel(work, items):
    with ThreadPoolExecutor(CLIENTS) as pool:
        return list(pool.map(work, items))


def wide(cloud):
    root, _ = cloud.add_provider({})
    cloud.stock([cloud.add_provider({"PGPU": 1}, [cloud.tag], root) for _ in range(DEVICES)])
    for count, expected in (DEVICES, LIMIT), (DEVICES + 1, 0):
        query = {"group_policy": "none"}
        for n in range(1, count + 1):
            query |= {f"resources{n}": "PGPU:1", f"required{n}": cloud.tag}
        ms = statistics.median(cloud.ask(query, expected) for _ in range(SAMPLES))
        yield Figure(f"{count} groups on {DEVICES} one-unit devices", ms, WIDE_TARGET_MS)


def boot(clouds, hosts):
    """The query that Nova makes for a server with one guaranteed port: a figure for each cloud."""
    port = uuid.uuid4()
    query = {
        "resources": "DISK_GB:1,MEMORY_MB:256,VCPU:1",
        f"resources{port}": ",".join(f"{name}:1000" for name in BANDWIDTH),
        "same_subtree": port,
        "root_required": "OWNER_NOVA,!COMPUTE_STATUS_DISABLED",
    }
    for cloud in clouds:
        cloud.add_hosts(hosts)
    expected = min(2 * hosts, LIMIT)
    rounds = [
        [cloud.ask({**query, f"required{port}": cloud.tag}, expected) for cloud in clouds]
        for _ in range(SAMPLES)
    ]
    what = f"a boot's candidates, {hosts:,} hosts with two NICs"
    return [Figure(what, statistics.median(times)) for times in zip(*rounds, strict=True)]


def on_kaon():
    with Server() as server, Cloud(connect(server.openrc)) as cloud:
        yield from wide(cloud)
        yield from boot([cloud], HOSTS)


def connect(variables):
    loader = loading.get_plugin_loader("password")
    options = {each.dest: variables.get(f"OS_{each.dest.upper()}") for each in loader.get_options()}
    session = Session(loader.load_from_options(**options), timeout=60)
    url = session.get_endpoint(service_type="placement", interface="public")
    if not url.startswith("http://"):
        sys.exit(f"{url} is not plain HTTP.")
    return Endpoint(url.rstrip("/"), session.get_token())


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("openrc", type=Path, metavar="OPENRC")
    parser.add_argument("other", type=Path, metavar="OTHER_OPENRC", nargs="?")
    parser.add_argument("--hosts", type=int, default=HOSTS)
    arguments = parser.parse_args()
    clients = []
    try:
        for path in filter(None, (arguments.openrc, arguments.other)):
            words = shlex.split(path.read_text(), comments=True)
            clients.append(connect(dict(word.split("=", 1) for word in words if "=" in word)))
    except (OSError, ClientException) as error:
        sys.exit(f"Cannot log in: {error}")
    with ExitStack() as stack:
        clouds = [stack.enter_context(Cloud(client)) for client in clients]
        figures = list(wide(clouds[0]))
        print(*figures, sep="\n", flush=True)
        own, *others = boot(clouds, arguments.hosts)
        ratios = [other.value / own.value for other in others]
        print(own, *(f"{own.value * ratio:12.1f} ms{ratio:9.1f}x" for ratio in ratios), flush=True)
    return any(each.missed for each in figures) or any(each < SPEEDUP_TARGET for each in ratios)


if __name__ == "__main__":
    sys.exit(main())
