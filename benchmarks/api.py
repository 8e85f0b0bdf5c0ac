"""Time the same ten workloads on one cloud or on two, taking turns.

With two, the last column is the other's time over the first's. Each cloud must serve the
Networking API over plain HTTP, and have quota for 21 networks and twice --ports ports.
"""

import argparse
import shlex
import statistics
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing
from functools import partial
from pathlib import Path
from urllib.parse import urlsplit

from keystoneauth1.exceptions import ClientException
from keystoneauth1.identity.generic import Password
from keystoneauth1.session import Session

sys.path.insert(0, str(Path(__file__).resolve().parents[1]))

from benchmarks.measuring import Figure, median_ms, timed, wait_for_ovn
from tests.support.client import Client
from tests.support.server import Server

SAMPLES = 21
CLIENTS = 10
PORTS = 300


def on_kaon():
    with Server(ovn="managed") as server:
        wait_for_ovn(server)
        yield from workloads(server.admin, PORTS)


def workloads(cloud, count):
    networks = []

    def add_network(_):
        networks.append(cloud.create("network", name="bench"))

    try:
        yield Figure("create a network", median_ms(add_network, range(SAMPLES)))
        add_subnet = partial(cloud.subnet, cidr="10.64.0.0/16")
        yield Figure("create a subnet", median_ms(add_subnet, networks))
        yield from _single_ports(cloud, networks[0])
        yield from _many_ports(cloud, networks[0], count)
    finally:
        for network in networks:
            for port in cloud.list("port", network_id=network["id"], device_owner=""):
                cloud.delete("port", port)
            cloud.delete("network", network)


def _single_ports(cloud, network):
    ports = []
    yield Figure(
        "create a port", median_ms(lambda _: ports.append(cloud.port(network)), range(SAMPLES))
    )
    yield Figure("show a port", median_ms(partial(cloud.show, "port"), ports))
    yield Figure("update a port", median_ms(partial(cloud.update, "port", name="renamed"), ports))
    yield Figure("delete a port", median_ms(partial(cloud.delete, "port"), ports))


def _many_ports(cloud, network, count):
    def list_ports(_):
        reply = cloud.request("GET", f"/v2.0/ports?network_id={network['id']}")
        # Not parsed, since that would time the client.
        assert reply.raw.count(b'"mac_address"') >= 2 * count, "the list is incomplete"

    with ThreadPoolExecutor(CLIENTS) as pool:

        def in_parallel(work, items):
            return timed(lambda: list(pool.map(work, items)))

        ms, ports = in_parallel(cloud.port, [network] * count)
        yield Figure(f"create {count} ports, {CLIENTS} clients", ms)
        ms, more = timed(cloud.create_many, "port", [{"network_id": network["id"]}] * count)
        yield Figure(f"create {count} ports, one request", ms)
        yield Figure(f"list {2 * count} ports", median_ms(list_ports, range(5)))
        ms, _ = in_parallel(partial(cloud.delete, "port"), ports + more)
        yield Figure(f"delete {2 * count} ports, {CLIENTS} clients", ms)


class Endpoint(Client):
    """A client of an API that may lie under a path, as in http://host/networking."""

    def request(self, method, path, body=None, headers=None):
        prefix = urlsplit(self.origin).path
        return super().request(method, prefix + path.removeprefix(prefix), body, headers)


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
        runs = [stack.enter_context(closing(workloads(c, arguments.ports))) for c in clouds]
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
