"""Port forwardings through the API: their fields, what they refuse, and what they hold on to."""

from concurrent.futures import ThreadPoolExecutor
from functools import partial

import pytest

from kaon.doctor import port_forwardings as doctor
from kaon.networking.model.port_forwardings import MAX_FORWARDED_PORTS, MAX_FORWARDINGS
from kaon.ovn.compile.port_forwardings import MIN_SWITCHES, SWITCH_BUDGET
from tests.api.helpers import grant
from tests.support import routers
from tests.support.routers import forwardings_path

BAD = 400, "BadRequest"


class Site:
    """A member's router, port and floating IP, on an admin's external network."""

    def __init__(self, admin, member):
        self.member, self.outside = member, routers.external(admin, "172.24.1.0/24")
        self.inside = member.network("10.0.0.0/24")
        self.router = routers.new_router(
            member, routers.gateway(self.outside), inside=[self.inside]
        )
        self.port, self.floating = member.port(self.inside), self.new_floating()
        self.forward = partial(routers.forward, member, self.floating)

    def new_floating(self):
        return self.member.create("floatingip", floating_network_id=self.outside["id"])

    def made(self, *arguments, **more):
        return self.forward(self.port, *arguments, **more).ok()["port_forwarding"]

    def put(self, forwarding, **fields):
        path = forwardings_path(self.floating, forwarding)
        return self.member.request("PUT", path, {"port_forwarding": fields})

    def listed(self, query=""):
        path = f"{forwardings_path(self.floating)}?{query}"
        return self.member.request("GET", path).ok()["port_forwardings"]

    @property
    def shown(self):
        return self.member.show("floatingip", self.floating)


@pytest.fixture
def site(admin, member):
    return Site(admin, member)


def ports(forwarding):
    return [forwarding[f"{s}ternal_port{r}"] for s in ("ex", "in") for r in ("", "_range")]


def test_ports_are_shown_in_both_spellings_and_on_the_floating_ip(site):
    assert site.shown["port_forwardings"] == []
    many = site.made("100:102", "200:202", "udp")
    one, funnel = site.made(22, 2222, description="ssh"), site.made("300:309", "80")
    assert ports(one) == [22, "22:22", 2222, "2222:2222"]
    assert ports(many) == [None, "100:102", None, "200:202"]
    assert ports(funnel) == [None, "300:309", 80, "80:80"]

    shown = site.shown
    assert (shown["router_id"], shown["port_id"]) == (site.router["id"], None)
    assert "no port" not in shown["status_reason"]
    assert shown["revision_number"] == site.floating["revision_number"] + 3
    short = [{k: v for k, v in each.items() if k != "description"} for each in (one, many, funnel)]
    del short[0]["external_port_range"], short[0]["internal_port_range"]
    assert shown["port_forwardings"] == short

    for query, found in {
        "external_port=22": [one],
        "external_port_range=22": [one],
        "external_port_range=100:102": [many],
        "external_port=101": [],
        "protocol=udp": [many],
        "description=ssh": [one],
        "protocol=tcp&sort_key=external_port&sort_dir=desc&limit=1": [one],
    }.items():
        assert site.listed(query) == found, query

    changed = site.put(one, external_port=None, external_port_range="30:31").ok()
    assert ports(changed["port_forwarding"]) == [None, "30:31", 2222, "2222:2222"]
    echoed = {name: value for name, value in funnel.items() if name != "id"}
    assert site.put(funnel, **echoed).ok()["port_forwarding"] == funnel


