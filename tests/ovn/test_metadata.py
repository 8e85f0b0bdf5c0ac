"""The metadata service's rows, and its agents as the server sees them. No packet is sent."""

import itertools

import pytest

from kaon.networking.model.metadata import HEARTBEAT_KEY, MAC, SERVED_PREFIX
from tests.doctor.helpers import Doctor
from tests.support.metadata import AGENT
from tests.support.ovn import Chassis, managed_ovn
from tests.support.waiting import eventually

PATIENCE = "[DEFAULT]\nagent_down_time = 3\n"
ON = f"{PATIENCE}[ovn]\novn_metadata_enabled = True\n"


@pytest.fixture(scope="module")
def ovn(ovn_tools):
    with managed_ovn(config=ON) as ovn:
        yield ovn


def routes(ovn, subnet):
    [row] = ovn.rows_of("DHCP_Options", "subnet", subnet)
    return row["options"].get("classless_static_route")


def test_it_has_the_well_known_addresses_and_leaves_nothing_when_it_is_off(ovn):
    def restart(config):
        ovn.server.stop()
        ovn.server.config_file.write_text(config)
        ovn.server.start()
        ovn.settle()
        return ovn.contents()

    admin = ovn.admin
    vlan = {"provider:network_type": "vlan", "provider:physical_network": "physnet0"}
    network = admin.network(**vlan, **{"provider:segmentation_id": 7})
    subnet = admin.subnet(network, "10.0.0.0/24")
    port = admin.port(network, port_security_enabled=False)
    assert ovn.parse_errors() == []
    service = ovn.row("Logical_Switch_Port", f"metadata-{network['id']}")
    assert service["addresses"] == f"{MAC} 169.254.169.254 fe80::a9fe:a9fe"
    assert routes(ovn, subnet) == "{169.254.169.254/32,0.0.0.0, 0.0.0.0/0,10.0.0.1}"
    assert [each["id"] for each in admin.list("port", network_id=network["id"])] == [port["id"]]

    with_it, without = ovn.contents(), restart(PATIENCE)
    assert "metadata" not in ovn.nbctl("list", "Logical_Switch_Port")
    assert "metadata" not in ovn.nbctl("list", "Port_Group")
    assert "169.254" not in ovn.nbctl("list", "ACL")
    assert routes(ovn, subnet) is None
    assert without["Logical_Switch"] == with_it["Logical_Switch"]
    assert restart(ON) == with_it


def test_its_route_finds_room_among_the_most_that_a_subnet_and_a_port_can_have(ovn):
    admin, network = ovn.admin, ovn.admin.network()
    theirs = [{"destination": f"10.9.0.{n}/32", "nexthop": "10.0.0.9"} for n in range(19)]
    theirs.append({"destination": "169.254.169.254/32", "nexthop": "10.0.0.9"})
    admin.subnet(network, "10.0.0.0/24", host_routes=theirs)
    own = ",".join(f"10.8.0.{n}/32,10.0.0.9" for n in range(11))
    port = admin.port(network, extra_dhcp_opts=[{"opt_name": "121", "opt_value": own}])
    ovn.settle()
    [row] = ovn.rows_of("DHCP_Options", "port", port)
    listed = row["options"]["classless_static_route"].strip("{}").split(", ")
    assert listed[0] == "169.254.169.254/32,0.0.0.0"
    assert 9 * (len(listed) - 1) + 5 <= 255


def test_ports_wait_for_a_dead_agent_until_it_is_deleted(ovn):
    admin, doctor = ovn.admin, Doctor(ovn.admin)
    chassis, network = Chassis(ovn).register(), ovn.admin.network("10.0.0.0/24")
    early, served, late = (admin.port(network, {"binding:host_id": chassis.host}) for _ in range(3))

    def status(port):
        return admin.show("port", port)["status"]

    def agents():
        return admin.list("agent", binary=AGENT)

    def unserved(port):
        """Once no host has answered for six seconds, doctor blames northd instead."""

        def answer_and_ask():
            chassis.resume()
            found = doctor.findings(port)
            return [each["check"] for each in found] == ["metadata-unserved"] and found[0]

        return eventually(answer_and_ask, what="metadata-unserved, and no other finding")

    chassis.claim(early)
    eventually(lambda: status(early) == "ACTIVE")
    assert "has no metadata agent" in unserved(early)["cause"]

    chassis.claim(served)
    eventually(lambda: status(served) == "ACTIVE")
    keys = [HEARTBEAT_KEY, *(SERVED_PREFIX + port["id"] for port in (served, late))]
    ovn.sbctl("set", "Chassis_Private", chassis.id, *(f'external_ids:"{k}"="0"' for k in keys))
    [agent] = eventually(agents)
    eventually(lambda: not agents()[0]["alive"], what="the agent to count as dead")
    assert unserved(late)["object"]["id"] == agent["id"]

    chassis.claim(late)  # what the agent last said of it is worth nothing now
    chassis.claim(served, up=False)
    eventually(lambda: status(served) == "DOWN")
    assert (status(early), status(late)) == ("ACTIVE", "DOWN")
    admin.delete("agent", agent)
    eventually(lambda: status(late) == "ACTIVE")
    assert agents() == []

    ovn.sbctl("set", "Chassis_Private", chassis.id, f'external_ids:"{HEARTBEAT_KEY}"="1"')
    eventually(agents)
    chassis.unregister()
    chassis.wait_until(alive=False)
    admin.delete("agent", {"id": chassis.id})
    eventually(lambda: doctor.checks(late) == ["binding-stranded", "metadata-leftover"])


def test_a_gateway_host_that_serves_a_node_needs_an_agent_too(ovn):
    admin = ovn.admin
    gateway = Chassis(ovn, mappings="public:br-ex", cms_options="enable-chassis-as-gw").register()
    flat = {"provider:network_type": "flat", "provider:physical_network": "public"}
    node = {"binding:host_id": "node", "binding:vnic_type": "baremetal"}
    admin.port(admin.network("10.0.0.0/24", **flat), node)
    findings = Doctor(admin).findings()
    assert gateway.id in [f["object"]["id"] for f in findings if f["check"] == "metadata-unserved"]


def test_a_stock_agent_needs_labels_that_a_cloud_does_not_have_unasked(ovn):
    chassis, network = Chassis(ovn).register(), ovn.admin.network("10.0.0.0/24")
    port = ovn.admin.port(network, {"binding:host_id": chassis.host})
    chassis.claim(port)
    assert "neutron:cidrs" not in ovn.nbctl("list", "Logical_Switch_Port")

    def remedies():
        ovn.sbctl("set", "Chassis_Private", chassis.id, f"{key}={next(beats)}")
        return " ".join(finding["remedy"] for finding in Doctor(ovn.admin).findings(port))

    key, beats = 'external_ids:"neutron:ovn-metadata-sb-cfg"', itertools.count(1)
    eventually(lambda: "neutron_labels = true" in remedies())
