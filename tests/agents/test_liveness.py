"""Agents beside a server that has OVN, gives them two seconds, and prohibits some VNIC types."""

import time

import pytest

from tests.agents.helpers import Reporter, providers
from tests.bandwidth.helpers import EGRESS, Policy, failure
from tests.doctor.helpers import wind_clocks
from tests.support.ovn import Chassis, managed_ovn, paused, wait_for_status
from tests.support.waiting import eventually

CONFIG = """
[DEFAULT]
agent_down_time = 2
[ovs_driver]
vnic_type_prohibit_list = direct
[sriov_driver]
vnic_type_prohibit_list = macvtap
"""


@pytest.fixture(scope="module")
def ovn(ovn_tools):
    with managed_ovn(config=CONFIG) as ovn:
        yield ovn


@pytest.fixture
def admin(ovn):
    return ovn.admin


def test_a_silent_agent_is_dead_and_takes_no_port_until_it_reports(ovn, admin, physnet, network):
    host = Reporter(admin, "sriov", {physnet: ["ens5"]})
    assert host.send().ok()["report_interval"] == pytest.approx(2 / 3)
    host.wait_until(alive=False)
    assert "is dead" in failure(host.bind(network, "direct"))
    with ovn.chores_paused():
        assert host.beat().bind(network, "direct")["binding:vif_type"] == "hw_veb"


def test_prohibited_vnic_types_neither_bind_nor_attract_servers(
    ovn, admin, placement, physnet, network
):
    sriov = Reporter(admin, "sriov", {physnet: ["ens5"]}, bandwidths="ens5:1:1").synced()
    ovs = Reporter(admin, "ovs", {physnet: ["br0"]}, sriov.host, bandwidths="br0:1:1").synced()
    with ovn.chores_paused():
        assert "[sriov_driver]" in failure(sriov.beat().bind(network, "macvtap"))
        offloaded = ovs.beat().bind(network, "direct", {"capabilities": ["switchdev"]})
        assert "[ovs_driver]" in failure(offloaded)

    def vnic_types(provider):
        traits = placement.show(provider, "traits")["traits"]
        return {trait.partition("VNIC_TYPE_")[2] for trait in traits} - {""}

    assert vnic_types(ovs.provider("br0")) == {"NORMAL"}
    assert vnic_types(sriov.provider("ens5")) == {"DIRECT", "DIRECT_PHYSICAL"}


def test_a_host_with_an_agent_and_a_chassis_offers_its_bandwidth_once(
    ovn, admin, placement, physnet, network
):
    options = "resource_provider_bandwidths=br0:500:500"
    chassis = Chassis(ovn, mappings=f"{physnet}:br0", cms_options=options).register()

    def offered():
        names = providers(admin, chassis.host)
        return [name.split(":")[1] for name in names if name.endswith(":br0")]

    eventually(lambda: offered() == ["OVN Controller agent"])
    host = Reporter(admin, "ovs", {physnet: ["br0"]}, chassis.host, bandwidths="br0:100:100")
    host.synced()
    assert offered() == ["Open vSwitch agent"]
    with ovn.chores_paused():
        port = host.beat().bind(network, qos_policy_id=Policy.guaranteeing(admin, 60).id)
    assert placement.usage(host.provider("br0"))[EGRESS] == 60

    admin.delete("port", port)
    admin.delete("agent", host.agent)
    eventually(lambda: offered() == ["OVN Controller agent"])


def test_a_port_needs_the_chassis_and_the_word_of_a_live_agent(ovn, admin):
    chassis, network = Chassis(ovn), admin.network()
    with ovn.chores_paused():
        host = Reporter(admin, "ovs", {}, chassis.host).beat()
        assert "no OVN chassis" in failure(host.bind(network))
        chassis.register()
        port = host.bind(network)
    chassis.claim(port)

    def is_after_beat(status, devices):
        return host.beat(devices=devices) and admin.show("port", port)["status"] == status

    eventually(lambda: is_after_beat("ACTIVE", [port["id"]]))
    eventually(lambda: is_after_beat("DOWN", []))
    wait_for_status(admin, port, "ACTIVE")  # the agent has died, and OVN still carries the port
    assert not host.agent["alive"]


def test_a_stalled_northd_kills_no_agent(ovn, admin):
    chassis = Chassis(ovn).register()
    host, silent = Reporter(admin, "ovs", {}, chassis.host), Reporter(admin, "ovs", {})
    with paused(ovn.pid("northd")):
        silent.beat()

        def time_is_up():
            assert host.beat().agent["alive"]
            assert chassis.agent["alive"]
            return not silent.agent["alive"]

        eventually(time_is_up)


def test_reports_and_listings_write_nothing_to_ovn(ovn, admin):
    host = Reporter(admin, "ovs", {}, Chassis(ovn).register().host).beat()
    ovn.settle()
    with ovn.writes() as transactions:
        for _ in range(40):
            host.send().ok()
            admin.list("agent")
    # What is left is the chassis' heartbeat, which goes by the clock.
    assert {operation["table"] for each in transactions for operation in each} <= {"NB_Global"}
    assert len(transactions) < 20


def test_a_restart_of_the_server_syncs_nothing_and_kills_no_agent(ovn, placement, physnet):
    host = Reporter(ovn.admin, "ovs", {physnet: ["br0"]}, bandwidths="br0:100:100").synced()
    placement.replace(nic := host.provider("br0"), "inventories", {EGRESS: {"total": 7}}).ok()
    with ovn.chores_paused():
        host.beat()
        ovn.server.stop()
    # An outage far longer than the usual patience, which in turn outlasts any slow start.
    wind_clocks(ovn.server, "UPDATE agents SET heartbeat_timestamp = '2020-01-01 00:00:00'")
    ovn.server.config_file.write_text(CONFIG.replace("agent_down_time = 2", ""))
    ovn.server.start()
    time.sleep(1.5)  # it looks for silent agents once a second

    assert host.agent["alive"]
    host.beat()
    Reporter(ovn.admin, "ovs", {physnet: ["br0"]}, bandwidths="br0:1:1").synced()
    assert placement.show(nic, "inventories")["inventories"][EGRESS]["total"] == 7
