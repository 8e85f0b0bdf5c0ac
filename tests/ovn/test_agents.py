"""Chassis as agents, binding, and the status of ports."""

import pytest

from tests.support.ovn import paused, wait_for_status
from tests.support.waiting import eventually


@pytest.fixture
def network(admin):
    return admin.network("10.0.0.0/24")


def bind(admin, port, host):
    return admin.update("port", port, {"binding:host_id": host})


def failure(port):
    assert (port["binding:vif_type"], port["status"]) == ("binding_failed", "DOWN")
    return port["binding:failure_reason"]


def test_a_chassis_is_an_agent_that_follows_its_settings(ovn, admin, new_chassis):
    chassis = new_chassis(cms_options="enable-chassis-as-gw,availability-zones=east")
    agent = chassis.agent
    assert (agent["host"], agent["binary"]) == (chassis.host, "ovn-controller")
    assert (agent["agent_type"], agent["availability_zone"]) == (
        "OVN Controller Gateway agent",
        "east",
    )
    assert agent["configurations"]["bridge-mappings"] == "physnet0:br-physnet0"

    admin.update("agent", agent, description="rack 4")
    ovn.sbctl("remove", "Chassis", chassis.id, "other_config", "ovn-cms-options")
    chassis.wait_until(agent_type="OVN Controller agent", description="rack 4")


def test_a_silent_host_is_dead_and_takes_no_port_until_it_answers(admin, network, new_chassis):
    silent, healthy = new_chassis(), new_chassis()
    silent.fall_silent()
    silent.wait_until(alive=False)
    assert healthy.agent["alive"]
    port = bind(admin, admin.port(network), silent.host)
    assert f"{silent.host} is dead" in failure(port)

    silent.resume()
    silent.wait_until(alive=True)
    port = bind(admin, port, silent.host)
    assert (port["binding:vif_type"], port["binding:failure_reason"]) == ("ovs", "")


def test_a_stalled_northd_kills_no_host(ovn, new_chassis):
    chassis = new_chassis()

    def heartbeats():
        return int(ovn.nbctl("get", "NB_Global", ".", "nb_cfg"))

    with paused(ovn.pid("northd")):
        chassis.fall_silent()
        twice_the_limit = heartbeats() + 6
        eventually(lambda: heartbeats() >= twice_the_limit)
        assert chassis.agent["alive"]
    chassis.wait_until(alive=False)


def test_a_host_that_leaves_is_dead_and_can_return(ovn, new_chassis):
    chassis = new_chassis()
    chassis.unregister()
    chassis.wait_until(alive=False)
    ovn.sbctl("chassis-add", chassis.id, "geneve", "192.0.2.1")  # by hand, with nothing to answer
    chassis.wait_until(host="", alive=False)
    chassis.unregister()
    chassis.register()


def test_deleting_a_dead_agent_removes_its_chassis_and_a_live_one_returns(ovn, admin, new_chassis):
    dead, live = new_chassis(), new_chassis()
    dead.fall_silent()
    dead.wait_until(alive=False)
    for chassis in dead, live:
        admin.delete("agent", chassis.agent)

    def names(table):
        return {row["name"] for row in ovn.rows(table, database="sb")} & {dead.id, live.id}

    live.wait_until(alive=True)
    eventually(lambda: names("Chassis") == names("Chassis_Private") == {live.id})
    assert dead.agent is None


def test_binding_tells_how_to_plug(admin, network, new_chassis):
    port = admin.port(network, {"binding:host_id": new_chassis().host})
    assert (port["binding:vif_type"], port["status"]) == ("ovs", "DOWN")
    details = {"bridge_name": "br-int", "datapath_type": "system", "port_filter": True}
    assert details.items() <= port["binding:vif_details"].items()
    port = bind(admin, port, None)
    assert (port["binding:vif_type"], port["binding:vif_details"]) == ("unbound", {})


