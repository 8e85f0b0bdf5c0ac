"""Routers with two active gateways, under ECMP and BFD, while uplinks and hosts fail."""

import json
from contextlib import contextmanager

import pytest

from kaon.host import programs
from kaon.lab.fabric import PHYSNETS
from tests.support import routers
from tests.support.traffic import INTERNET, LOST, sources
from tests.support.waiting import eventually

pytest_plugins = ["tests.support.site"]


@contextmanager
def cut(site, node):
    site.lab.command("cut", node)
    try:
        yield
    finally:
        site.lab.command("repair", node)


@contextmanager
def killed(site, host):
    site.lab.command("kill", host)
    try:
        yield
    finally:
        site.lab.up()


@contextmanager
def floating_ip(site):
    """On the first gateway's network."""
    network = {"id": site.paths("network_id")[0]}
    floating = routers.floating_ip(site.admin, network, site.guest)
    try:
        site.wait_for_inbound(floating["floating_ip_address"])
        site.wait_for_outbound(floating["floating_ip_address"])
        yield floating
    finally:
        site.admin.delete("floatingip", floating)


def floating_status(site, floating):
    shown = site.admin.show("floatingip", floating)
    return shown["status"], shown["status_reason"]


def column(site, table, name):
    query = ["OVN_Northbound", {"op": "select", "table": table, "where": [], "columns": [name]}]
    address = site.lab.server.openrc["OVN_NB_DB"]
    [result] = json.loads(programs.run("ovsdb-client", "query", address, json.dumps(query)))
    return {str(row[name]) for row in result["rows"]}


def routes_and_sessions(site):
    return column(site, "Logical_Router_Static_Route", "_uuid"), column(site, "BFD", "_uuid")


class Layout:
    """What holds on two networks and on one. `routed` has shown that SNAT uses both gateways."""

    def test_a_cut_uplink_is_avoided_and_keeps_its_rows(self, site):
        before = routes_and_sessions(site)
        with cut(site, self.first_uplink(site)):
            site.wait_for_paths("status", "DOWN", "ACTIVE")
            assert site.paths("bfd_status") == ["down", "up"]
            assert "does not answer BFD" in site.paths("reason")[0]
            site.wait_for_outbound(site.addresses[1])
            assert routes_and_sessions(site) == before
        site.wait_until_healthy()

    def test_a_backup_takes_over_from_a_killed_host(self, site):
        first, second = site.paths("host")
        assert first != second
        with killed(site, first):
            site.wait_for_paths("host", second, second)
            site.wait_for_outbound(*site.addresses)
        site.wait_until_healthy()
        assert site.paths("host") == [first, second]


class TestTwoNetworks(Layout):
    @pytest.fixture(scope="class", autouse=True)
    @classmethod
    def router(cls, shared_site):
        with shared_site.two_networks():
            yield

    def first_uplink(self, site):
        return "isp1"

    def test_a_floating_ip_gets_every_reply_and_is_down_with_its_uplink(self, site):
        with floating_ip(site) as floating:
            assert floating_status(site, floating) == ("ACTIVE", None)
            with cut(site, "isp1"):
                site.wait_for_paths("status", "DOWN", "ACTIVE")
                assert floating_status(site, floating) == ("DOWN", site.paths("reason")[0])
            site.wait_for_paths("status", "ACTIVE", "ACTIVE")
            assert floating_status(site, floating) == ("ACTIVE", None)
            site.wait_for_inbound(floating["floating_ip_address"])

    def test_renaming_and_reordering_disturb_nothing(self, site):
        site.wait_until_healthy()
        addresses, networks = site.addresses, [{"id": key} for key in site.paths("network_id")]
        # A row's version changes with every write, and so with every change of a session's state.
        tables = "BFD", "NAT", "Logical_Router_Static_Route", "Gateway_Chassis", "Logical_Router"
        before = {table: column(site, table, "_version") for table in tables}
        site.admin.update("router", site.router, name="renamed")
        for order in -1, 1:
            gateways = map(routers.gateway, networks[::order])
            routers.change_gateways(site.admin, site.router, "update", *gateways).ok()
            assert site.addresses == addresses[::order]
            site.wait_for_outbound(*addresses)
        site.ovn.sync()
        changed = [table for table in tables if column(site, table, "_version") != before[table]]
        assert changed == ["Logical_Router"]

    def test_a_session_that_is_stuck_at_down_is_recovered(self, site):
        port = f"logical_port=lrp-{site.paths('port_id')[0]}"
        row = site.lab.sbctl("--bare", "--columns=_uuid", "find", "BFD", port).strip()
        site.lab.sbctl("set", "BFD", row, "status=down")  # as a host that lost the port may
        site.wait_for_paths("bfd_status", "down", "up")
        site.wait_until_healthy()

    def test_a_host_with_no_backup_loses_its_route_until_it_returns(self, site):
        with site.without_backups():
            site.wait_for_paths("hosts", ["host1"], ["host2"])
            site.wait_until_healthy()
            with killed(site, "host1"):
                site.wait_for_paths("status", "DOWN", "ACTIVE")
                eventually(lambda: "is dead" in site.paths("reason")[0], what="a death")
                site.wait_for_outbound(site.addresses[1])
                assert column(site, "Logical_Router_Static_Route", "nexthop") == {"172.24.2.1"}
            site.wait_until_healthy()
            assert site.paths("hosts") == [["host1"], ["host2"]]


