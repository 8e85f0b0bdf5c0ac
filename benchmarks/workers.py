"""What more clients, a second worker and a second server add, and where the processor's time goes.

Each cloud has a database of its own on one PostgreSQL, and no OVN. Its clients are threads of this
process, and divide themselves among its servers. The clouds take turns.
"""

import os
import statistics
import time
from collections import defaultdict
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, suppress
from pathlib import Path

from benchmarks.footprint import with_descendants
from benchmarks.measuring import Text
from tests.support.client import Client
from tests.support.postgres import running_postgres
from tests.support.server import Server

CLIENTS, REQUESTS, RUNS = 10, 500, 3
# The servers, and the workers of each.
CLOUDS = {"one worker": (1, 1), "two workers": (1, 2), "two servers": (2, 1)}
# The clients, the networks that they share, and whether they write.
LOADS = {
    "show, 1 client": (1, 1, False),
    f"show, {CLIENTS} clients": (CLIENTS, 1, False),
    "create, 1 client": (1, 1, True),
    f"create, {CLIENTS} clients, 1 network": (CLIENTS, 1, True),
    f"create, {CLIENTS} clients, {CLIENTS} networks": (CLIENTS, CLIENTS, True),
}


def on_postgresql():
    with ExitStack() as stack:
        postgres = stack.enter_context(running_postgres())
        clouds = {name: _Cloud(stack, postgres, *shape) for name, shape in CLOUDS.items()}
        yield _row("", "", "requests", "cores", "CPU ms,", "CPU ms,", "CPU ms,")
        yield _row("", "", "a second", "busy", "Kaon", "PostgreSQL", "clients")
        for what, load in LOADS.items():
            runs = defaultdict(list)
            for _ in range(RUNS):
                for name, cloud in clouds.items():
                    runs[name].append(cloud.measure(*load))
            for name, own in runs.items():
                rate, *rest = map(statistics.median, zip(*own, strict=True))
                yield _row(what, name, f"{rate:.0f}", *(f"{figure:.2f}" for figure in rest))


class _Cloud:
    def __init__(self, stack, postgres, servers, workers):
        url, self._postgres = postgres.new_database(), postgres
        self._servers = [
            stack.enter_context(Server("--workers", str(workers), database=url))
            for _ in range(servers)
        ]
        admin = self._servers[0].admin
        self._clients = [Client(server.origin, admin.token) for server in self._servers]
        self._networks = [admin.network("10.0.0.0/16") for _ in range(CLIENTS)]
        self._port = admin.port(self._networks[0])
        self.measure(CLIENTS, CLIENTS, writes=True)  # opens the connections to PostgreSQL

    def measure(self, clients, networks, writes):
        """Requests in a second, cores busy, and the processor's ms for each by whose they are."""

        def work(number):
            client = self._clients[number % len(self._clients)]
            for _ in range(REQUESTS // clients):
                if writes:
                    client.port(self._networks[number % networks])
                else:
                    client.show("port", self._port)

        kaon = [pid for server in self._servers for pid in with_descendants(server.process.pid)]
        groups = kaon, with_descendants(self._postgres.pid), [os.getpid()]
        before, start = [_processor_seconds(pids) for pids in groups], time.perf_counter()
        with ThreadPoolExecutor(clients) as pool:
            list(pool.map(work, range(clients)))
        seconds = time.perf_counter() - start
        used = [_since(earlier) for earlier in before]
        return REQUESTS / seconds, sum(used) / seconds, *(each * 1000 / REQUESTS for each in used)


def _processor_seconds(pids):
    seconds = {}
    for pid in pids:
        with suppress(OSError):  # it has ended
            user, system = Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[11:13]
            seconds[pid] = (int(user) + int(system)) / os.sysconf("SC_CLK_TCK")
    return seconds


def _since(earlier):
    return sum(now - earlier[pid] for pid, now in _processor_seconds(earlier).items())


def _row(what, cloud, *cells):
    return Text(f"{what:34}{cloud:12}" + "".join(f"{cell:>11}" for cell in cells))
