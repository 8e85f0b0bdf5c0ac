import pytest

from tests.api.helpers import BAD_VALUE, INVALID, ids, pick, provider, segment_of, unique


def test_a_new_network_has_neutrons_defaults(admin):
    network = admin.create("network")
    expected = {
        "name": "",
        "status": "ACTIVE",
        "admin_state_up": True,
        "shared": False,
        "router:external": False,
        "port_security_enabled": True,
        "mtu": 1442,
        "subnets": [],
        "l2_adjacency": True,
        "ipv4_address_scope": None,
        "tags": [],
        "revision_number": 1,
        "project_id": admin.project_id,
        "tenant_id": admin.project_id,
        "provider:network_type": "geneve",
        "provider:physical_network": None,
    }
    assert pick(network, expected) == expected
    assert admin.show("network", network) == network
    assert admin.list("network", project_id=admin.project_id) == [network]


@pytest.mark.parametrize(
    ("kind", "physical", "number", "mtu", "in_use"),
    [
        ("vlan", True, 4094, 1500, "VlanIdInUse"),
        ("flat", True, None, 1500, "FlatNetworkInUse"),
        ("geneve", False, 2**24 - 1, 1442, "TunnelIdInUse"),
        ("vxlan", False, 2**24 - 1, 1442, "TunnelIdInUse"),
        ("gre", False, 2**32 - 1, 1442, "TunnelIdInUse"),
    ],
)
def test_a_provider_segment_serves_one_network_at_a_time(
    admin, kind, physical, number, mtu, in_use
):
    segment = kind, unique() if physical else None, number
    for _ in range(2):
        network = admin.create("network", provider(*segment))
        assert (segment_of(network), network["mtu"]) == (segment, mtu)
        assert admin.post("network", provider(*segment)).refusal == (409, in_use)
        assert admin.list("network", provider(*segment)) == [network]
        admin.delete("network", network)


@pytest.mark.parametrize(
    ("fields", "refusal"),
    [
        ({"colour": "red"}, BAD_VALUE),
        ({"status": "DOWN"}, BAD_VALUE),
        ({"name": "x" * 256}, BAD_VALUE),
        ({"name": None}, BAD_VALUE),
        ({"admin_state_up": "maybe"}, BAD_VALUE),
        ({"dns_domain": "no.final.dot"}, BAD_VALUE),
        ({"mtu": -1}, BAD_VALUE),
        ({"mtu": 1443}, INVALID),
        ({"is_default": True}, INVALID),
        (provider("token-ring"), BAD_VALUE),
        (provider("vlan", "a:b", 5), BAD_VALUE),
        (provider("vlan", "physnet", 0), INVALID),
        (provider("vlan", "physnet", 4095), INVALID),
        (provider("vlan", None, 5), INVALID),
        (provider("vlan", "rangeless"), (503, "NoNetworkAvailable")),
        (provider("geneve", None, 2**24), INVALID),
        (provider("geneve", "physnet"), INVALID),
        (provider("flat"), INVALID),
        (provider("flat", "physnet", 5), INVALID),
        (provider(None, None, 5), INVALID),
        (provider("geneve") | {"segments": [provider("geneve")]}, INVALID),
    ],
    ids=str,
)
def test_a_bad_network_is_refused(server, fields, refusal):
    assert server.admin.post("network", fields).refusal == refusal


def test_a_vlan_can_be_renumbered_and_nothing_else_of_a_segment_changes(admin):
    physnet = unique()
    network = admin.create("network", provider("vlan", physnet, 10))
    moved = admin.update("network", network, provider("vlan", physnet, 11))
    assert segment_of(moved) == ("vlan", physnet, 11)
    admin.create("network", provider("vlan", physnet, 10))
    assert admin.put("network", network, provider(None, None, 10)).refusal == (409, "VlanIdInUse")
    assert admin.put("network", network, provider("vlan", "other")).refusal == INVALID
    assert admin.put("network", network, provider("flat")).refusal == INVALID
    assert admin.show("network", network) == moved


def test_the_mtu_stays_between_what_subnets_need_and_segments_carry(member):
    network = member.network("10.0.0.0/24", mtu=1279)
    too_small = 409, "NetworkMTUSubnetConflict"
    ipv6 = {"network_id": network["id"], "ip_version": 6, "cidr": "fd00::/64"}
    assert member.post("subnet", ipv6).refusal == too_small
    assert member.put("network", network, mtu=67).refusal == too_small
    assert member.put("network", network, mtu=1443).refusal == INVALID
    assert member.update("network", network, mtu=1280)["mtu"] == 1280
    member.create("subnet", ipv6)
    assert member.put("network", network, mtu=1279).refusal == too_small


def test_a_network_goes_with_its_subnets_but_not_while_it_has_ports(member):
    network = member.network("10.0.0.0/24", "fd00::/64")
    assert network["subnets"] == ids(
        member.list("subnet", network_id=network["id"], sort_key="ip_version", sort_dir="asc")
    )
    port = member.port(network)
    reply = member.remove("network", network)
    assert reply.refusal == (409, "NetworkInUse")
    assert port["id"] in reply.message
    member.delete("port", port)
    member.delete("network", network)
    assert member.list("subnet", network_id=network["id"]) == []
    assert member.remove("network", network).refusal == (404, "NetworkNotFound")


def test_one_external_network_at_most_is_the_default(admin):
    default = {"router:external": True, "is_default": True}
    first = admin.create("network", default)
    assert admin.post("network", default).refusal == (409, "DefaultExternalNetworkExists")
    assert admin.update("network", first, {"router:external": False})["is_default"] is False
    admin.delete("network", admin.create("network", default))
