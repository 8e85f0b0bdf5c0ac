"""The northbound rows that each stored object becomes."""

import pytest

from tests.support.ovn import members

VLAN = {"provider:network_type": "vlan", "provider:physical_network": "physnet0"}
MAC = "02:00:00:00:00:02"


def group_name(group):
    return f"pg_{group['id'].replace('-', '_')}"


def dhcp_options(ovn, port, version=4):
    ovn.settle()
    reference = ovn.row("Logical_Switch_Port", port["id"])[f"dhcpv{version}_options"]
    return next((r["options"] for r in ovn.rows("DHCP_Options") if r["_uuid"] == reference), None)


def groups_of(ovn, port):
    ovn.settle()
    uuid = ovn.row("Logical_Switch_Port", port["id"])["_uuid"]
    return {group["name"] for group in ovn.rows("Port_Group", f"ports{{>=}}{uuid}")}


def switch_of(ovn, port_name):
    ovn.settle()
    uuid = ovn.row("Logical_Switch_Port", port_name)["_uuid"]
    [switch] = ovn.rows("Logical_Switch", f"ports{{>=}}{uuid}")
    return switch["name"]


def test_a_tunnelled_network_is_an_empty_switch_that_follows_its_name(ovn, admin):
    network = admin.network(name="before")
    admin.update("network", network, name="after")
    ovn.settle()
    switch = ovn.row("Logical_Switch", f"neutron-{network['id']}")
    assert switch["external_ids"]["neutron:network_name"] == "after"
    assert switch["ports"] == []


def test_a_physical_segment_is_a_localnet_port_that_follows_its_vlan(ovn, admin):
    vlan = admin.network(**VLAN, **{"provider:segmentation_id": 11})
    flat = admin.network(**{"provider:network_type": "flat", "provider:physical_network": "rows"})
    ovn.settle()
    admin.update("network", vlan, {"provider:segmentation_id": 12})
    for network, physnet, tag in (vlan, "physnet0", 12), (flat, "rows", []):
        [segment] = admin.list("segment", network_id=network["id"])
        assert switch_of(ovn, f"provnet-{segment['id']}") == f"neutron-{network['id']}"
        localnet = ovn.row("Logical_Switch_Port", f"provnet-{segment['id']}")
        assert (localnet["type"], localnet["addresses"]) == ("localnet", "unknown")
        assert (localnet["options"], localnet["tag_request"]) == ({"network_name": physnet}, tag)


def test_a_port_is_on_the_switch_of_the_segment_that_its_host_reaches(ovn, admin, new_chassis):
    near, far = new_chassis(), new_chassis(mappings="physnet1:br-physnet1")
    network = admin.network("10.0.0.0/24", **VLAN, **{"provider:segmentation_id": 13})
    [first] = admin.list("segment", network_id=network["id"])
    second = admin.create(
        "segment",
        network_id=network["id"],
        network_type="vlan",
        physical_network="physnet1",
        segmentation_id=13,
    )
    port = admin.port(network, {"binding:host_id": near.host}, dns_name="mover")
    assert switch_of(ovn, port["id"]) == f"neutron-{network['id']}"
    admin.update("port", port, {"binding:host_id": far.host})
    assert switch_of(ovn, port["id"]) == f"neutron-{second['id']}"

    admin.delete("segment", first)
    assert switch_of(ovn, port["id"]) == switch_of(ovn, f"provnet-{second['id']}")
    assert ovn.rows_of("Logical_Switch_Port", "segment", first) == []


def test_a_port_has_its_addresses_its_host_and_its_state(ovn, admin):
    network = admin.network("10.0.0.0/24", "fd00::/64")
    port = admin.port(network)
    own = " ".join([port["mac_address"], *(ip["ip_address"] for ip in port["fixed_ips"])])
    assert switch_of(ovn, port["id"]) == f"neutron-{network['id']}"
    row = ovn.row("Logical_Switch_Port", port["id"])
    assert (row["addresses"], row["port_security"], row["enabled"]) == (own, own, True)
    assert row["options"] == {}

    pairs = [{"ip_address": "10.1.0.0/16"}, {"ip_address": "10.2.0.2", "mac_address": MAC}]
    changes = {"binding:host_id": "there", "admin_state_up": False, "allowed_address_pairs": pairs}
    admin.update("port", port, changes)
    ovn.settle()
    row = ovn.row("Logical_Switch_Port", port["id"])
    assert members(row["port_security"]) == {f"{own} 10.1.0.0/16", f"{MAC} 10.2.0.2"}
    assert (row["options"], row["enabled"]) == ({"requested-chassis": "there"}, False)


def test_a_port_is_in_its_groups_and_in_the_drop_group_while_it_has_security(ovn, admin):
    one, two = admin.create_many("security_group", [{}, {}])
    port = admin.port(admin.network(), security_groups=[one["id"]])
    assert groups_of(ovn, port) == {"neutron_pg_drop", group_name(one)}
    admin.update("port", port, security_groups=[two["id"]])
    assert groups_of(ovn, port) == {"neutron_pg_drop", group_name(two)}
    admin.update("port", port, security_groups=[], port_security_enabled=False)
    assert groups_of(ovn, port) == set()
    assert ovn.row("Logical_Switch_Port", port["id"])["port_security"] == []