class TestOneNetwork(Layout):
    @pytest.fixture(scope="class", autouse=True)
    @classmethod
    def router(cls, shared_site):
        with shared_site.one_network():
            yield

    def first_uplink(self, site):
        return site.paths("host")[0]

    def test_a_floating_ips_replies_spread_and_all_arrive(self, site):
        with floating_ip(site) as floating:
            address = floating["floating_ip_address"]
            replies = f"src host {address} and tcp[tcpflags] == tcp-syn|tcp-ack"
            with site.lab.capture("physnet0", replies) as packets:
                assert sources(site.lab, "internet", address, 40) == {INTERNET: 40}
            gateways = site.admin.list("port", id=site.paths("port_id"))
            assert {line.split()[1] for line in packets} == {g["mac_address"] for g in gateways}

    def test_a_session_that_moves_to_a_broken_uplink_goes_down(self, site):
        first, second = site.paths("host")
        with cut(site, second):
            site.wait_for_paths("bfd_status", "up", "down")
            with killed(site, first):
                site.wait_for_paths("host", second, second)
                site.wait_for_paths("bfd_status", "down", "down")
        site.wait_until_healthy()

    def test_gateways_with_no_backup_share_their_hosts_fate(self, site):
        """On one network, any host that could carry one gateway would back up the other."""
        with site.without_backups():
            site.wait_for_paths("hosts", ["host1"], ["host1"])
            with killed(site, "host1"):
                site.wait_for_paths("status", "DOWN", "DOWN")
                assert sources(site.lab, site.guest, INTERNET, seconds=0.5) == {LOST: 1}
            site.wait_until_healthy()


def test_a_drained_gateway_keeps_its_only_route_unless_the_new_host_hears_no_upstream(site):
    def switch(host, is_enabled):
        [agent] = site.admin.list("agent", host=host, binary="ovn-controller")
        site.admin.update("agent", agent, admin_state_up=is_enabled)

    site.lab.map_physnets("host3", *PHYSNETS)
    try:
        with site.one_gateway():
            first, second, third = eventually(lambda: len(h := site.paths("hosts")[0]) == 3 and h)
            site.wait_until_healthy()  # a backup may carry it until the new host's tunnels are up
            switch(first, False)
            site.wait_for_paths("hosts", [second, third])
            site.wait_until_healthy()
            switch(first, True)
            site.wait_for_paths("hosts", [second, third, first])
            with cut(site, third):
                switch(second, False)
                site.wait_for_paths("host", third)
                eventually(lambda: column(site, "BFD", "status") == {"init"}, what="a kept route")
                eventually(lambda: column(site, "BFD", "status") == {"down"}, what="a restart")
    finally:
        for host in "host1", "host2", "host3":
            switch(host, True)
        site.lab.map_physnets("host3", "public")


def test_two_upstreams_on_two_subnets_of_one_network(site):
    network = routers.external(site.admin, "172.24.1.0/24", "172.24.2.0/24", physnet="physnet0")
    subnets = sorted(site.admin.list("subnet", id=network["subnets"]), key=lambda s: s["cidr"])
    gateways = [routers.gateway(network, f"172.24.{number}.10") for number in (1, 2)]
    with site.routed(gateways, [(subnet["id"], None) for subnet in subnets]):
        floating = routers.floating_ip(site.admin, network, site.guest, subnet_id=subnets[0]["id"])
        site.wait_for_inbound(floating["floating_ip_address"])
        with cut(site, "isp1"):
            eventually(lambda: floating_status(site, floating)[0] == "DOWN", what="DOWN")
            site.admin.delete("floatingip", floating)
            site.wait_for_outbound("172.24.2.10")


def test_a_floating_ip_outlives_one_of_two_upstreams_on_its_subnet(site):
    network = routers.external(site.admin, "172.24.1.0/24", physnet="physnet0")
    upstreams = [(network["subnets"][0], address) for address in (None, "172.24.1.254")]
    routes = [{"destination": "0.0.0.0/0", "nexthop": "172.24.1.254"}]
    with (
        site.routed([routers.gateway(network)] * 2, upstreams, routes),
        floating_ip(site) as floating,
        cut(site, "isp1"),
    ):
        assert site.paths("next_hop") == ["172.24.1.1", "172.24.1.254"] * 2
        site.wait_for_paths("status", "DOWN", "ACTIVE", "DOWN", "ACTIVE")
        site.wait_for_inbound(floating["floating_ip_address"])
        assert floating_status(site, floating) == ("ACTIVE", None)
