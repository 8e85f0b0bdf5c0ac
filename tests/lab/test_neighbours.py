"""An address that passes to another MAC is reached again in seconds, though nobody announces it."""

import subprocess

import pytest

from tests.support import probe, routers
from tests.support.waiting import eventually

OPEN = {"port_security_enabled": False}
VLAN = {"provider:network_type": "vlan", "provider:physical_network": "public"}
STATEFUL = {"ipv6_address_mode": "dhcpv6-stateful", "ipv6_ra_mode": "dhcpv6-stateful"}


def pings(guest, address):
    command = "ip", "netns", "exec", guest.namespace, "ping", "-nc1", "-w1", address
    return subprocess.run(command, capture_output=True).returncode == 0


def reaches(guest, *addresses):
    for address in addresses:
        eventually(lambda: pings(guest, address), what=address)  # noqa: B023


def join(admin, router, network, *addresses):
    port = admin.port(network, fixed_ips=[{"ip_address": address} for address in addresses])
    routers.act(admin, router, "add_router_interface", {"port_id": port["id"]}).ok()


@pytest.fixture(scope="module")
def boot(shared_lab):
    with probe.booting(shared_lab) as boot:
        yield boot


@pytest.fixture(scope="module")
def inside(shared_lab):
    network = shared_lab.admin.network("10.1.0.0/24", **OPEN)
    shared_lab.admin.subnet(network, "fd00:1::/64", gateway_ip="fd00:1::1", **STATEFUL)
    return shared_lab.admin.show("network", network)


@pytest.fixture(scope="module")
def router(shared_lab, inside):
    router = routers.new_router(shared_lab.admin, inside=[inside])
    yield router
    routers.delete_router(shared_lab.admin, router)


@pytest.fixture(scope="module")
def guest(shared_lab, boot, inside, router):
    guest = boot("guest", shared_lab.admin.port(inside), "host1")
    guest.run("ip", "-6", "route", "replace", "default", "via", "fd00:1::1")
    return guest


def test_a_new_router_takes_over_a_gateways_addresses_and_a_floating_ip(
    shared_lab, boot, router, guest
):
    admin = shared_lab.admin
    outside = routers.external(
        admin, "172.24.7.0/24", "fd00:7::/64", **VLAN, **{"provider:segmentation_id": 901}
    )
    own = routers.gateway(outside, "172.24.7.2", "fd00:7::2")
    routers.change_gateways(admin, router, "update", own).ok()
    behind = admin.network("10.2.0.0/24", **OPEN)
    server = boot("server", admin.port(behind), "host2")
    reused, back = (
        ("172.24.7.3", "fd00:7::3"),
        {"destination": "fd00:1::/64", "nexthop": "fd00:7::2"},
    )
    for _ in range(2):
        other = routers.new_router(admin, routers.gateway(outside, *reused), inside=[behind])
        admin.update("router", other, routes=[back])
        routers.floating_ip(admin, outside, server.port, floating_ip_address="172.24.7.4")
        probe.apply_changes(shared_lab)
        server.run("ip", "neighbour", "flush", "all")  # a guest's own cache is not OVN's
        reaches(guest, *reused, "172.24.7.4")
        routers.delete_router(admin, other)
    routers.disconnect(admin, router)
    admin.delete("network", outside)


def test_a_routers_port_a_guest_and_another_guest_take_turns_at_an_address(
    shared_lab, boot, router, guest
):
    admin, reused = shared_lab.admin, ("10.3.0.9", "fd00:3::9")
    transit = admin.network("10.3.0.0/24", "fd00:3::/64", **OPEN)
    join(admin, router, transit, "10.3.0.1")
    join(admin, router, transit, "fd00:3::1")
    back = {"10.1.0.0/24": "10.3.0.1", "fd00:1::/64": "fd00:3::1"}
    for _ in range(2):
        other = admin.create("router")
        for address in reused:
            join(admin, other, transit, address)
        routes = [{"destination": to, "nexthop": via} for to, via in back.items()]
        admin.update("router", other, routes=routes)
        reaches(guest, *reused)
        routers.delete_router(admin, other)

    # These use the address without holding it, so the router has to ask for it.
    for name in "first", "second":
        user = boot(name, admin.port(transit), "host2")
        for (to, via), address in zip(back.items(), reused, strict=True):
            user.run("ip", "address", "add", address, "dev", "eth0")
            user.run("ip", "route", "replace", to, "via", via)
        reaches(guest, *reused)
        admin.delete("port", user.port)


def test_a_machine_answers_for_the_address_that_a_port_reserves(shared_lab, boot, inside, guest):
    admin = shared_lab.admin
    reserving = admin.port(
        inside, port_security_enabled=True, fixed_ips=[{"ip_address": "10.1.0.99"}]
    )
    machine = boot("machine", admin.port(inside), "host2")
    machine.run("ip", "address", "add", "10.1.0.99", "dev", "eth0")
    probe.apply_changes(shared_lab)
    reaches(guest, "10.1.0.99")
    admin.delete("port", reserving)
