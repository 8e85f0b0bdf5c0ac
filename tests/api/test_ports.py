import re

import pytest

from tests.api.helpers import BAD_VALUE, fixed, ids, pick

MAC = "02:00:00:00:00:01"


@pytest.fixture
def network(admin):
    return admin.network("10.0.0.0/24")


def test_a_new_port_has_neutrons_defaults(admin, network):
    port = admin.port(network)
    expected = {
        "status": "DOWN",
        "admin_state_up": True,
        "fixed_ips": [{"subnet_id": network["subnets"][0], "ip_address": "10.0.0.2"}],
        "ip_allocation": "immediate",
        "device_id": "",
        "device_owner": "",
        "port_security_enabled": True,
        "security_groups": ids(admin.list("security_group", project_id=admin.project_id)),
        "allowed_address_pairs": [],
        "extra_dhcp_opts": [],
        "binding:host_id": "",
        "binding:vif_type": "unbound",
        "binding:vif_details": {},
        "binding:vnic_type": "normal",
        "binding:profile": {},
    }
    assert pick(port, expected) == expected
    assert re.fullmatch("fa:16:3e(:[0-9a-f]{2}){3}", port["mac_address"])
    assert admin.show("port", port) == port


def pairs(*given):
    return {"allowed_address_pairs": [{"ip_address": address} for address in given]}


def test_bad_fields_are_refused_on_create_and_on_update(admin, network):
    port = admin.port(network, security_groups=[])
    for fields, refusal in [
        ({"mac_address": "ff:ff:ff:ff:ff:ff"}, BAD_VALUE),
        ({"mac_address": "00:00:00:00:00:00"}, BAD_VALUE),
        ({"mac_address": "02:00:00:00:00"}, BAD_VALUE),
        ({"binding:vnic_type": "wireless"}, BAD_VALUE),
        ({"binding:profile": {"a": "x" * 4096}}, BAD_VALUE),
        ({"binding:vif_type": "ovs"}, BAD_VALUE),
        ({"dns_name": "under_score"}, BAD_VALUE),
        ({"dns_name": "vm.elsewhere."}, BAD_VALUE),
        ({"extra_dhcp_opts": [{"opt_name": "mtu"}]}, BAD_VALUE),
        (pairs("224.0.0.1"), BAD_VALUE),
        (pairs("10.0.0.9", "10.0.0.9"), (400, "DuplicateAddressPairInRequest")),
        (pairs(*(f"10.0.1.{n}" for n in range(11))), (400, "AllowedAddressPairExhausted")),
        (
            pairs("10.0.0.9") | {"port_security_enabled": False},
            (409, "AddressPairAndPortSecurityRequired"),
        ),
    ]:
        assert admin.post("port", fields, network_id=network["id"]).refusal == refusal, fields
        assert admin.put("port", port, fields).refusal == refusal, fields
    assert admin.list("port", network_id=network["id"]) == [port]


def test_a_mac_is_unique_within_its_network(admin, network):
    first, second = admin.port(network, mac_address=MAC), admin.port(network)
    in_use = 409, "MacAddressInUse"
    assert admin.post("port", network_id=network["id"], mac_address=MAC).refusal == in_use
    assert admin.put("port", second, mac_address=MAC).refusal == in_use
    assert admin.port(admin.network(), mac_address=MAC)["mac_address"] == MAC
    assert admin.update("port", first, mac_address=MAC) == first
    assert admin.update("port", first, mac_address=None)["mac_address"].startswith("fa:16:3e:")
    assert admin.update("port", second, mac_address=MAC)["mac_address"] == MAC


def test_an_address_pair_without_a_mac_takes_the_ports(admin, network):
    given = [{"ip_address": "10.0.1.0/24"}, {"ip_address": "fd00::1", "mac_address": MAC}]
    port = admin.port(network, allowed_address_pairs=given)
    assert port["allowed_address_pairs"] == [given[0] | pick(port, ["mac_address"]), given[1]]


def test_security_groups_need_port_security(member):
    network = member.network(port_security_enabled=False)
    port = member.port(network)
    assert (port["port_security_enabled"], port["security_groups"]) == (False, [])
    groups = {"security_groups": [member.create("security_group")["id"]]}
    reply = member.put("port", port, groups)
    assert reply.refusal == (400, "PortSecurityAndIPRequiredForSecurityGroups")
    member.update("port", port, groups, port_security_enabled=True)
    reply = member.put("port", port, port_security_enabled=False)
    assert reply.refusal == (409, "PortSecurityPortHasSecurityGroup")
    opened = member.update("port", port, port_security_enabled=False, security_groups=None)
    assert (opened["port_security_enabled"], opened["security_groups"]) == (False, [])


def option(name, value, version=4):
    return {"opt_name": name, "opt_value": value, "ip_version": version}


def test_dhcp_options_merge_and_null_removes_one(admin, network):
    held = [option("mtu", "1400"), option("67", "a.efi"), option("dns-server", "fd00::1", 6)]
    port = admin.port(network, extra_dhcp_opts=held)
    given = [{"opt_name": "mtu", "opt_value": "1300"}, option("67", None), option("3", "10.0.0.9")]
    port = admin.update("port", port, extra_dhcp_opts=given)
    assert port["extra_dhcp_opts"] == [option("mtu", "1300"), held[2], given[2]]
    assert port["extra_dhcp_opts_ignored"] == []


def test_dhcp_options_that_ovn_cannot_serve_are_kept_and_named(admin, network):
    given = [option("toaster", "on"), option("mtu", "large"), option("router", "10.0.0.9")]
    port = admin.port(network, extra_dhcp_opts=given)
    assert port["extra_dhcp_opts"] == given
    reasons = {entry["opt_name"]: entry["reason"] for entry in port["extra_dhcp_opts_ignored"]}
    assert reasons == {"toaster": "OVN has no such option", "mtu": "'large' is not an integer"}


@pytest.mark.parametrize(
    ("name", "host"), [("", "host-10-0-0-2"), ("VM1", "vm1"), ("vm1.openstacklocal.", "vm1")]
)
def test_each_address_has_a_dns_name(admin, network, name, host):
    expected = {"ip_address": "10.0.0.2", "hostname": host, "fqdn": f"{host}.openstacklocal."}
    assert admin.port(network, dns_name=name)["dns_assignment"] == [expected]


def test_ports_are_found_by_address_subnet_and_group(member):
    network = member.network("10.0.0.0/24", "10.0.4.0/24")
    group = member.create("security_group")
    member.port(network, fixed("10.0.0.200"), name="a", security_groups=[group["id"]])
    member.port(network, fixed("10.0.4.20", "10.0.4.200"), name="b")
    for query, names in [
        ({"fixed_ips": "ip_address=10.0.4.20"}, ["b"]),
        ({"fixed_ips": "ip_address_substr=.200"}, ["a", "b"]),
        ({"fixed_ips": "ip_address_substr=%"}, []),
        ({"fixed_ips": ["ip_address_substr=.200", f"subnet_id={network['subnets'][0]}"]}, ["a"]),
        ({"security_groups": group["id"]}, ["a"]),
    ]:
        assert sorted(port["name"] for port in member.list("port", query)) == names, query
