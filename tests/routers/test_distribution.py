"""When a floating IP is distributed, and what it says when it is not."""

import pytest

from kaon.networking.subjects.routers import distribution
from tests.api.helpers import fixed, provider, unique
from tests.bandwidth.helpers import Policy
from tests.ovn.reads import unfollowed_reads
from tests.support import routers
from tests.support.ovn import Chassis, managed_ovn
from tests.support.trunks import tagged
from tests.support.waiting import eventually

HOST, PROFILE = "binding:host_id", "binding:profile"


@pytest.fixture(scope="module")
def ovn(new_database, ovn_tools):
    config = "[ovn]\nenable_distributed_floating_ip = true\n"
    with managed_ovn(database=new_database(), config=config) as ovn:
        Chassis(ovn, "near", "out:br-out,in:br-in", "enable-chassis-as-gw").register()
        Chassis(ovn, "far", "in:br-in").register()
        Chassis(ovn, "misread", "in:br-in, out:br-out").register()
        yield ovn
        ovn.settle()
        assert unfollowed_reads(ovn.server) == set()
        assert ovn.parse_errors() == []
        assert "Traceback" not in ovn.server.log


class Site:
    def __init__(self, ovn, outside):
        self.ovn, self.admin, self.outside = ovn, ovn.admin, outside
        self.inside = self.admin.network("10.0.0.0/24")
        self.router = routers.new_router(self.admin, routers.gateway(outside), inside=[self.inside])

    def port(self, host, **fields):
        return self.admin.port(self.inside, {HOST: host}, **fields)

    def floating_ip(self, port, **fields):
        return routers.floating_ip(self.admin, self.outside, port, **fields)

    def expect(self, floating, reason):
        def shown():
            return self.admin.show("floatingip", floating)

        wanted = {"distributed": not reason, "centralized_reason": reason}
        eventually(lambda: wanted.items() <= shown().items(), what=str(wanted))
        [own] = self.admin.list("port", device_id=floating["id"])
        columns = ([], []) if reason else (shown()["port_id"], own["mac_address"])
        rows = self.ovn.rows_of("NAT", "floatingip", floating)
        assert {str((row["logical_port"], row["external_mac"])) for row in rows} == {str(columns)}


@pytest.fixture(scope="module")
def outside(ovn):
    return routers.external(ovn.admin, "172.24.0.0/24", physnet="out")


@pytest.fixture
def site(ovn, outside):
    return Site(ovn, outside)


def test_it_depends_on_where_the_port_is_bound(site):
    admin, port = site.admin, site.port("")
    site.expect(floating := site.floating_ip(port), distribution.NO_HOST)
    for host, reason in ("far", distribution.UNMAPPED), ("near", None):
        admin.update("port", port, {HOST: host})
        site.expect(floating, reason)
    assert floating["id"] in [each["id"] for each in admin.list("floatingip", distributed="true")]
    admin.update("floatingip", floating, port_id=site.port("misread")["id"])
    site.expect(floating, distribution.UNMAPPED)
    kept = admin.list("floatingip", centralized_reason=distribution.UNMAPPED, id=floating["id"])
    assert len(kept) == 1
    freed = admin.update("floatingip", floating, port_id=None)
    assert (freed["distributed"], freed["centralized_reason"]) == (False, None)


def test_a_subport_goes_by_its_parents_migration(site):
    parent, subport = site.port("near"), site.port("")
    site.admin.create("trunk", port_id=parent["id"], sub_ports=[tagged(subport, 5)])
    site.expect(floating := site.floating_ip(subport), None)
    site.admin.update("port", parent, {PROFILE: {"migrating_to": "far"}})
    site.expect(floating, distribution.UNMAPPED)


def test_a_virtual_ip_needs_all_its_parents_hosts(site):
    pairs = [{"ip_address": "10.0.0.100"}]
    virtual = site.admin.port(site.inside, fixed("10.0.0.100"))
    parent = site.port("near", allowed_address_pairs=pairs)
    site.expect(floating := site.floating_ip(virtual), distribution.UNANNOUNCED)
    site.ovn.sync()
    [near] = site.ovn.rows("Chassis", "hostname=near", database="sb")
    claim = f"chassis={near['_uuid']}", f"virtual_parent={parent['id']}"
    site.ovn.sbctl("set", "Port_Binding", virtual["id"], *claim)
    site.expect(floating, None)
    other = site.port("far", allowed_address_pairs=pairs)
    site.expect(floating, distribution.UNMAPPED)
    site.admin.update("port", other, {HOST: "near"})
    site.expect(floating, None)


def test_a_port_that_no_switch_or_no_interface_has_stays_on_the_gateway(site):
    admin = site.admin
    vlan = admin.network("10.0.1.0/24", **provider("vlan", "in", 9))
    node = admin.port(vlan, {HOST: unique(), "binding:vnic_type": "baremetal"})
    floating = site.floating_ip(node, router_id=site.router["id"])
    site.expect(floating, distribution.FAR_AWAY)
    routers.attach(admin, site.router, vlan)
    site.expect(floating, distribution.BYPASSES_SWITCH)


@pytest.mark.parametrize("method", ["PUT", "DELETE"])
def test_it_stays_on_the_gateway_while_ports_are_forwarded_to_its_address(site, method):
    admin, port = site.admin, site.port("near")
    shared = admin.create("floatingip", floating_network_id=site.outside["id"])
    made = routers.forward(admin, shared, port, 22).ok()["port_forwarding"]
    site.expect(floating := site.floating_ip(port), distribution.FORWARDED_TO)
    elsewhere = {"port_forwarding": routers.forwarding(site.port("near"), 22)}
    path = routers.forwardings_path(shared, made)
    admin.request(method, path, elsewhere if method == "PUT" else None).ok()
    site.expect(floating, None)


def test_the_routers_gateways_can_forbid_it(ovn, site):
    site.expect(floating := site.floating_ip(site.port("near")), None)
    routers.change_gateways(site.admin, site.router, "add", routers.gateway(site.outside)).ok()
    site.expect(floating, distribution.SEVERAL_GATEWAYS)
    tunnelled = Site(ovn, routers.external(ovn.admin, "172.25.0.0/24"))
    tunnelled.expect(tunnelled.floating_ip(tunnelled.port("near")), distribution.NO_PHYSNET)


def test_it_does_not_escape_its_gateways_limit(site):
    admin, port, shared, own = site.admin, site.port("near"), Policy(site.admin), Policy(site.admin)
    info = routers.gateway(site.outside) | {"qos_policy_id": shared.id}
    admin.update("router", site.router, external_gateway_info=info)
    site.expect(floating := site.floating_ip(port, qos_policy_id=own.id), None)
    for policy, reason in (shared, distribution.SHARED_QOS), (own, None):
        policy.add("bandwidth_limit", max_kbps=1000)
        site.expect(floating, reason)
    [row] = site.ovn.rows_of("QoS", "floatingip", floating)
    assert row["match"].endswith(f'is_chassis_resident("{port["id"]}")')
