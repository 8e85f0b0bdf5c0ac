"""The rows that Neutron's metadata agent and Octavia read. `make adoption` runs those programs."""

from contextlib import closing

import pytest

from kaon.host import programs
from kaon.networking.model.metadata import HEARTBEAT_KEY, MAC
from kaon.ovn import labels
from kaon.settings import Settings
from kaon.store import facts
from kaon.store.database import Database
from tests.doctor.helpers import Doctor
from tests.support import metadata, routers
from tests.support.ovn import Chassis, managed_ovn, members, wait_for_status
from tests.support.waiting import eventually

SERVICE = metadata.ADDRESSES[4]
STOCK_KEY = "neutron:ovn-metadata-sb-cfg"


@pytest.fixture(scope="module")
def ovn(ovn_tools):
    config = "neutron_labels = true\n[ovn]\nenable_distributed_floating_ip = true\n"
    with managed_ovn(config=metadata.CONFIG + config) as ovn:
        yield ovn


def labels_of(ovn, name, table="Logical_Switch_Port"):
    ovn.settle()
    found = ovn.row(table, name)["external_ids"].items()
    return {key.removeprefix("neutron:"): text for key, text in found if key.startswith("neutron:")}


def dhcp(ovn, kind, item):
    ovn.settle()
    [row] = ovn.rows_of("DHCP_Options", kind, item)
    return row["options"]


def neutrons_port(admin, network, served=None, **fields):
    owner = {"device_owner": "network:distributed"}
    return admin.port(network, owner, device_id=f"ovnmeta-{(served or network)['id']}", **fields)


def reaches(ovn, port, mac, service_port, source=None):
    """By ovn-trace, which sends nothing."""
    source = source or port["fixed_ips"][0]["ip_address"]
    sender = f'inport == "{port["id"]}" && eth.src == {port["mac_address"]} && ip4.src == {source}'
    flow = f"{sender} && eth.dst == {mac} && ip4.dst == {SERVICE} && ip.ttl == 9 && tcp.dst == 80"
    options = f"--db={ovn.address('sb')}", "--minimal", "--no-friendly-names"
    return f'output("{service_port}")' in programs.run("ovn-trace", *options, flow)


def test_only_a_cloud_from_neutron_has_them_unasked(ovn):
    def settled(tx):
        before = labels.settled(tx, Settings()).neutron_labels
        facts.write(tx, facts.ADOPTED_AT, "2026-01-01T00:00:00Z")
        tx.discard()
        after = (labels.settled(tx, Settings(neutron_labels=own)) for own in (None, False))
        return before, *(each.neutron_labels for each in after)

    with closing(Database(ovn.server.database)) as database:
        assert database.write(settled) == (False, True, False)


def test_the_stock_agent_finds_a_new_network_and_its_guests(ovn):
    admin, network = ovn.admin, ovn.admin.network("10.0.0.0/24", "fd00::/64")
    vlan = {"network_type": "vlan", "physical_network": "physnet0", "segmentation_id": 7}
    segment = admin.create("segment", vlan, network_id=network["id"])
    port = admin.port(network, fixed_ips=[{"ip_address": "10.0.0.9"}])
    names = [f"metadata-{each['id']}" for each in (network, segment)]
    assert labels_of(ovn, names[0]) == {
        "device_owner": "network:distributed",
        "device_id": f"ovnmeta-{network['id']}",
        "cidrs": "10.0.0.0/24",
        "mtu": str(network["mtu"]),
    }
    second = admin.subnet(network, "10.0.1.0/24")
    assert [labels_of(ovn, name)["cidrs"] for name in names] == ["10.0.0.0/24 10.0.1.0/24"] * 2
    admin.delete("subnet", second)
    admin.update("network", network, mtu=1400)
    assert [labels_of(ovn, name)["mtu"] for name in names] == ["1400"] * 2
    admin.update("port", port, device_id="server", device_owner="compute:nova")
    assert labels_of(ovn, port["id"]) == {
        "port_name": "",
        "device_id": "server",
        "device_owner": "compute:nova",
        "project_id": port["project_id"],
        "cidrs": "10.0.0.9/24",
        "network_name": f"neutron-{network['id']}",
    }
    assert [each["id"] for each in admin.list("port", network_id=network["id"])] == [port["id"]]


