"""Time the same ten workloads on one cloud or on two, taking turns.

With two, the last column is the other's time over the first's. Each cloud must serve the
Networking API over plain HTTP, and have quota for 21 networks and twice --ports ports.
"""

import argparse
import gc
import shlex
import statistics
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from dataclasses import astuple, dataclass, field
from functools import partial
from pathlib import Path
from urllib.parse import urlsplit

from keystoneauth1.exceptions import ClientException
from keystoneauth1.identity.generic import Password
from keystoneauth1.session import Session

sys.path.insert(0, str(Path(__file__).resolve().parents[1]))

from benchmarks.catching_up import Ovn
from benchmarks.measuring import Figure, Text, median_ms, timed, wait_for_ovn
from tests.support.client import Client
from tests.support.postgres import running_postgres
from tests.support.server import Server

SAMPLES = 21
CLIENTS = 10
PORTS = 300
RUNS = 3
IN_BULK = "one request"


@dataclass
class Made:
    """What the workloads have left in the cloud so far."""

    networks: list = field(default_factory=list)
    subnets: list = field(default_factory=list)
    ports: list = field(default_factory=list)
    renamed: list = field(default_factory=list)


@dataclass(frozen=True)
class Turn:
    """`ms` is the workload's figure, `wall_ms` all of its requests, and then OVN catches up."""

    what: str
    ms: float
    wall_ms: float
    north_ms: float
    south_ms: float


def median_turn(same):
    """Of one workload's turns in several runs."""
    _, *figures = zip(*map(astuple, same), strict=True)
    return Turn(same[0].what, *map(statistics.median, figures))


def on_kaon(ports=PORTS, runs=RUNS):
    def run(database):
        with kaon(database) as cloud:
            return list(turns(*cloud, ports))

    with running_postgres() as postgres:
        for name, database in ("SQLite", lambda: None), ("PostgreSQL", postgres.new_database):
            yield Text(f"{name}, medians of {runs}")
            for turn in map(median_turn, zip(*(run(database()) for _ in range(runs)), strict=True)):
                later = f"OVN {turn.north_ms:.0f} ms later, southbound {turn.south_ms:.0f}"
                yield Text(f"{turn.what:36}{turn.ms:11.2f} ms   {later}")


@contextmanager
def kaon(database):
    with Server(ovn="managed", database=database) as server:
        wait_for_ovn(server)
        ovn = Ovn(server.openrc["OVN_NB_DB"], server.openrc["OVN_SB_DB"])
        yield Endpoint(server.origin, server.admin.token), ovn


def turns(cloud, ovn, count):
    made = Made()
    ovn.catch_up(made)
    gc.freeze()  # or the client's collector would walk all that is imported, within a timing
    start = time.perf_counter()
    for figure in workloads(cloud, count, made):
        wall_ms = (time.perf_counter() - start) * 1000
        yield Turn(figure.what, figure.value, wall_ms, *ovn.catch_up(made))
        start = time.perf_counter()


def workloads(cloud, count, made):
    def add_network(_):
        made.networks.append(cloud.create("network", name="bench"))

    def add_subnet(network):
        made.subnets.append(cloud.subnet(network, "10.64.0.0/16"))

    yield Figure("create a network", median_ms(add_network, range(SAMPLES)))
    yield Figure("create a subnet", median_ms(add_subnet, made.networks))
    yield from _single_ports(cloud, made)
    yield from _many_ports(cloud, count, made)


def _single_ports(cloud, made):
    def add(_):
        made.ports.append(cloud.port(made.networks[0]))

    def rename(port):
        made.renamed.append(cloud.update("port", port, name="renamed"))

    yield Figure("create a port", median_ms(add, range(SAMPLES)))
    yield Figure("show a port", median_ms(partial(cloud.show, "port"), made.ports))
    yield Figure("update a port", median_ms(rename, made.ports))
    ms = median_ms(partial(cloud.delete, "port"), made.ports)
    made.ports, made.renamed = [], []
    yield Figure("delete a port", ms)


def _many_ports(cloud, count, made):
    network = made.networks[0]

    def list_ports(_):
        reply = cloud.request("GET", f"/v2.0/ports?network_id={network['id']}")
        # Not parsed, since that would time the client.
        assert reply.raw.count(b'"mac_address"') >= 2 * count, "the list is incomplete"

    with ThreadPoolExecutor(CLIENTS) as pool:

        def in_parallel(work, items):
            return timed(lambda: list(pool.map(work, items)))

        ms, made.ports = in_parallel(cloud.port, [network] * count)
        yield Figure(f"create {count} ports, {CLIENTS} clients", ms)
        ms, more = timed(cloud.create_many, "port", [{"network_id": network["id"]}] * count)
        made.ports += more
        yield Figure(f"create {count} ports, {IN_BULK}", ms)
        yield Figure(f"list {2 * count} ports", median_ms(list_ports, range(5)))
        ms, _ = in_parallel(partial(cloud.delete, "port"), made.ports)
        made.ports = []
        yield Figure(f"delete {2 * count} ports, {CLIENTS} clients", ms)


def _remove(cloud, made):
    for network in made.networks:
        for port in cloud.list("port", network_id=network["id"], device_owner=""):
            cloud.delete("port", port)
        cloud.delete("network", network)


class Endpoint(Client):
    """A client of an API that may lie under a path, as in http://host/networking."""

    timeout = 900  # Neutron takes minutes for one bulk request

    def __init__(self, origin, token):
        super().__init__(origin, token)
        self._prefix = urlsplit(origin).path

    def request(self, method, path, body=None, headers=None):
        path = self._prefix + path.removeprefix(self._prefix)
        return super().request(method, path, body, headers)


def connect(openrc):
    words = shlex.split(openrc.read_text(), comments=True)
    names = dict(word.split("=", 1) for word in words if "=" in word)
    options = ("auth_url", "username", "password", "project_name")
    domains = ("user_domain_name", "project_domain_name")
    login = Password(
        **{option: names[f"OS_{option.upper()}"] for option in options},
        **{option: names.get(f"OS_{option.upper()}", "Default") for option in domains},
    )
    session = Session(login, timeout=60)
    url = session.get_endpoint(service_type="network", region_name=names.get("OS_REGION_NAME"))
    if not url.startswith("http://"):
        sys.exit(f"{url} is not plain HTTP.")
    return Endpoint(url.rstrip("/").removesuffix("/v2.0"), session.get_token())


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("openrc", type=Path, metavar="OPENRC")
    parser.add_argument("other", type=Path, metavar="OTHER_OPENRC", nargs="?")
    parser.add_argument("--ports", type=int, default=PORTS)
    arguments = parser.parse_args()
    if arguments.ports < 1:
        parser.error("--ports must be at least 1")
    try:
        clouds = [connect(path) for path in (arguments.openrc, arguments.other) if path]
    except KeyError as name:
        sys.exit(f"An openrc file does not set {name}.")
    except (OSError, ClientException) as error:
        sys.exit(f"Cannot log in: {error}")
    ratios = []
    with ExitStack() as stack:
        runs = []
        for cloud in clouds:
            made = Made()
            stack.callback(_remove, cloud, made)
            runs.append(workloads(cloud, arguments.ports, made))
        for first, *others in zip(*runs, strict=True):
            line = str(first)
            for other in others:
                ratios.append(other.value / first.value)
                line += f"{other.value:12.1f} ms{ratios[-1]:9.1f}x"
            print(line, flush=True)
    if ratios:
        print(f"geometric mean {statistics.geometric_mean(ratios):.1f}x, least {min(ratios):.1f}x")


if __name__ == "__main__":
    main()
