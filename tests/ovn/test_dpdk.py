"""Hosts whose switch runs DPDK. Their chassis say what ovn-controller would."""

import pytest

from tests.agents.helpers import Reporter
from tests.support.nova import PLUGGED, Bindings, in_catalog, of_new_server
from tests.support.ovn import wait_for_status
from tests.support.trunks import tagged

HOST, TYPE, DETAILS = "binding:host_id", "binding:vif_type", "binding:vif_details"
PLAIN, DPDK = "geneve,internal,tap", "dpdk,dpdkvhostuser,dpdkvhostuserclient,geneve,internal,tap"


@pytest.fixture
def new_host(new_chassis):
    def make(datapath="netdev", types=DPDK):
        return new_chassis(config={"datapath-type": datapath, "iface-types": types})

    return make


def test_only_a_normal_port_on_a_bridge_with_dpdk_gets_a_socket(admin, new_host):
    network, host = admin.network(), new_host().host
    port = admin.port(network, {HOST: host})
    assert port[TYPE] == "vhostuser"
    assert port[DETAILS] == {
        "vhostuser_socket": f"/var/run/openvswitch/vhu{port['id'][:11]}",
        "vhostuser_mode": "server",
        "vhostuser_ovs_plug": True,
        "bridge_name": "br-int",
        "datapath_type": "netdev",
        "port_filter": False,
        "connectivity": "l2",
        "bound_drivers": {"0": "ovn"},
    }
    offloaded = {"binding:vnic_type": "direct", "binding:profile": {"capabilities": ["switchdev"]}}
    for fields in (
        {HOST: host} | offloaded,
        {HOST: new_host(types=PLAIN).host},
        {HOST: new_host(datapath="system").host},
    ):
        assert admin.port(network, fields)[TYPE] == "ovs"


def test_an_agent_names_the_directory_of_its_sockets(ovn, admin, new_host):
    agent = Reporter(admin, "ovs", {}, new_host().host)
    with ovn.chores_paused():
        agent.beat(datapath_type="netdev", configurations={"vhostuser_socket_dir": "/run/vhost/"})
        port = agent.bind(admin.network())
    admin.delete("agent", agent.agent)
    assert port[DETAILS]["vhostuser_socket"] == f"/run/vhost/vhu{port['id'][:11]}"


def test_a_trunk_comes_up_and_migrates_without_waiting_for_a_nic(ovn, admin, new_host):
    source, target, network = new_host(), new_host(), admin.network()
    parent, subport = (
        admin.port(network, of_new_server() | {HOST: source.host}),
        admin.port(network),
    )
    trunk = admin.create("trunk", port_id=parent["id"], sub_ports=[tagged(subport, 10)])
    with in_catalog(admin) as nova:
        for port in parent, subport:
            source.claim(port)
            wait_for_status(admin, port, "ACTIVE")
        assert admin.show("trunk", trunk)["status"] == "ACTIVE"
        nova.wait_for(parent, PLUGGED)

        Bindings(admin, parent).create(target.host).ok()
        admin.update("port", parent, {"binding:profile": {"migrating_to": target.host}})
        nova.wait_for(parent, PLUGGED, times=2)
    ovn.settle()
    for port in parent, subport:
        options = ovn.row("Logical_Switch_Port", port["id"])["options"]
        assert options == {"requested-chassis": f"{source.host},{target.host}"}