def test_neutrons_metadata_port_serves_its_network_until_it_goes(ovn):
    admin, network = ovn.admin, ovn.admin.network()
    subnet = admin.subnet(network, "10.0.0.0/24", gateway_ip=None)
    options = [{"opt_name": "ntp-server", "opt_value": "10.0.0.123"}]
    shut = admin.port(network, security_groups=[], extra_dhcp_opts=options)
    unsecured = admin.port(network, port_security_enabled=False)
    ovn.settle()
    neutrons_port(admin, admin.network(), served=network)  # another network's has no say
    kept = neutrons_port(admin, network, fixed_ips=[{"ip_address": "10.0.0.77"}])
    later = admin.subnet(network, "10.0.1.0/24", gateway_ip=None)
    assert labels_of(ovn, kept["id"])["cidrs"] == "10.0.0.77/24 10.0.1.0/24"
    assert ovn.row("Logical_Switch_Port", kept["id"])["type"] == "localport"
    assert ovn.rows("Logical_Switch_Port", f"name=metadata-{network['id']}") == []
    for served in dhcp(ovn, "subnet", subnet), dhcp(ovn, "port", shut):
        assert served["classless_static_route"] == f"{{{SERVICE}/32,10.0.0.77}}"
        assert served["server_id"] == "10.0.0.77"
    assert dhcp(ovn, "subnet", later)["classless_static_route"] == f"{{{SERVICE}/32,0.0.0.0}}"

    ovn.sync()
    way = kept["mac_address"], kept["id"]
    assert reaches(ovn, shut, *way)
    assert reaches(ovn, unsecured, *way)
    assert not reaches(ovn, unsecured, *way, source=shut["fixed_ips"][0]["ip_address"])

    admin.delete("port", kept)
    ovn.sync()
    assert reaches(ovn, unsecured, MAC, f"metadata-{network['id']}")
    assert dhcp(ovn, "port", shut)["classless_static_route"] == f"{{{SERVICE}/32,0.0.0.0}}"


def test_a_networks_metadata_port_answers_on_each_of_its_segments(ovn):
    admin, network = ovn.admin, ovn.admin.network()
    vlan = {"network_type": "vlan", "physical_network": "physnet0", "segmentation_id": 8}
    segment = admin.create("segment", vlan, network_id=network["id"])
    subnet = admin.subnet(network, "10.0.0.0/24")
    kept = neutrons_port(admin, network, fixed_ips=[{"ip_address": "10.0.0.77"}])
    assert f"{SERVICE}/32,10.0.0.77" in dhcp(ovn, "subnet", subnet)["classless_static_route"]

    def answers(switch):
        ports = members(ovn.row("Logical_Switch", f"neutron-{switch['id']}")["ports"])
        rows = ovn.rows("Logical_Switch_Port", "type=localport")
        [row] = (row for row in rows if row["_uuid"] in ports)
        return row["name"], *row["addresses"].split()[:2]

    neutrons = kept["mac_address"], "10.0.0.77"
    assert answers(network) == (kept["id"], *neutrons)
    assert answers(segment) == (f"metadata-{segment['id']}", *neutrons)
    own = neutrons_port(admin, network, served=segment, fixed_ips=[{"ip_address": "10.0.0.78"}])
    ovn.settle()
    assert answers(segment) == (own["id"], own["mac_address"], "10.0.0.78")


def test_a_metadata_port_keeps_nothing_from_being_deleted(ovn):
    admin, network = ovn.admin, ovn.admin.network("10.0.0.0/24")
    subnet, kept = {"id": network["subnets"][0]}, neutrons_port(admin, network)
    guest = admin.port(network)
    assert admin.remove("subnet", subnet).refusal == (409, "SubnetInUse")
    assert admin.remove("network", network).refusal == (409, "NetworkInUse")
    assert admin.show("port", kept)["fixed_ips"] == kept["fixed_ips"]
    admin.delete("port", guest)
    admin.delete("subnet", subnet)
    assert admin.show("port", kept)["fixed_ips"] == []
    assert labels_of(ovn, kept["id"])["cidrs"] == ""
    admin.delete("network", network)
    assert admin.list("port", id=kept["id"]) == []
    ovn.settle()


