"""Ports on hosts that have agents, and on those that need none."""

import uuid

import pytest

from tests.agents.helpers import on_vlan
from tests.bandwidth.helpers import HOST, Policy, failure, unique
from tests.support.ovn import wait_for_status

SLOT = {"pci_slot": "0000:03:10.0"}


def test_a_normal_port_is_plugged_straight_into_the_agents_bridge(reporter, physnet, network):
    host = reporter("ovs", {physnet: ["br0"]})
    host.beat(datapath_type="netdev", configurations={"integration_bridge": "br-vm"})
    port = host.bind(network)
    assert (port["binding:vif_type"], port["status"]) == ("ovs", "DOWN")
    wanted = {"ovs_hybrid_plug": False, "bridge_name": "br-vm", "datapath_type": "netdev"}
    assert port["binding:vif_details"].items() >= wanted.items()


@pytest.mark.parametrize(
    ("vnic_type", "vif_type"),
    [("direct", "hw_veb"), ("macvtap", "hw_veb"), ("direct-physical", "hostdev_physical")],
)
def test_sriov_ports_tell_nova_their_vlan(admin, reporter, physnet, network, vnic_type, vif_type):
    host = reporter("sriov", {physnet: ["ens5"]}).beat()
    flat = {"provider:network_type": "flat", "provider:physical_network": physnet}
    for on, vlan in (network, "100"), (admin.create("network", flat), "0"):
        port = host.bind(on, vnic_type, SLOT)
        assert port["binding:vif_type"] == vif_type
        assert port["binding:vif_details"].items() >= {("vlan", vlan), ("port_filter", False)}


def test_a_function_with_a_representor_goes_on_the_switch(reporter, physnet, network):
    host = reporter("ovs", {physnet: ["br0"]}).beat()
    port = host.bind(network, "direct", SLOT | {"capabilities": ["switchdev"]})
    assert port["binding:vif_type"] == "ovs"


def test_a_failure_names_what_the_host_lacks(admin, reporter, physnet, network):
    ovs, sriov = reporter("ovs", {"other": ["br0"]}).beat(), reporter("sriov", {"other": ["e0"]})
    sriov.beat()
    assert "bridge_mappings" in failure(ovs.bind(network))
    assert "kaon agent sriov" in failure(ovs.bind(network, "direct"))
    assert "physical_device_mappings" in failure(sriov.bind(network, "direct"))
    assert "cannot use tunnels" in failure(sriov.bind(admin.network(), "direct"))
    assert "Unsupported" in failure(sriov.bind(network, "vdpa"))

    sriov.mappings[physnet] = ["e1"]
    sriov.beat()
    assert "puts it on other" in failure(
        sriov.bind(network, "direct", {"physical_network": "other"})
    )
    admin.update("agent", sriov.agent, admin_state_up=False)
    assert "disabled" in failure(sriov.beat().bind(network, "direct"))


def test_a_function_is_active_while_its_own_host_lists_it(admin, reporter, physnet, network):
    host, other = (reporter("sriov", {physnet: ["ens5"]}).beat() for _ in range(2))
    port = host.bind(network, "direct", SLOT)
    other.beat(devices=[port["id"]])
    assert (admin.show("port", port)["status"], other.devices()) == ("DOWN", [])

    host.beat(devices=[port["id"]])
    wait_for_status(admin, port, "ACTIVE")
    assert admin.update("port", port, admin_state_up=False)["status"] == "DOWN"
    admin.update("port", port, admin_state_up=True)
    wait_for_status(admin, port, "ACTIVE")
    other.beat(devices=[])
    assert admin.show("port", port)["status"] == "ACTIVE"
    host.beat(devices=[])
    wait_for_status(admin, port, "DOWN")


def test_a_host_is_told_its_functions_settings(admin, reporter, physnet):
    policy = Policy.guaranteeing(admin, egress=2000, ingress=9000)
    policy.add("bandwidth_limit", max_kbps=5000).ok()
    network = admin.create("network", on_vlan(physnet, 7), qos_policy_id=policy.id)
    host = reporter("sriov", {physnet: ["ens5"]}).beat()
    port = host.bind(network, "macvtap", SLOT, port_security_enabled=False)
    host.bind(network, "direct-physical")

    assert host.devices() == [
        {
            **{"id": port["id"], "mac_address": port["mac_address"], "vnic_type": "macvtap"},
            **{"physical_network": physnet, "vlan": 7, "min_kbps": 2000, "max_kbps": 5000},
            **{"admin_state_up": True, "spoof_check": False, "propagate_uplink_status": True},
            **SLOT,
        }
    ]


def test_a_node_binds_as_ironic_asks(admin, physnet):
    flat = {"provider:network_type": "flat", "provider:physical_network": physnet}
    port = admin.port(admin.network("10.0.0.0/24", **flat))
    admin.update("port", port, mac_address="52:54:00:12:34:56")
    deploy = {"binding:vnic_type": "baremetal", HOST: str(uuid.uuid4()), "binding:profile": {}}
    bound = admin.update("port", port, deploy)
    assert (bound["binding:vif_type"], bound["status"]) == ("other", "ACTIVE")

    unbound = admin.update("port", port, {HOST: "", "binding:profile": {}})
    assert (unbound["binding:vif_type"], unbound["status"]) == ("unbound", "DOWN")
    assert admin.update("port", port, mac_address=None)["mac_address"].startswith("fa:16:3e")
    tunnelled = admin.port(admin.network(), deploy | {HOST: unique("node")})
    assert "no flat or VLAN segment" in failure(tunnelled)


def test_a_nodes_port_says_what_to_do_on_its_switch(server, admin, physnet, network):
    def setup(links):
        changed = admin.update("port", port, {"binding:profile": {"local_link_information": links}})
        assert changed["status"] == "ACTIVE"  # or Ironic would fail the deployment
        return changed["binding:vif_details"]["switch_setup"].partition("Put ")[2]

    port = admin.port(network, {"binding:vnic_type": "baremetal", HOST: str(uuid.uuid4())})
    where = f"on VLAN 100 of {physnet}, untagged."
    for unusable in None, "tor1", [{}], [None, 5], [{"port_id": [], "switch_id": "\x1b[2J"}]:
        assert setup(unusable) == f"the node's switch port {where}"
    first = {"switch_id": "0a:1b:2c:3d:4e:5f", "port_id": "Eth1/7"}
    named = f"port Eth1/7 of switch 0a:1b:2c:3d:4e:5f and port Eth1/7 of switch tor2 {where}"
    assert setup([first, first | {"switch_info": "tor2"}]) == named
    assert named in " ".join(server.kaon("doctor", port["id"]).stdout.split())
    assert admin.update("port", port, {HOST: ""})["binding:vif_details"] == {}
