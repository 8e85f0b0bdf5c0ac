"""What users type reaches OVN's little languages as data, or not at all."""

import json

import pytest

ODD = [
    '"); drop; /*',
    "back\\slash\\",
    '\\"',
    "{}}{ $set @group, a=b",
    "\u00e9\u4e16\U0001f600",
    "two\nlines",
    "x" * 255,
]
USUAL = {
    "10.0.0.9": "1 3 6 7 9 16 21 28 32 41 42 44 54 66 150 255",
    "10.0.0.8,10.0.0.9": "3 6 7 9 16 21 28 32 41 42 44 150",
    "1": "19 23 26 31 35 36 37 38 46 51 58 59",
    "0": "19 23 26 31 35 36 37 38 46 51 58 59",
    "boot.example.org": "12 15 66 67 tag:!ipxe,67 119 210 252",
    "0.0.0.0/0,10.0.0.1,10.1.0.1/32,0.0.0.0": "121 249",
}


def options(names, value, version=4):
    return [{"opt_name": name, "opt_value": value, "ip_version": version} for name in names]


@pytest.fixture
def network(admin):
    return admin.network("10.0.0.0/24", "fd00::/64")


def test_the_check_for_parse_errors_sees_one(ovn, admin, network):
    admin.port(network)
    switch = f"neutron-{network['id']}"
    ovn.settle()
    ovn.nbctl("acl-add", switch, "to-lport", "1", "no.such.field == 1", "drop")
    assert "no.such.field" in str(ovn.parse_errors())
    ovn.nbctl("acl-del", switch)
    assert ovn.parse_errors() == []


def test_odd_names_stay_text(ovn, admin):
    for name in ODD:
        network = admin.network(name=name)
        port = admin.port(network, {"binding:host_id": name.replace(",", "")}, name=name)
        ovn.settle()
        switch = ovn.row("Logical_Switch", f"neutron-{network['id']}")
        assert switch["external_ids"]["neutron:network_name"] == name
        assert (
            ovn.row("Logical_Switch_Port", port["id"])["external_ids"]["neutron:port_name"] == name
        )
    assert ovn.parse_errors() == []


def test_every_dhcp_option_that_is_served_is_one_that_ovn_can_parse(ovn, admin, network):
    for value, names in USUAL.items():
        port = admin.port(network, extra_dhcp_opts=options(names.split(), value))
        assert port["extra_dhcp_opts_ignored"] == []
    six = options(["23"], "[fd00::53],fd00::54", 6) + options(["24"], "a.example,b.example", 6)
    assert admin.port(network, extra_dhcp_opts=six)["extra_dhcp_opts_ignored"] == []
    assert ovn.parse_errors() == []


def test_odd_dhcp_options_stay_text_or_are_left_out(ovn, admin, network):
    names = {name for names in USUAL.values() for name in names.split()} | {
        "server_mac",
        ODD[0][:3],
    }
    for value in [*ODD, "", '"', '""', "{}", ",", "-1", "10.0.0.1/8"]:
        given = options(names, value) + options(["23", "24"], value, 6)
        port = admin.port(network, extra_dhcp_opts=given)
        assert "server_mac" in str(port["extra_dhcp_opts_ignored"])
    port = admin.port(network, extra_dhcp_opts=options(["67"], 'a"); drop; \\'))
    assert ovn.parse_errors() == []
    [row] = ovn.rows_of("DHCP_Options", "port", port)
    assert json.loads(row["options"]["bootfile_name"]) == 'a"); drop; \\'


def test_every_shape_of_rule_and_pair_is_one_that_ovn_can_parse(ovn, admin, network):
    group = admin.create("security_group")
    addresses = admin.create("address_group", addresses=["0.0.0.0/0", "10.0.0.1/8", "::/0"])
    shapes = [{"protocol": name} for name in ("0", "255", "icmp", "sctp", "dccp", "udplite", "gre")]
    shapes += [
        {"protocol": name, "port_range_min": low, "port_range_max": high}
        for name in ("tcp", "udp", "sctp", "icmp")
        for low, high in ((1, 1), (2, 255))
    ]
    shapes += [{"remote_address_group_id": addresses["id"]}, {"remote_group_id": group["id"]}]
    for ethertype, prefixes in [
        ("IPv4", ["10.0.0.1/8", "10.0.0.1"]),
        ("IPv6", ["fd00::1/64", "::ffff:10.0.0.1/128"]),
    ]:
        common = {"security_group_id": group["id"], "direction": "ingress", "ethertype": ethertype}
        for shape in [*shapes, *({"remote_ip_prefix": prefix} for prefix in prefixes)]:
            assert admin.post("security_group_rule", common | shape).status in (201, 409), shape
    pairs = [{"ip_address": a} for a in ("0.0.0.0/0", "::/0", "10.1.2.3/16", "fd00:1::1/48")]
    admin.port(network, security_groups=[group["id"]], allowed_address_pairs=pairs)
    admin.port(network, security_groups=[group["id"]], fixed_ips=[])
    assert ovn.parse_errors() == []