def test_octavia_finds_its_way_and_keeps_what_it_wrote(ovn):
    admin, inside = ovn.admin, ovn.admin.network("10.0.0.0/24")
    public = routers.external(admin, "172.24.0.0/24", physnet="public")
    router = routers.new_router(admin, routers.gateway(public), inside=[inside])
    ports = {each["network_id"]: each["id"] for each in admin.list("port", device_id=router["id"])}
    for network in inside, public:
        assert labels_of(ovn, f"lrp-{ports[network['id']]}", "Logical_Router_Port") == {
            "router_name": f"neutron-{router['id']}",
            "network_name": f"neutron-{network['id']}",
            "is_ext_gw": str(network is public),
        }
        on_switch = labels_of(ovn, f"neutron-{network['id']}", "Logical_Switch")
        assert on_switch.get("provnet-physical-network") == network["provider:physical_network"]
    peer = labels_of(ovn, ports[inside["id"]])
    assert (peer["device_owner"], peer["cidrs"]) == ("network:router_interface", "10.0.0.1/24")

    vip, other = (admin.port(inside, name=f"ovn-lb-vip-{n}") for n in (1, 2))
    owner = {"device_owner": "ovn-lb-hm:distributed", "device_id": "ovn-lb-hm-1"}
    monitor = admin.port(inside, owner, port_security_enabled=False)
    switch = f"neutron-{inside['id']}"
    ovn.nbctl("lb-add", "lb", "10.0.0.2:80", "10.0.0.9:80", "--", "ls-lb-add", switch, "lb")
    floating = routers.floating_ip(admin, public, vip)
    assert labels_of(ovn, vip["id"])["port_fip"] == floating["floating_ip_address"]
    assert ovn.row("Logical_Switch_Port", vip["id"])["addresses"] == []
    row = ovn.row("Logical_Switch_Port", monitor["id"])
    assert row["type"] == "localport"
    assert "unknown" not in members(row["addresses"])

    admin.update("floatingip", floating, port_id=other["id"])
    assert ["port_fip" in labels_of(ovn, each["id"]) for each in (vip, other)] == [False, True]
    [nat] = ovn.rows_of("NAT", "floatingip", floating)
    assert nat["external_ids"]["neutron:fip_id"] == floating["id"]
    assert nat["external_ids"]["neutron:fip_port_id"] == other["id"]
    admin.delete("floatingip", floating)
    admin.update("network", inside, name="renamed")
    assert "port_fip" not in labels_of(ovn, other["id"])
    assert ovn.row("Logical_Switch", switch)["load_balancer"]


def test_a_members_floating_ip_stays_on_the_gateway_while_its_balancer_has_one(ovn):
    admin, inside = ovn.admin, ovn.admin.network("10.0.0.0/24")
    host = Chassis(ovn, mappings="outside:br-ex", cms_options="enable-chassis-as-gw").register()
    public = routers.external(admin, "172.25.0.0/24", physnet="outside")
    routers.new_router(admin, routers.gateway(public), inside=[inside])
    ports = [admin.port(inside, {"binding:host_id": host.host}) for _ in range(2)]
    floating = [routers.floating_ip(admin, public, port) for port in ports]

    def distributed():
        return [admin.show("floatingip", each)["distributed"] for each in floating]

    [held] = ports[0]["fixed_ips"]
    pool = f'external_ids:pool_1="member_1_{held["ip_address"]}:80_{held["subnet_id"]}"'
    ovn.nbctl("create", "Load_Balancer", "name=exposed", pool)
    eventually(lambda: distributed() == [True, True])
    ovn.nbctl("set", "Load_Balancer", "exposed", 'external_ids:"neutron:vip_fip"=172.25.0.99')
    eventually(lambda: distributed() == [False, True])
    assert "load balancer" in admin.show("floatingip", floating[0])["centralized_reason"]
    ovn.nbctl("lb-del", "exposed")
    eventually(lambda: distributed() == [True, True])


def test_a_stock_agent_is_listed_and_no_port_waits_for_it(ovn):
    admin, chassis = ovn.admin, Chassis(ovn).register()
    port = admin.port(admin.network("10.0.0.0/24"), {"binding:host_id": chassis.host})

    def beat(key, number):
        ovn.sbctl("set", "Chassis_Private", chassis.id, f'external_ids:"{key}"="{number}"')

    def programs_listed():
        listed = admin.list("agent", binary=metadata.AGENT, host=chassis.host)
        return [agent["configurations"].get("stock_program") for agent in listed]

    beat(HEARTBEAT_KEY, 9)
    eventually(lambda: programs_listed() == [None])
    chassis.claim(port)
    beat(STOCK_KEY, 10)
    wait_for_status(admin, port, "ACTIVE")
    assert programs_listed() == [metadata.AGENT]
    assert Doctor(admin).checks(port) == []
    beat("neutron:ovn-neutron-agent-sb-cfg", 11)
    eventually(lambda: programs_listed() == ["neutron-ovn-agent"])
    beat(HEARTBEAT_KEY, 12)
    eventually(lambda: programs_listed() == [None])
