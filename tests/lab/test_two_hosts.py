"""Two hosts with a gateway each, when one dies or they lose sight of each other.

They write under OVN's role for hosts, so every test also shows BFD through `--ovn-listen`.
"""

import os
import signal
from contextlib import ExitStack, contextmanager

import pytest

from kaon.host import programs
from tests.doctor.following import Operator
from tests.support import routers
from tests.support.booting import Hypervisor
from tests.support.edge import HOSTS, new_edge
from tests.support.ovn import paused
from tests.support.site import timers
from tests.support.traffic import INTERNET, namespace, wait_for_sources
from tests.support.waiting import eventually


@pytest.fixture(scope="module")
def shared_edge(lab_tools):
    with new_edge("[DEFAULT]\nagent_down_time = 6\n" + timers(400, 4)) as edge, edge.two_networks():
        edge.guests = {"host1": edge.new_guest(edge.inside, "host1"), "host2": edge.guest}
        yield edge


@pytest.fixture
def edge(shared_edge):
    """After each test, all is as it was."""
    before = [hosts[0] for hosts in shared_edge.paths("hosts")]
    assert sorted(before) == list(HOSTS)
    shared_edge.wait_for_paths("host", *before)
    yield shared_edge
    shared_edge.wait_for_paths("host", *before)
    shared_edge.wait_until_healthy()
    wait_for_holders(shared_edge, *before)
    wait_for_sources(shared_edge.lab, shared_edge.guests["host1"], INTERNET, *shared_edge.addresses)
    shared_edge.ovn.settle()
    assert "Traceback" not in shared_edge.lab.server.log


@contextmanager
def tunnels_cut(edge, host):
    edge.lab.command("cut", host, "--tunnels")
    try:
        yield
    finally:
        edge.lab.command("repair", host)


@contextmanager
def southbound_cut(edge, *hosts):
    # A host that waits for the reply to a write would change no flow from this moment on.
    eventually(lambda: all(edge.lines[host].is_idle for host in hosts), what="idle lines")
    for host in hosts:
        edge.lines[host].is_silent = True
    try:
        yield
    finally:
        for host in hosts:
            edge.lines[host].is_silent = False


def holders(edge, **options):
    return [edge.holders(ip, f"physnet{n}", **options) for n, ip in enumerate(edge.addresses)]


def wait_for_holders(edge, *hosts):
    """Until just this host answers for each gateway's address."""
    try:
        eventually(lambda: holders(edge, patience=0.5) == [{host} for host in hosts])
    except AssertionError:
        raise AssertionError(f"The addresses are on {holders(edge)}, not {hosts}") from None


def wait_until_carried_by(edge, host):
    edge.wait_for_paths("host", host, host)
    edge.wait_for_paths("status", "ACTIVE", "ACTIVE")
    wait_for_sources(edge.lab, edge.guests[host], INTERNET, *edge.addresses)
    wait_for_holders(edge, host, host)


def chassis(edge, host):
    return edge.admin.list("agent", host=host, binary="ovn-controller")[0]


def wait_until_dead(edge, *hosts):
    eventually(lambda: not any(chassis(edge, host)["alive"] for host in hosts), what="a death")


def findings(edge, check):
    found = edge.admin.request("GET", "/v2.0/kaon/findings").ok()["findings"]
    return [finding for finding in found if finding["check"] == check]


def test_the_survivor_carries_all_until_the_dead_host_returns(edge):
    network = {"id": edge.paths("network_id")[edge.paths("host").index("host1")]}
    floating = routers.floating_ip(edge.admin, network, edge.guest)
    assert floating["status"] == "ACTIVE"
    edge.lab.command("kill", "host1")
    try:
        edge.wait_for_paths("host", "host2", "host2")
        edge.wait_for_inbound(floating["floating_ip_address"])
        eventually(lambda: edge.admin.show("floatingip", floating)["status"] == "ACTIVE")
        edge.admin.delete("floatingip", floating)
        wait_until_carried_by(edge, "host2")
        assert findings(edge, "gateway-down") == []
        advice = {finding["remedy"] for finding in findings(edge, "gateway-without-backup")}
        assert advice == {"Bring host1 back."}
    finally:
        edge.lab.up()


def test_the_doctor_shows_which_tunnel_is_down(edge):
    with ExitStack() as cut:
        cut.enter_context(tunnels_cut(edge, "host1"))
        shown = Operator(edge.lab.server).follow("gateway-host-cut-off", then=cut.close)
    assert "Forwarding: false" in shown


def test_with_no_tunnel_one_host_carries_all_and_keeps_it_if_it_then_falls_silent(edge):
    with tunnels_cut(edge, "host1"):
        [finding] = eventually(lambda: findings(edge, "gateway-host-cut-off"))
        [chosen] = set(HOSTS) - {finding["object"]["name"]}
        wait_until_carried_by(edge, chosen)
        with southbound_cut(edge, chosen):
            wait_until_dead(edge, chosen)
            edge.wait_for_paths("status", "DOWN", "DOWN")
            commands = {finding["command"] for finding in findings(edge, "gateway-down")}
            own = chassis(edge, chosen)["id"]
            assert commands == {f"openstack network agent set --disable -- {own}"}
            edge.ovn.sync()
            assert holders(edge) == [{chosen}, {chosen}]


