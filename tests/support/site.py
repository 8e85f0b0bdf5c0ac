"""A pytest plugin with the `site` fixture: a lab for routers, with one guest on host3.

Only host1 and host2 map physnet0 and physnet1, so they carry the gateways there. host1 runs an
agent and host2 is a plain chassis, so each router has a gateway on either kind.
"""

from contextlib import contextmanager

import pytest

from kaon.lab.fabric import PHYSNETS
from tests.support import routers, traffic
from tests.support.lab import lab_beside_server
from tests.support.ovn import Ovn
from tests.support.waiting import eventually


class Site:
    def __init__(self, lab, guest_host):
        self.lab, self.admin, self.ovn = lab, lab.admin, Ovn(lab.server)
        self.inside = self.admin.network("10.0.0.0/24")
        self._group = self.admin.create("security_group")
        for ethertype, protocol in ("IPv4", "tcp"), ("IPv6", "tcp"), ("IPv4", "icmp"):
            rule = {"direction": "ingress", "protocol": protocol, "ethertype": ethertype}
            self.admin.create("security_group_rule", rule, security_group_id=self._group["id"])
        self.guest = self.new_guest(self.inside, guest_host)
        self.router = routers.new_router(self.admin, inside=[self.inside], **routers.ECMP_AND_BFD)

    def new_guest(self, network, host, **fields):
        """Behind a stateful security group that lets TCP and ping in."""
        return self.lab.guest(network, host, security_groups=[self._group["id"]], **fields)

    @contextmanager
    def routed(self, gateways, upstreams, routes=()):
        """Give the router gateways, all of whose paths work. Their networks go with them.

        `upstreams` has the subnet's ID and the address, or None, of isp1, isp2 and so on.
        """
        routers.change_gateways(self.admin, self.router, "update", *gateways).ok()
        try:
            self.admin.update("router", self.router, routes=routes)
            for number, (subnet_id, address) in enumerate(upstreams, 1):
                self.lab.upstream(f"isp{number}", subnet_id, address=address)
            with traffic.serving(self.lab, "internet"), traffic.serving(self.lab, self.guest):
                self.wait_until_healthy()
                yield self
        finally:
            routers.disconnect(self.admin, self.router)
            for network_id in {gateway["network_id"] for gateway in gateways}:
                self.admin.delete("network", {"id": network_id})

    def two_networks(self):
        one = routers.external(self.admin, "172.24.1.0/24", physnet="physnet0")
        two = routers.external(self.admin, "172.24.2.0/24", physnet="physnet1")
        gateways = [routers.gateway(one), routers.gateway(two)]
        return self.routed(gateways, [(network["subnets"][0], None) for network in (one, two)])

    def one_gateway(self):
        network = routers.external(self.admin, "172.24.1.0/24", physnet="physnet0")
        return self.routed([routers.gateway(network)], [(network["subnets"][0], None)])

    def one_network(self):
        network = routers.external(self.admin, "172.24.1.0/24", physnet="physnet0")
        return self.routed([routers.gateway(network)] * 2, [(network["subnets"][0], None)])

    @contextmanager
    def without_backups(self):
        """Only host1 maps physnet0, and only host2 physnet1."""
        try:
            for host, physnet in ("host1", "physnet0"), ("host2", "physnet1"):
                self.lab.map_physnets(host, physnet)
            yield
        finally:
            for host in "host1", "host2":
                self.lab.map_physnets(host, *PHYSNETS)

    @property
    def addresses(self):
        return routers.public_addresses(self.admin.show("router", self.router))

    def paths(self, field):
        return routers.paths(self.admin, self.router, field)

    def wait_for_paths(self, field, *expected):
        self._wait_for(lambda: tuple(self.paths(field)) == expected, f"{field} is not {expected}")

    def wait_until_healthy(self):
        """Each gateway is on its first host, and connections spread over all."""

        def looks_healthy():
            paths = self.admin.show("router", self.router)["gateway_paths"]
            return all([p["host"]] == p["hosts"][:1] and p["status"] == "ACTIVE" for p in paths)

        def is_healthy():
            if not looks_healthy():
                return False
            self.ovn.sync("hv")  # a session that has just moved is up until its restart arrives
            return looks_healthy()

        self._wait_for(is_healthy, "Not every gateway works on its first host")
        self.wait_for_outbound(*self.addresses)

    def wait_for_outbound(self, *addresses):
        traffic.wait_for_sources(self.lab, self.guest, traffic.INTERNET, *addresses)

    def wait_for_inbound(self, address):
        traffic.wait_for_sources(self.lab, "internet", address, traffic.INTERNET)

    def _wait_for(self, probe, complaint):
        try:
            eventually(probe, traffic.FAILOVER_SECONDS)
        except AssertionError as error:
            shown = self.admin.show("router", self.router)["gateway_paths"]
            raise AssertionError(f"{complaint}: {shown}") from error


def timers(bfd_interval, gateway_down_time):
    return (
        f"[ovn]\nbfd_min_tx = {bfd_interval}\nbfd_min_rx = {bfd_interval}\nbfd_mult = 3\n"
        f"[kaon]\ngateway_down_time = {gateway_down_time}\n"
    )


@contextmanager
def new_site(bfd_interval, gateway_down_time):
    with lab_beside_server(config=timers(bfd_interval, gateway_down_time)) as lab:
        lab.command("up", "--agent", "--hosts", "1")
        lab.up(hosts=3)
        lab.map_physnets("host3", "public")
        yield Site(lab, "host3")


@pytest.fixture(scope="session")
def shared_site(lab_tools):
    with new_site(bfd_interval=400, gateway_down_time=4) as site:
        yield site
        site.lab.wait_for_ovn()


@pytest.fixture
def site(shared_site):
    yield shared_site
    shared_site.ovn.settle()  # what `kaon ovn diff` prints, without starting the command
    assert "Traceback" not in shared_site.lab.server.log