def test_dhcp_options_follow_the_subnet_the_network_and_the_port(ovn, admin):
    network = admin.network()
    subnet = admin.subnet(network, "10.0.0.0/24")
    plain = admin.port(network)
    special = admin.port(network, extra_dhcp_opts=[{"opt_name": "42", "opt_value": "10.0.0.123"}])
    ovn.settle()
    for noun, item, change, expected in [
        ("network", network, {"mtu": 1300}, {"mtu": "1300", "router": "10.0.0.1"}),
        ("subnet", subnet, {"dns_nameservers": ["10.0.0.53"]}, {"dns_server": "{10.0.0.53}"}),
    ]:
        admin.update(noun, item, change)
        shared = dhcp_options(ovn, plain)
        assert expected.items() <= shared.items()
        assert dhcp_options(ovn, special) == shared | {"ntp_server": "{10.0.0.123}"}

    admin.update("subnet", subnet, enable_dhcp=False)
    assert dhcp_options(ovn, plain) is dhcp_options(ovn, special) is None
    assert ovn.rows_of("DHCP_Options", "subnet", subnet) == []
    assert ovn.rows_of("DHCP_Options", "port", special) == []


@pytest.mark.parametrize(
    ("mode", "stateless"), [("dhcpv6-stateful", None), ("dhcpv6-stateless", "true")]
)
def test_dhcpv6_is_served_in_its_modes_and_not_for_slaac(ovn, admin, mode, stateless):
    served, slaac = (
        admin.port(admin.network("fd00::/64", subnet={"ipv6_address_mode": name}))
        for name in (mode, "slaac")
    )
    assert dhcp_options(ovn, served, 6).get("dhcpv6_stateless") == stateless
    assert dhcp_options(ovn, slaac, 6) is None


def test_each_rule_is_an_acl_of_its_group(ovn, admin):
    group, peers = admin.create_many("security_group", [{}, {}])
    port = admin.port(admin.network(), security_groups=[group["id"]])
    name = group_name(group)
    rules = {
        "ip4.src == 10.0.0.0/8 && 80 <= tcp.dst <= 90": {
            **{"protocol": "tcp", "port_range_min": 80, "port_range_max": 90},
            "remote_ip_prefix": "10.0.0.0/8",
        },
        "icmp4 && icmp4.type == 0": {"protocol": "icmp", "port_range_min": 0},
        "ip.proto == 112": {"protocol": "vrrp"},
        f"ip4.src == ${group_name(peers)}_ip4": {"remote_group_id": peers["id"]},
    }
    for rule in rules.values():
        admin.create(
            "security_group_rule", rule, security_group_id=group["id"], direction="ingress"
        )

    def acls():
        ovn.settle()
        rows = ovn.rows_of("ACL", "security_group", group)
        assert members(ovn.row("Port_Group", name)["acls"]) == {row["_uuid"] for row in rows}
        return {row["match"]: row["action"] for row in rows}

    matches = [f"inport == @{name} && ip{version}" for version in (4, 6)]
    matches += [f"outport == @{name} && ip4 && {match}" for match in rules]
    assert acls() == dict.fromkeys(matches, "allow-related")
    admin.delete("port", port)
    admin.update("security_group", group, stateful=False)
    assert acls() == dict.fromkeys(matches, "allow-stateless")
    admin.delete("security_group", peers)
    assert acls().keys() == set(matches[:-1])


def test_deletes_leave_nothing(ovn, admin):
    admin.list("security_group")  # makes the project's default group, which stays
    admin.port(admin.network())
    ovn.settle()
    before = ovn.contents()

    addresses = admin.create("address_group", addresses=["10.0.0.0/8", "fd00::/8"])
    group = admin.create("security_group")
    rule = {"direction": "ingress", "remote_address_group_id": addresses["id"]}
    admin.create("security_group_rule", rule, security_group_id=group["id"])
    network = admin.network("10.0.0.0/24", "fd00::/64", **VLAN, **{"provider:segmentation_id": 14})
    admin.create("segment", network_id=network["id"], network_type="geneve")
    options = [{"opt_name": "mtu", "opt_value": "1300"}]
    port = admin.port(network, dns_name="a", extra_dhcp_opts=options, security_groups=[group["id"]])
    ovn.settle()
    grown = {table for table, uuids in ovn.contents().items() if uuids > before[table]}
    assert grown == {
        *("Logical_Switch", "Logical_Switch_Port", "DHCP_Options", "DNS"),
        *("Port_Group", "ACL", "Address_Set"),
    }

    admin.delete("port", port)
    admin.delete("network", network)
    admin.delete("security_group", group)
    admin.delete("address_group", addresses)
    ovn.settle()
    assert ovn.contents() == before
