"""Packets through routers: between networks, out by SNAT, in by floating IP, and IPv6's set-up."""

import os
from contextlib import ExitStack

import pytest

from tests.support import routers
from tests.support.lab import refused
from tests.support.traffic import INTERNET, INTERNET_V6, LOST, serving, sources, wait_for_sources
from tests.support.waiting import eventually

pytest_plugins = ["tests.support.site"]

# Many segments of the largest size that either end dares to send.
BULK = os.urandom(200_000)
SLAAC = {"ipv6_ra_mode": "slaac", "ipv6_address_mode": "slaac"}


def address(port, version=4):
    held = (fixed_ip["ip_address"] for fixed_ip in port["fixed_ips"])
    return next(one for one in held if (":" in one) == (version == 6))


class Office:
    """One router and one gateway. `near` is on a Geneve network, and `far` on a VLAN."""

    def __init__(self, site):
        lab, admin = site.lab, site.admin
        self.outside = routers.external(admin, "172.24.9.0/24", "fd00:9::/64", physnet="public")
        vlan = {"provider:network_type": "vlan", "provider:physical_network": "public"}
        self.geneve = admin.network("10.1.0.0/24")
        self.vlan = admin.network("10.2.0.0/24", **vlan, **{"provider:segmentation_id": 102})
        admin.subnet(self.geneve, "fd00:1::/64", **SLAAC)
        admin.subnet(self.vlan, "fd00:2::/64", **SLAAC)
        inside = [admin.show("network", network) for network in (self.geneve, self.vlan)]
        self.router = routers.new_router(admin, routers.gateway(self.outside), inside=inside)
        [self.snat] = (
            ip["ip_address"]
            for ip in self.router["external_gateway_info"]["external_fixed_ips"]
            if "." in ip["ip_address"]
        )
        # Each packet then has to change hosts on its way.
        _, first, second = self.router["gateway_paths"][0]["hosts"]
        self.near, self.far = site.new_guest(self.geneve, first), site.new_guest(self.vlan, second)
        lab.upstream("isp9", *self.outside["subnets"])


@pytest.fixture(scope="module")
def office(shared_site):
    office, lab = Office(shared_site), shared_site.lab
    with ExitStack() as servers:
        for place in "internet", office.near, office.far:
            servers.enter_context(serving(lab, place))
        yield office
    routers.delete_router(lab.admin, office.router)


@pytest.fixture
def lab(site):
    return site.lab


def exchanges_bulk(lab, place, destination, seen_as):
    wait_for_sources(lab, place, destination, seen_as, count=4)
    assert sources(lab, place, destination, 8, BULK, seconds=30) == {seen_as: 8}


@pytest.mark.parametrize("version", [4, 6])
def test_guests_on_two_networks_talk_while_the_router_is_enabled(lab, office, version):
    near, far = address(office.near, version), address(office.far, version)
    assert office.geneve["mtu"] < office.vlan["mtu"]
    exchanges_bulk(lab, office.near, far, near)
    exchanges_bulk(lab, office.far, near, far)
    lab.admin.update("router", office.router, admin_state_up=False)
    try:
        eventually(lambda: sources(lab, office.near, far, seconds=0.5) == {LOST: 1})
    finally:
        lab.admin.update("router", office.router, admin_state_up=True)


def test_a_packet_too_large_for_the_next_network_is_refused_by_icmp(lab, office):
    mtu, near = office.geneve["mtu"], address(office.near)
    lab.wait_for_ping(office.far, near, "-Mdo", f"-s{mtu - 28}")
    too_large = lab.run(office.far, "ping", "-c2", "-i0.2", "-w20", "-Mdo", f"-s{mtu - 27}", near)
    assert f"mtu = {mtu}" in too_large.stdout


@pytest.mark.parametrize("guest", [pytest.param("near", marks=pytest.mark.kernel), "far"])
def test_snat_and_then_a_floating_ip(lab, office, guest):
    guest = getattr(office, guest)
    exchanges_bulk(lab, guest, INTERNET, office.snat)
    floating = routers.floating_ip(lab.admin, office.outside, guest)
    public = floating["floating_ip_address"]
    exchanges_bulk(lab, guest, INTERNET, public)
    exchanges_bulk(lab, "internet", public, INTERNET)
    wait_for_sources(lab, office.far if guest is office.near else office.near, public, office.snat)
    assert lab.admin.show("floatingip", floating)["status"] == "ACTIVE"

    lab.admin.update("floatingip", floating, port_id=None)
    wait_for_sources(lab, guest, INTERNET, office.snat)
    assert sources(lab, "internet", public, seconds=0.5) == {LOST: 1}


def test_ipv6_leaves_with_its_own_address(lab, office):
    [gateway] = lab.admin.list("port", id=office.router["gateway_paths"][0]["port_id"])
    lab.output("isp9", "ip", "route", "add", "fd00:1::/64", "via", address(gateway, 6))
    lab.output("internet", "ip", "route", "add", "fd00:1::/64", "via", "2001:db8:fffe::13")
    exchanges_bulk(lab, office.near, INTERNET_V6, address(office.near, 6))


