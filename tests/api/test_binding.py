"""Binding ports to hosts, whose agents the tests record themselves."""

import pytest

from tests.api.helpers import add_host, pick, provider, unique

HOST = "binding:host_id"


def test_naming_a_host_binds_in_that_request_and_null_unbinds(server, admin):
    port = admin.update("port", admin.port(admin.network()), {HOST: add_host(server)})
    assert (port["binding:vif_type"], port["status"]) == ("ovs", "DOWN")
    assert port["binding:vif_details"] == {
        "port_filter": True,
        "connectivity": "l2",
        "ovs_create_tap": True,
        "bridge_name": "br-int",
        "datapath_type": "system",
        "bound_drivers": {"0": "ovn"},
    }
    unbound = {HOST: "", "binding:vif_type": "unbound", "binding:vif_details": {}}
    assert pick(admin.update("port", port, {HOST: None}), unbound) == unbound


@pytest.mark.parametrize(
    ("agent", "fields", "reason"),
    [
        ({}, {HOST: "nowhere"}, "Unknown host nowhere"),
        ({"alive": False}, {}, "is dead"),
        ({"admin_state_up": False}, {}, "is disabled"),
        ({"physnets": ["other"]}, {}, "does not map mapped"),
        ({}, {"binding:vnic_type": "smart-nic"}, "VNIC type smart-nic"),
    ],
)
def test_a_failed_binding_says_why(server, admin, agent, fields, reason):
    physnet = f"mapped-{unique()}"
    wanted = {HOST: add_host(server, physnet, **agent)} | fields
    port = admin.port(admin.network(**provider("flat", physnet)), wanted)
    assert (port["binding:vif_type"], port[HOST]) == ("binding_failed", wanted[HOST])
    assert reason in port["binding:failure_reason"]


def test_an_update_tries_a_failed_binding_again(server, admin):
    agent = {"id": add_host(server, admin_state_up=False)}
    port = admin.port(admin.network(), {HOST: agent["id"]})
    admin.update("agent", agent, admin_state_up=True)
    port = admin.update("port", port, {HOST: agent["id"]})
    assert (port["binding:vif_type"], port["binding:failure_reason"]) == ("ovs", "")


def test_a_multicast_mac_is_taken_as_by_neutron_but_does_not_bind(server, admin):
    port = admin.port(admin.network(), {HOST: add_host(server)}, mac_address="11:22:33:44:55:66")
    assert port["binding:vif_type"] == "binding_failed"
    assert "is a multicast address" in port["binding:failure_reason"]
    assert admin.update("port", port, mac_address="12:22:33:44:55:66")["binding:vif_type"] == "ovs"


def test_a_bound_port_keeps_its_mac_and_vnic_type(server, admin):
    port = admin.port(admin.network(), {HOST: add_host(server)})
    assert admin.put("port", port, mac_address="02:00:00:00:00:01").refusal == (409, "PortBound")
    assert admin.put("port", port, {"binding:vnic_type": "direct"}).refusal == (409, "PortInUse")