def test_ports_that_make_no_sense_or_are_taken_are_refused(site):
    taken, other = site.made("100:109", "200:209"), site.member.port(site.inside)
    for malformed in 0, 65536, "5:4", "1:65536", "1:2:3", ":", "http":
        assert site.forward(site.port, malformed, 1).refusal == (400, "HTTPBadRequest"), malformed
    for reply in (
        site.forward(site.port, 1, protocol="icmp"),
        site.forward(site.port, 1, internal_ip_address="fd00::1"),
    ):
        assert reply.refusal == (400, "HTTPBadRequest")
    for reply in (
        site.forward(site.port, "1:3", "1:2"),
        site.forward(site.port, 1, "1:2"),
        site.forward(site.port, 1, external_port=None),
        site.forward(site.port, 1, external_port_range="1:2"),
        site.forward(site.port, 1, internal_ip_address="10.0.0.250"),
        site.forward(other, "109:110"),
        site.forward(other, "1:200"),
        site.forward(site.port, 1, 205),
        routers.forward(site.member, site.new_floating(), site.port, 1, 209),
        site.put(taken, external_port=1),
        site.put(taken, internal_port_id=other["id"]),
    ):
        assert reply.refusal == BAD, reply.raw
    twice = {"port_forwardings": [routers.forwarding(each, 1) for each in (site.port, other)]}
    assert site.member.request("POST", forwardings_path(site.floating), twice).refusal == BAD
    assert site.listed() == [taken]

    by_udp = site.made("100:109", "200:209", "udp")
    assert site.put(by_udp, protocol="tcp").refusal == BAD
    site.put(taken, external_port_range="105:114").ok()
    site.forward(other, "115:124", "200:209").ok()


def test_of_many_requests_for_one_port_one_wins(site):
    floating_ips = [site.floating, *(site.new_floating() for _ in range(3))] * 2
    with ThreadPoolExecutor(8) as threads:
        replies = threads.map(
            lambda f: routers.forward(site.member, f, site.port, 80), floating_ips
        )
        assert sorted(reply.status for reply in replies) == [201] + [400] * 7


def test_a_project_forwards_only_so_many_ports(site):
    reply = site.forward(site.port, "1:65535")
    assert reply.refusal == (409, "OverQuota")
    assert f"at most {MAX_FORWARDED_PORTS} " in reply.message
    site.made(f"1:{MAX_FORWARDED_PORTS - 1}")
    last, second = site.made(9000), site.new_floating()
    assert routers.forward(site.member, second, site.port, 9001).refusal == (409, "OverQuota")
    assert site.put(last, external_port_range="9000:9001").refusal == (409, "OverQuota")
    site.put(last, external_port=9001).ok()


def test_a_project_has_only_so_many_forwardings(site):
    many = [routers.forwarding(site.port, number + 1) for number in range(MAX_FORWARDINGS)]
    site.member.request("POST", forwardings_path(site.floating), {"port_forwardings": many}).ok()
    assert f"at most {MAX_FORWARDINGS} " in site.forward(site.port, 9000).message


def test_forwardings_go_through_one_router_to_the_projects_own_ports(site, admin, stranger):
    member, far = site.member, site.member.network("10.0.1.0/24")
    beyond, first = member.port(far), site.made(22)
    assert "not reachable" in site.forward(beyond, 80).message
    routers.new_router(member, routers.gateway(site.outside), inside=[far])
    assert "one router" in site.forward(beyond, 80).message
    assert "one router" in site.put(first, **routers.forwarding(beyond, 22)).message

    admin.create("rbac_policy", grant("network", site.inside, stranger.project_id))
    theirs = stranger.port(site.inside)
    assert "another project" in site.forward(theirs, 80).message
    assert "another project" in site.put(first, **routers.forwarding(theirs, 22)).message
    own = stranger.create("floatingip", floating_network_id=site.outside["id"])
    assert routers.forward(stranger, own, site.port, 80).refusal == (404, "PortNotFound")
    reply = routers.forward(stranger, site.floating, theirs, 80)
    assert reply.refusal == (404, "FloatingIPNotFound")


