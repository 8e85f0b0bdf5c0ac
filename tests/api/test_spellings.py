"""Values that people type differently mean the same, in bodies and in filters."""

import pytest

from tests.api.helpers import BAD_VALUE, fixed, ids, provider, segment_of, unique
from tests.api.samples import World

MAC = "fa:16:3e:0a:0b:0c"


@pytest.mark.parametrize(
    ("noun", "name", "stored", "spellings"),
    [
        ("network", "admin_state_up", True, ["true", "True", "TRUE", 1, "1"]),
        ("network", "admin_state_up", False, ["false", "False", 0, "0"]),
        ("network", "mtu", 1400, ["1400", " 1400", 1400.0]),
        ("network", "dns_domain", "example.org.", ["Example.ORG."]),
        ("subnet", "ip_version", 4, ["4"]),
        ("subnet", "cidr", "10.0.0.0/24", ["10.0.0.9/24", "10.0.0.0/255.255.255.0"]),
        ("port", "mac_address", MAC, ["FA:16:3E:0A:0B:0C", "fa-16-3e-0a-0b-0c", "fa16.3e0a.0b0c"]),
        ("security_group_rule", "ethertype", "IPv6", ["ipv6", "IPV6"]),
        ("security_group_rule", "protocol", "tcp", ["TCP"]),
        ("security_group_rule", "protocol", "6", [6, "06"]),
        ("security_group_rule", "remote_ip_prefix", "10.0.0.9/32", ["10.0.0.9"]),
        ("subnetpool", "max_prefixlen", "28", [28]),
        ("network_segment_range", "maximum", 15, ["15"]),
        ("network_segment_range", "network_type", "vlan", ["VLAN"]),
    ],
    ids=str,
)
def test_each_spelling_is_stored_as_one_and_finds_it(server, admin, noun, name, stored, spellings):
    for spelling in spellings:
        item = World(server, admin).new(noun, **{name: spelling})
        assert item[name] == stored
        assert type(item[name]) is type(stored)
        assert ids(admin.list(noun, {name: spelling}, id=item["id"])) == [item["id"]]


def test_ipv6_addresses_ignore_case_and_compression(member):
    network = member.network()
    subnet = member.subnet(network, "FD00:00AB:0:0::/64", gateway_ip="FD00:AB::0001")
    assert (subnet["cidr"], subnet["gateway_ip"]) == ("fd00:ab::/64", "fd00:ab::1")
    assert member.list("subnet", cidr="fd00:0ab::0/64", gateway_ip="FD00:AB::1") == [subnet]
    port = member.port(network, fixed("FD00:00AB:0000:0000:0000:0000:0000:00FF"))
    assert port["fixed_ips"][0]["ip_address"] == "fd00:ab::ff"
    for query in "ip_address=fd00:AB:0::0ff", "ip_address_substr=AB::FF":
        assert member.list("port", fixed_ips=query) == [port]
    reply = member.post("port", fixed("fd00:ab:0::Ff"), network_id=network["id"])
    assert reply.refusal == (409, "IpAddressAlreadyAllocated")
    assert member.put("subnet", subnet, dns_nameservers=["fd00::A", "fd00:0::a"]).status == 400


def test_a_rule_is_found_by_its_normalized_cidr_in_any_spelling(server, member):
    remote = {"ethertype": "IPv6", "remote_ip_prefix": "FD00:0::9/64"}
    rule = World(server, member).new("security_group_rule", **remote)
    assert member.list("security_group_rule", normalized_cidr="FD00:0::/64") == [rule]


def test_a_mac_in_another_spelling_is_the_same_mac(admin):
    port = admin.port(admin.network(), mac_address=MAC)
    reply = admin.post("port", network_id=port["network_id"], mac_address=MAC.upper())
    assert reply.refusal == (409, "MacAddressInUse")
    assert admin.update("port", port, mac_address=MAC.upper()) == port


def test_ids_ignore_case_in_bodies_and_filters(member):
    network = member.network()
    port = member.create("port", network_id=network["id"].upper())
    assert port["network_id"] == network["id"]
    assert member.list("port", network_id=network["id"].upper()) == [port]


def test_provider_attributes_and_quotas_take_numbers_as_text(admin):
    physnet = unique()
    network = admin.create("network", provider("VLAN", physnet, "007"))
    assert segment_of(network) == ("vlan", physnet, 7)
    assert admin.list("network", provider("Vlan", physnet, "7")) == [network]
    assert admin.update("quota", {"id": admin.project_id}, port="12")["port"] == 12


@pytest.mark.parametrize("noun", ["network", "security_group", "network_segment_range"])
def test_tenant_id_is_project_id(server, admin, noun):
    world, project_id = World(server, admin), unique()
    keys = "tenant_id", "project_id"
    created = [admin.create(noun, world.fields(noun), name="a", **{k: project_id}) for k in keys]
    assert [item["project_id"] for item in created] == [project_id] * 2
    for key in keys:
        assert ids(admin.list(noun, {key: project_id}, name="a")) == sorted(ids(created))
    reply = admin.post(noun, world.fields(noun), tenant_id=project_id, project_id=unique())
    assert reply.refusal == BAD_VALUE