def test_an_extra_route_leads_to_a_prefix_behind_a_guest(lab, office):
    behind = "10.99.0.1"
    lab.admin.update("port", office.near, allowed_address_pairs=[{"ip_address": behind}])
    lab.output(office.near, "ip", "address", "add", behind, "dev", "lo")
    body = {
        "router": {"routes": [{"destination": "10.99.0.0/24", "nexthop": address(office.near)}]}
    }

    routers.act(lab.admin, office.router, "add_extraroutes", body).ok()
    wait_for_sources(lab, office.far, behind, address(office.far), count=1)
    lab.wait_for_ping(office.near, INTERNET, "-I", behind)  # which takes SNAT
    routers.act(lab.admin, office.router, "remove_extraroutes", body).ok()
    eventually(lambda: sources(lab, office.far, behind, seconds=0.5) == {LOST: 1})


def test_the_last_of_three_hosts_carries_the_gateway(site, office):
    first, second, last = routers.paths(site.admin, office.router, "hosts")[0]
    try:
        for host in first, second:
            site.lab.command("kill", host)
        wait_for_sources(site.lab, office.far, INTERNET, office.snat, count=4)
        eventually(lambda: routers.paths(site.admin, office.router, "host")[0] == last)
    finally:
        site.lab.up()
    eventually(lambda: routers.paths(site.admin, office.router, "host")[0] == first)
    wait_for_sources(site.lab, office.near, INTERNET, office.snat, count=4)


@pytest.mark.parametrize("count", [1, 2])
def test_a_vlan_behind_gateways_carries_full_size_segments(site, office, count):
    lab, admin = site.lab, site.admin
    vlan = {"provider:network_type": "vlan", "provider:physical_network": "public"}
    network = admin.network("10.3.0.0/24", **vlan, **{"provider:segmentation_id": 110 + count})
    gateways = [routers.gateway(office.outside)] * count
    router = routers.new_router(admin, *gateways, inside=[network], enable_default_route_ecmp=True)
    hosts = {"host1", "host2", "host3"} - {path["hosts"][0] for path in router["gateway_paths"]}
    guest = site.new_guest(network, min(hosts))
    first_hosts = [path["hosts"][0] for path in router["gateway_paths"]]
    eventually(lambda: routers.paths(admin, router, "host") == first_hosts)
    held = (ip for g in router["external_gateways"] for ip in g["external_fixed_ips"])
    own = {ip["ip_address"] for ip in held if "." in ip["ip_address"]}
    try:
        wait_for_sources(lab, guest, INTERNET, *own)
        assert sources(lab, guest, INTERNET, 24, BULK, seconds=30).keys() == own
        # Only behind one gateway does it get there without a tunnel, and so keep its MTU.
        full_size = guest, INTERNET, "-Mdo", f"-s{network['mtu'] - 28}"
        if count == 1:
            lab.wait_for_ping(*full_size)
        else:
            assert not lab.pings(*full_size)
        public = routers.floating_ip(admin, office.outside, guest)["floating_ip_address"]
        lab.output(guest, "ip", "route", "flush", "cache")  # forget the path's MTU
        with serving(lab, guest):
            exchanges_bulk(lab, "internet", public, INTERNET)
    finally:
        routers.delete_router(admin, router)


def ask_dhcpv6(lab, port, folder, *options):
    """What a real client is told. It passes that to its script, in the environment."""
    files = ["-cf", "/dev/null", "-lf", folder / "leases", "--no-pid", "-sf", "/usr/bin/env"]
    with lab.background(
        port, "timeout", "30", "dhclient", "-6", "-d", *options, *files, "eth0"
    ) as c:
        told = {}
        for line in c.stdout:
            key, _, value = line.strip().partition("=")
            told[key] = value
            if key == "reason" and value != "PREINIT6":
                break
        c.terminate()
    return told


@pytest.mark.parametrize("mode", ["slaac", "dhcpv6-stateless", "dhcpv6-stateful"])
def test_a_guest_configures_ipv6_by_itself(site, mode, tmp_path):
    lab, admin = site.lab, site.admin
    subnet = {"ipv6_ra_mode": mode, "ipv6_address_mode": mode, "dns_nameservers": ["fd00:5::53"]}
    network = admin.network("fd00:5::/64", subnet=subnet, mtu=1400)
    guest = site.new_guest(network, "host1")
    lab.output(guest, "ip", "link", "set", "eth0", "down")  # which drops what the lab had set
    router = routers.new_router(admin, inside=[network])
    site.ovn.sync("hv")
    lab.output(guest, "ip", "link", "set", "eth0", "up")

    def shown(*command):
        return lab.output(guest, "ip", "-6", *command)

    eventually(lambda: "proto ra" in shown("route", "show", "default"), what="an advertisement")
    autoconfigured = shown("address", "show", "dynamic")
    assert (address(guest, 6) in autoconfigured) == (mode != "dhcpv6-stateful")
    if mode != "slaac":
        told = ask_dhcpv6(lab, guest, tmp_path, *(["-S"] if mode == "dhcpv6-stateless" else []))
        assert told["new_dhcp6_name_servers"] == "fd00:5::53"
        leased = address(guest, 6) if mode == "dhcpv6-stateful" else None
        assert told.get("new_ip6_address") == leased
    routers.delete_router(admin, router)


def test_mistakes_about_upstreams_are_named(lab, office):
    outside = f"--subnet={office.outside['subnets'][0]}"
    tunnelled = f"--subnet={office.geneve['subnets'][0]}"
    assert "flat network" in refused(lab.kaon("lab", "upstream", "isp8", tunnelled))
    stray = "--address=192.0.2.1"
    assert "No subnet is left" in refused(lab.kaon("lab", "upstream", "isp8", outside, stray))
    assert "has no isp8" in refused(lab.kaon("lab", "cut", "isp8"))