def test_a_binding_to_an_unknown_host_fails_and_an_update_retries_it(admin, network, new_chassis):
    port = admin.port(network, {"binding:host_id": "latecomer"})
    assert "Unknown host latecomer" in failure(port)
    new_chassis("latecomer")
    assert admin.update("port", port, name="again")["binding:vif_type"] == "ovs"


def test_a_binding_fails_until_the_physnet_is_mapped(ovn, admin, new_chassis):
    chassis = new_chassis()
    network = admin.network(**{"provider:network_type": "flat", "provider:physical_network": "far"})
    port = admin.port(network, {"binding:host_id": chassis.host})
    assert "does not map far" in failure(port)
    assert "which has physnet0" in failure(port)

    ovn.sbctl("set", "Chassis", chassis.id, 'other_config:ovn-bridge-mappings="a:br-a, far:br-far"')
    eventually(lambda: "far" in chassis.agent["configurations"]["bridge-mappings"])
    assert bind(admin, port, chassis.host)["binding:vif_type"] == "ovs"


def test_a_vnic_type_that_ovn_cannot_plug_and_a_disabled_agent_fail(admin, network, new_chassis):
    chassis = new_chassis()
    port = admin.port(network, {"binding:host_id": chassis.host, "binding:vnic_type": "vdpa"})
    assert "VNIC type vdpa" in failure(port)
    admin.update("agent", chassis.agent, admin_state_up=False)
    assert "is disabled" in failure(admin.port(network, {"binding:host_id": chassis.host}))


def test_a_reinstalled_host_binds_beside_its_dead_chassis(admin, network, new_chassis):
    old = new_chassis()
    old.unregister()
    old.wait_until(alive=False)
    new_chassis(old.host)
    assert admin.port(network, {"binding:host_id": old.host})["binding:vif_type"] == "ovs"


def test_a_port_is_active_only_while_it_is_enabled_and_claimed(admin, network, new_chassis):
    chassis = new_chassis()
    port, control = (admin.port(network, {"binding:host_id": chassis.host}) for _ in range(2))
    chassis.claim(port, up=False)  # its flows are not in place yet
    chassis.claim(control)
    wait_for_status(admin, control, "ACTIVE")
    assert admin.show("port", port)["status"] == "DOWN"

    chassis.claim(port)
    wait_for_status(admin, port, "ACTIVE")
    assert admin.show("port", port)["revision_number"] > port["revision_number"]
    for enabled, status in (False, "DOWN"), (True, "ACTIVE"):
        admin.update("port", port, admin_state_up=enabled)
        wait_for_status(admin, port, status)
    chassis.release(port)
    wait_for_status(admin, port, "DOWN")
    chassis.unregister()
    wait_for_status(admin, control, "DOWN")


def test_a_moved_port_is_down_until_its_new_host_claims_it(admin, network, new_chassis):
    old, new = new_chassis(), new_chassis()
    port, control = (admin.port(network, {"binding:host_id": old.host}) for _ in range(2))
    old.claim(port)
    wait_for_status(admin, port, "ACTIVE")
    assert bind(admin, port, new.host)["status"] == "DOWN"
    old.claim(control)
    wait_for_status(admin, control, "ACTIVE")
    assert admin.show("port", port)["status"] == "DOWN"

    new.claim(port)
    wait_for_status(admin, port, "ACTIVE")


def test_bandwidths_separated_by_commas_all_count(new_chassis):
    options = "resource_provider_bandwidths=br-physnet0:10:20,rp_tunnelled:30:,enable-chassis-as-gw"
    chassis = new_chassis(cms_options=options)
    assert chassis.agent["agent_type"] == "OVN Controller Gateway agent"
    assert chassis.agent["configurations"]["resource_provider_bandwidths"] == {
        "br-physnet0": {"egress": 10, "ingress": 20},
        "rp_tunnelled": {"egress": 30, "ingress": None},
    }