def test_a_silent_host_that_a_tunnel_reaches_keeps_its_gateway_even_if_that_goes(edge):
    before = edge.paths("host")
    with southbound_cut(edge, "host1"):
        wait_until_dead(edge, "host1")
        [finding] = eventually(lambda: findings(edge, "gateway-down"))
        assert "may still be forwarding" in finding["cause"]
        assert "on host1 reach the southbound database" in finding["remedy"]
        assert len(findings(edge, "gateway-without-backup")) == 1  # host2's own
        edge.ovn.sync()
        assert holders(edge) == [{host} for host in before]
        edge.wait_for_outbound(*edge.addresses)

        eventually(lambda: len(edge.ovn.rows("Gateway_Chassis")) == 2, what="one host for each")
        status = "ovs-appctl", "-t", Hypervisor(edge.lab, "host1").control_socket
        eventually(
            lambda: "not connected" in programs.run(*status, "connection-status"),
            what="host1 to miss the database",
        )
        with tunnels_cut(edge, "host1"):
            for _ in range(4):  # longer than it takes to give up on a host
                assert holders(edge) == [{host} for host in before]
            edge.wait_for_outbound(edge.addresses[before.index("host2")])


def test_a_host_that_loses_both_lets_go_and_takes_nothing_back_unasked(edge):
    with southbound_cut(edge, "host1"):
        with tunnels_cut(edge, "host1"):
            wait_until_carried_by(edge, "host2")
        for _ in range(3):  # longer than BFD takes to come up
            assert holders(edge) == [{"host2"}, {"host2"}]


def test_a_disabled_host_hands_over_and_is_not_listed_again_without_its_tunnel(edge):
    staying, leaving = edge.paths("host")
    edge.admin.update("agent", chassis(edge, leaving), admin_state_up=False)
    wait_until_carried_by(edge, staying)
    with tunnels_cut(edge, leaving):
        edge.admin.update("agent", chassis(edge, leaving), admin_state_up=True)
        edge.ovn.sync()
        for _ in range(2):  # listed with it, the other host would let go
            assert holders(edge) == [{staying}, {staying}]


def test_a_host_that_hears_late_of_a_move_lets_go_too(edge):
    outside = routers.gateway({"id": edge.paths("network_id")[0]})
    router = routers.new_router(edge.admin, outside, enable_default_route_bfd=False)
    [address] = routers.public_addresses(router)
    [[slow, quick]] = routers.paths(edge.admin, router, "hosts")
    eventually(lambda: edge.holders(address, "physnet0") == {slow})
    edge.lab.wait_for_ovn()
    pid = int((edge.lab.run_dir(slow) / "ovn-controller.pid").read_text())
    path = f"/v2.0/agents/{chassis(edge, quick)['id']}/l3-routers/{router['id']}"
    with paused(pid):  # so that the new list and the other's claim come together
        edge.admin.request("PUT", path, {"ha_chassis_priority": 10}).ok()
        eventually(lambda: routers.paths(edge.admin, router, "host") == [quick])
    eventually(lambda: edge.holders(address, "physnet0") == {quick}, what="one holder")
    routers.delete_router(edge.admin, router)


def test_nothing_moves_when_all_hosts_only_look_silent(edge):
    def rows():
        return {row["_uuid"] for row in edge.ovn.rows("Gateway_Chassis")}

    before, listed = edge.paths("host"), rows()
    with southbound_cut(edge, *HOSTS):
        edge.lab.server.stop()
        edge.lab.server.start()
        wait_until_dead(edge, *HOSTS)
        edge.ovn.sync()
        assert rows() == listed
        assert holders(edge) == [{host} for host in before]


def test_a_node_on_the_physnet_follows_its_routers_gateway(edge):
    admin, outside = edge.admin, {"id": edge.paths("network_id")[0]}
    flat = {"provider:network_type": "flat", "provider:physical_network": "public"}
    network = admin.network("10.7.0.0/24", **flat)
    port = admin.port(network, {"binding:host_id": "node", "binding:vnic_type": "baremetal"})
    node = edge.cable_node(port, "public")
    plain = {"enable_default_route_bfd": False}
    made = [routers.new_router(admin, routers.gateway(outside), **plain) for _ in HOSTS]
    by_host = {router["gateway_paths"][0]["hosts"][0]: router for router in made}

    def attach(router):
        routers.attach(admin, router, network)
        with namespace(edge.lab, node):
            programs.run("ip", "neigh", "flush", "all")
        wait_for_sources(edge.lab, node, INTERNET, *routers.public_addresses(router), count=4)

    attach(by_host["host2"])
    routers.delete_router(admin, by_host["host2"])
    attach(router := by_host["host1"])
    edge.lab.command("kill", "host1")
    try:
        wait_for_sources(edge.lab, node, INTERNET, *routers.public_addresses(router), count=4)
        with namespace(edge.lab, node):
            programs.run("busybox", "udhcpc", "-fnq", "-t30", "-T1", "-ipublic", "-s/bin/true")
    finally:
        edge.lab.up()
        routers.delete_router(admin, router)


def test_a_death_while_the_controller_is_away_is_seen_by_the_next(edge):
    with edge.ovn.controller_paused():
        edge.lab.command("kill", "host1")
        eventually(lambda: holders(edge, patience=0.5) == [set(), set()], what="host2 to let go")
        os.kill(edge.ovn.controller_pid, signal.SIGKILL)
    try:
        wait_until_carried_by(edge, "host2")
    finally:
        edge.lab.up()
