"""What the options in the `configured` server's file change."""

import pytest

from tests.api.helpers import INVALID, add_host, provider, segment_of


@pytest.fixture
def admin(configured):
    return configured.project("admin")


@pytest.mark.parametrize(
    ("segment", "mtu"),
    [((None,), 1600 - 58), (("vlan", "big"), 9000), (("vlan", "small", 5), 1400)],
    ids=str,
)
def test_the_mtu_follows_the_path_or_the_physnet(admin, segment, mtu):
    network = admin.create("network", provider(*segment))
    admin.delete("network", network)
    assert network["mtu"] == mtu


def test_a_segment_that_carries_less_lowers_its_networks_mtu(admin):
    network = admin.create("network", provider("vlan", "big"))
    admin.create("segment", network_id=network["id"], network_type="geneve")
    assert admin.show("network", network)["mtu"] == 1600 - 58


@pytest.mark.parametrize(
    ("segment", "named"),
    [
        (("gre", None, 5), "geneve, vxlan, vlan, flat"),
        (("vlan", "mistyped", 5), "big"),
        (("flat", "small"), "big"),
    ],
    ids=str,
)
def test_what_is_not_configured_is_refused_with_what_is(admin, segment, named):
    reply = admin.post("network", provider(*segment))
    assert reply.refusal == INVALID
    assert named in reply.message


def test_a_range_needs_a_type_that_is_loaded(admin):
    reply = admin.post("network_segment_range", network_type="gre", minimum=1, maximum=2)
    assert reply.refusal == (400, "NetworkSegmentRangeNetTypeNotSupported")


def test_without_the_fallback_a_project_with_ranges_gets_only_those(configured, admin):
    own = {"network_type": "vlan", "physical_network": "new", "minimum": 7, "maximum": 7}
    admin.create("network_segment_range", own, project_id=admin.project_id)
    assert segment_of(admin.create("network")) == ("vlan", "new", 7)
    reply = admin.post("network")
    assert reply.refusal == (503, "NoNetworkAvailable")
    assert admin.project_id in reply.message
    assert "vlan 7-7 on new" in reply.message
    assert configured.project("admin").create("network")["provider:network_type"] == "vxlan"


def test_ports_follow_the_base_mac_the_domain_and_the_limit_on_pairs(admin):
    port = admin.port(admin.network("10.0.0.0/24"), dns_name="vm")
    assert port["mac_address"].startswith("02:aa:bb:cc:")
    assert port["dns_assignment"][0]["fqdn"] == "vm.cloud.example."
    pairs = [{"ip_address": "10.0.0.8"}, {"ip_address": "10.0.0.9"}]
    reply = admin.put("port", port, allowed_address_pairs=pairs)
    assert reply.refusal == (400, "AllowedAddressPairExhausted")


def test_quotas_start_at_the_configured_limits(admin):
    limits = admin.show("quota", {"id": admin.project_id})
    assert (limits["subnet"], limits["port"]) == (1, 40)
    second = {"network_id": admin.network("10.0.0.0/24")["id"], "ip_version": 4}
    assert admin.post("subnet", second, cidr="10.0.1.0/24").refusal == (409, "OverQuota")


def test_nova_is_told_who_makes_the_tap_and_where_sockets_go(configured, admin):
    dpdk = {"datapath_type": "netdev", "configurations": {"dpdk": True}}
    network = admin.network()
    tap, socket = (
        admin.port(network, {"binding:host_id": add_host(configured, **host)})[
            "binding:vif_details"
        ]
        for host in ({}, dpdk)
    )
    assert tap["ovs_create_tap"] is False
    assert socket["vhostuser_socket"].startswith("/var/lib/vhost_sockets/vhu")