def test_an_association_and_forwardings_exclude_each_other(site):
    member, other = site.member, site.member.port(site.inside)
    associated, first = routers.floating_ip(member, site.outside, other), site.made(22)
    reply = routers.forward(member, associated, site.port, 80)
    assert reply.refusal == (409, "FloatingIPPortAlreadyAssociated")
    for reply in site.forward(other, 80), site.put(first, **routers.forwarding(other, 22)):
        assert reply.refusal == (409, "PortHasBindingFloatingIP")
    reply = member.put("floatingip", site.floating, port_id=member.port(site.inside)["id"])
    assert reply.refusal == (409, "FipInUseByPortForwarding")
    for fields in {}, {"port_id": None}, {"router_id": None}, {"description": "web"}:
        assert member.update("floatingip", site.floating, fields)["router_id"] == site.router["id"]


def test_an_address_with_forwardings_takes_a_floating_ip_while_there_is_one_gateway(site):
    member, first, refusal = site.member, site.made(22), (400, "PortHasPortForwarding")
    own = routers.floating_ip(member, site.outside, site.port)
    site.put(first, external_port=23).ok()
    second = member, site.router, "add", routers.gateway(site.outside)
    assert routers.change_gateways(*second).refusal == refusal
    member.update("floatingip", own, port_id=None)
    routers.change_gateways(*second).ok()
    assert member.put("floatingip", own, port_id=site.port["id"]).refusal == refusal


def test_what_a_forwarding_needs_stays(site, admin):
    member, subnet = site.member, {"subnet_id": site.inside["subnets"][0]}
    site.made(22)
    assert member.remove("floatingip", site.floating).refusal == (409, "FipInUseByPortForwarding")
    reply = routers.act(member, site.router, "remove_router_interface", subnet)
    assert reply.refusal == (409, "RouterInterfaceInUseByFloatingIP")
    reply = member.put("router", site.router, external_gateway_info=None)
    assert reply.refusal == (409, "RouterExternalGatewayInUseByFloatingIp")
    assert admin.remove("network", site.outside).refusal == (409, "NetworkInUse")


def test_forwardings_go_with_their_address_or_port_and_the_last_frees_the_router(site):
    member, other = site.member, site.member.port(site.inside)
    both = [*site.port["fixed_ips"], {"ip_address": "10.0.0.200"}]
    member.update("port", site.port, fixed_ips=both)
    site.made(1)
    kept = site.made(2, internal_ip_address="10.0.0.200")
    site.forward(other, 3).ok()
    member.update("port", site.port, fixed_ips=both[1:])
    member.delete("port", other)
    assert site.listed() == [kept]
    assert site.shown["router_id"] == site.router["id"]
    member.delete("port", site.port)
    shown = site.shown
    assert (shown["router_id"], shown["status"], shown["port_forwardings"]) == (None, "DOWN", [])
    member.delete("floatingip", site.floating)


def test_two_floating_ips_cannot_share_a_link(admin):
    networks = [routers.external(admin, f"{first}.0.2.0/24") for first in (192, 10)]
    inside = admin.network("172.16.0.0/24")
    routers.new_router(admin, *map(routers.gateway, networks), inside=[inside])
    port, replies = admin.port(inside), []
    for number, (network, first) in enumerate(zip(networks, (192, 10), strict=True), 1):
        place = {"floating_network_id": network["id"], "floating_ip_address": f"{first}.0.2.77"}
        replies.append(routers.forward(admin, admin.create("floatingip", place), port, number))
    assert [r.refusal for r in replies] == [
        (201, None),
        (409, "FloatingIPGatewayLayoutNotSupported"),
    ]


def findings(database, floating):
    found = database.read(lambda tx: list(doctor.check(tx)))
    return [each for each in found if each.object.id == floating["id"]]


def test_doctor_names_a_network_that_cannot_reach_a_wide_range(site, database):
    networks = [site.member.network(f"10.1.{number}.0/24") for number in range(MIN_SWITCHES)]
    routers.attach(site.member, site.router, *networks)
    last = site.member.port(networks[-1])
    site.made(22)
    site.forward(last, 80).ok()
    assert findings(database, site.floating) == []
    site.forward(last, f"2000:{2000 + SWITCH_BUDGET}").ok()
    [finding] = findings(database, site.floating)
    assert finding.check == "forwarding-not-local"
    assert f"1 network, such as network {networks[-2]['id']}" in finding.cause
