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
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from dataclasses import dataclass, field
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
NIC = {"NET_BW_EGR_KILOBIT_PER_SEC": 10_000_000, "NET_BW_IGR_KILOBIT_PER_SEC": 10_000_000}


@dataclass(frozen=True)
class Provider:
    totals: dict
    traits: Sequence = ()
    parent: str | None = None
    id: str = field(default_factory=lambda: str(uuid.uuid4()))


class Cloud:
    """As a context manager, it deletes on the way out what it has made."""

    def __init__(self, client, tag=None):
        self.client = client
        self.tag = tag or f"CUSTOM_BENCH_{uuid.uuid4().hex.upper()}"
        self.roots, self.children = [], []
        self.call("PUT", f"/traits/{self.tag}").ok()

    def __enter__(self):
        return self

    def __exit__(self, *_):
        for made in self.children, self.roots:
            in_parallel(lambda key: self.call("DELETE", f"/resource_providers/{key}").ok(), made)
        self.call("DELETE", f"/traits/{self.tag}").ok()

    def call(self, method, path, body=None):
        return self.client.request(method, path, body, {"OpenStack-API-Version": "placement 1.36"})

    def add(self, trees):
        """Each tree is a list of providers, with parents before their children."""
        added = in_parallel(lambda tree: [self._add_provider(each) for each in tree], trees)
        offers = [offer for tree in added for offer in tree]
        for start in range(0, len(offers), BATCH):
            body = {"inventories": dict(offers[start : start + BATCH]), "allocations": {}}
            self.call("POST", "/reshaper", body).ok()

    def _add_provider(self, provider):
        """Gives the provider's ID and its inventories, to be sent in bulk."""
        key, generation = provider.id, "resource_provider_generation"
        fields = {"uuid": key, "name": f"bench-{key}", "parent_provider_uuid": provider.parent}
        self.call("POST", "/resource_providers", fields).ok()
        (self.children if provider.parent else self.roots).append(key)
        body = {"traits": list(provider.traits), generation: 0}
        reply = self.call("PUT", f"/resource_providers/{key}/traits", body).ok()
        inventories = {name: {"total": total} for name, total in provider.totals.items()}
        return key, {"inventories": inventories, generation: reply[generation]}

    def candidates(self, query):
        """Milliseconds, and the answer, which is read within the timing and parsed outside it."""
        ms, reply = timed(self.call, "GET", f"/allocation_candidates?{urlencode(query)}")
        return ms, reply.ok()

    def ask(self, query, expected):
        ms, answer = self.candidates({**query, "limit": LIMIT})
        found = len(answer["allocation_requests"])
        assert found == expected, f"{found} candidates, and not {expected}"
        return ms


def in_parallel(work, items):
    with ThreadPoolExecutor(CLIENTS) as pool:
        return list(pool.map(work, items))


def wide(cloud):
    root = Provider({})
    cloud.add([[root, *(Provider({"PGPU": 1}, [cloud.tag], root.id) for _ in range(DEVICES))]])
    for count, expected in (DEVICES, LIMIT), (DEVICES + 1, 0):
        query = {"group_policy": "none"}
        for n in range(1, count + 1):
            query |= {f"resources{n}": "PGPU:1", f"required{n}": cloud.tag}
        ms = statistics.median(cloud.ask(query, expected) for _ in range(SAMPLES))
        yield Figure(f"{count} groups on {DEVICES} one-unit devices", ms, WIDE_TARGET_MS)


def host(tag):
    """A hypervisor, and its two NICs with this trait."""
    root = Provider(COMPUTE, HOST_TRAITS)
    return [root, *(Provider(NIC, [tag], root.id) for _ in range(2))]


def boot_query(tag):
    """What Nova asks for a server with one guaranteed port."""
    port = uuid.uuid4()
    return {
        "resources": "DISK_GB:1,MEMORY_MB:256,VCPU:1",
        f"resources{port}": ",".join(f"{name}:1000" for name in NIC),
        f"required{port}": tag,
        "same_subtree": port,
        "root_required": "OWNER_NOVA,!COMPUTE_STATUS_DISABLED",
    }


def boot(clouds, hosts):
    """A figure for each cloud."""
    for cloud in clouds:
        cloud.add([host(cloud.tag) for _ in range(hosts)])
    expected = min(2 * hosts, LIMIT)
    rounds = [
        [cloud.ask(boot_query(cloud.tag), expected) for cloud in clouds] for _ in range(SAMPLES)
    ]
    what = f"a boot's candidates, {hosts:,} hosts with two NICs"
    return [Figure(what, statistics.median(times)) for times in zip(*rounds, strict=True)]


def on_kaon():
    with Server() as server, Cloud(connect(server.openrc)) as cloud:
        yield from wide(cloud)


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
