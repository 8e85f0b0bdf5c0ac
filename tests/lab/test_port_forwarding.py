"""Forwarded ports, with one gateway and with several, and while a host or an uplink fails."""

import socket
from contextlib import ExitStack, suppress
from itertools import count
from urllib.parse import urlencode

import pytest

from tests.lab.test_gateways import cut, killed
from tests.support import routers, traffic
from tests.support.traffic import INTERNET, LOST, PORT, sources
from tests.support.waiting import eventually

pytest_plugins = ["tests.support.site"]


@pytest.fixture(scope="module")
def neighbour(shared_site):
    """On the guest's network, and on a host with gateways."""
    udp = {"direction": "ingress", "protocol": "udp"}
    group_id = shared_site.guest["security_groups"][0]
    rule = shared_site.admin.create("security_group_rule", udp, security_group_id=group_id)
    port = shared_site.new_guest(shared_site.inside, "host1")
    yield port
    shared_site.lab.remove(port)
    shared_site.admin.delete("port", port)
    shared_site.admin.delete("security_group_rule", rule)


class Forwarded:
    """A floating IP whose PORT, and whose UDP ports 53 to 55, lead to others of the guest's."""

    _inside_ports = count(PORT + 100, 10)

    def __init__(self, site, stack, network_id):
        self.site, self.first = site, next(self._inside_ports)
        self.floating = site.admin.create("floatingip", floating_network_id=network_id)
        self.address = self.floating["floating_ip_address"]
        for ports in (PORT, self.first), ("53:55", f"{self.first}:{self.first + 2}", "udp"):
            routers.forward(site.admin, self.floating, site.guest, *ports).ok()
        stack.enter_context(traffic.serving(site.lab, site.guest, self.first))

    def check_reached(self, client="internet", seen_as=INTERNET):
        traffic.wait_for_sources(self.site.lab, client, self.address, seen_as, count=16)
        eventually(lambda: self._udp_source(client) == seen_as, what="an answer by UDP")

    def check_all_ways(self, neighbour):
        self.check_reached()
        self.check_reached(neighbour, neighbour["fixed_ips"][0]["ip_address"])
        guest = self.site.guest
        assert sources(self.site.lab, guest, self.address) == {self.address: 1}
        for source in INTERNET, neighbour["id"]:
            trace = self.trace(source, udp=54)
            assert trace["outcome"] == trace["way_back"]["outcome"] == "delivered", trace
            assert guest["id"] in str(trace["steps"][-1]), trace
            assert f":{self.first + 1}" in str(trace["steps"]), trace
        assert "forwards no UDP port 56" in self.trace(INTERNET, udp=56)["steps"][-1]["text"]

    def trace(self, source, **port):
        query = urlencode({"source": source, "destination": self.address, **port})
        return self.site.admin.request("GET", f"/v2.0/kaon/trace?{query}").ok()["trace"]

    def _udp_source(self, client):
        """The address that the guest sees, if its answer comes from where the client asked."""
        with traffic.namespace(self.site.lab, client):
            asking = socket.socket(type=socket.SOCK_DGRAM)
        with traffic.namespace(self.site.lab, self.site.guest):
            answering = socket.socket(type=socket.SOCK_DGRAM)
        with asking, answering, suppress(TimeoutError):
            answering.bind(("", self.first + 1))
            for each in asking, answering:
                each.settimeout(1)
            asking.sendto(b"question", (self.address, 54))
            _, seen = answering.recvfrom(64)
            answering.sendto(b"answer", seen)
            if asking.recvfrom(64) == (b"answer", (self.address, 54)):
                return seen[0]
        return LOST


def test_each_of_two_networks_forwards_through_a_failover_and_then_one_alone(site, neighbour):
    with site.two_networks(), ExitStack() as stack:
        networks = site.paths("network_id")
        first, second = (Forwarded(site, stack, key) for key in networks)
        for each in first, second:
            each.check_all_ways(neighbour)
        site.wait_for_outbound(*site.addresses)

        with killed(site, site.paths("host")[1]):
            for each in first, second:
                each.check_reached()
        site.wait_until_healthy()
        first.check_reached()

        # The address moves to the gateway's MAC, which the upstream router must be told.
        routers.delete_floating_ip(site.admin, second.floating)
        routers.change_gateways(site.admin, site.router, "remove", {"network_id": networks[1]}).ok()
        site.ovn.sync("hv")
        first.check_all_ways(neighbour)


def test_two_gateways_on_one_subnet_forward_while_one_is_cut_off(site):
    with site.one_network(), ExitStack() as stack:
        forwarded = Forwarded(site, stack, site.paths("network_id")[0])
        forwarded.check_reached()
        with cut(site, site.paths("host")[0]):
            site.wait_for_paths("status", "DOWN", "ACTIVE")
            forwarded.check_reached()
            assert site.admin.show("floatingip", forwarded.floating)["status"] == "ACTIVE"
