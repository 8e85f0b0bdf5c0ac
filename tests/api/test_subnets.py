import pytest

from tests.api.helpers import BAD_VALUE, INVALID, addresses, fixed, pick, pool


@pytest.fixture
def network(member):
    return member.network()


@pytest.mark.parametrize(
    ("cidr", "given", "gateway", "pools"),
    [
        ("10.0.0.0/24", {}, "10.0.0.1", [("10.0.0.2", "10.0.0.254")]),
        ("10.0.0.0/30", {}, "10.0.0.1", [("10.0.0.2", "10.0.0.2")]),
        ("10.0.0.0/24", {"gateway_ip": None}, None, [("10.0.0.1", "10.0.0.254")]),
        ("10.0.0.0/24", {"gateway_ip": "10.9.9.9"}, "10.9.9.9", [("10.0.0.1", "10.0.0.254")]),
        (
            "10.0.0.0/24",
            {"gateway_ip": "10.0.0.9"},
            "10.0.0.9",
            [("10.0.0.1", "10.0.0.8"), ("10.0.0.10", "10.0.0.254")],
        ),
        ("10.0.0.0/31", {"enable_dhcp": False}, "10.0.0.0", [("10.0.0.1", "10.0.0.1")]),
        ("fd00::/64", {}, "fd00::", [("fd00::1", "fd00::ffff:ffff:ffff:ffff")]),
        ("fd00::/120", {"gateway_ip": "fe80::1"}, "fe80::1", [("fd00::1", "fd00::ff")]),
    ],
    ids=str,
)
def test_the_gateway_and_pools_follow_from_the_cidr(member, network, cidr, given, gateway, pools):
    subnet = member.subnet(network, cidr, **given)
    assert subnet["gateway_ip"] == gateway
    assert subnet["allocation_pools"] == [pool(*ends) for ends in pools]


def pools(*hosts):
    return {"allocation_pools": [pool(f"10.0.0.{a}", f"10.0.0.{b}") for a, b in hosts]}


def routes(count):
    hops = [{"destination": f"10.9.{n}.0/24", "nexthop": "10.0.0.9"} for n in range(count)]
    return {"host_routes": hops}


IPV6 = {"ip_version": 6, "cidr": "fd00::/64"}

BAD_CHANGES = [
    ({"gateway_ip": "10.0.0.0"}, INVALID),
    ({"gateway_ip": "10.0.0.255"}, INVALID),
    ({"gateway_ip": "fd00::1"}, INVALID),
    (pools((1, 9)), (409, "GatewayConflictWithAllocationPools")),
    (pools((9, 5)), (400, "InvalidAllocationPool")),
    (pools((9, 255)), (400, "OutOfBoundsAllocationPool")),
    (pools((2, 9), (9, 20)), (409, "OverlappingAllocationPools")),
    ({"allocation_pools": [{"start": "10.0.0.2"}]}, BAD_VALUE),
    ({"dns_nameservers": ["10.0.0.9", "10.0.0.9"]}, BAD_VALUE),
    ({"dns_nameservers": [f"10.9.0.{n}" for n in range(6)]}, (400, "DNSNameServersExhausted")),
    (routes(21), (400, "HostRoutesExhausted")),
    ({"host_routes": [{"destination": "fd00::/64", "nexthop": "10.0.0.9"}]}, INVALID),
    ({"service_types": ["toaster"]}, BAD_VALUE),
]


@pytest.mark.parametrize(
    ("fields", "refusal"),
    [
        *BAD_CHANGES,
        ({"cidr": "10.0.0.0/33"}, BAD_VALUE),
        ({"cidr": "0.0.0.0/0"}, INVALID),
        ({"cidr": "10.0.0.0/31"}, INVALID),
        ({"cidr": "224.0.0.0/24"}, INVALID),
        ({"cidr": "fd00::/64"}, INVALID),
        ({"cidr": None}, (400, "BadRequest")),
        ({"prefixlen": 24}, (400, "BadRequest")),
        ({"ip_version": 5}, BAD_VALUE),
        ({"ipv6_ra_mode": "slaac"}, INVALID),
        (IPV6 | {"ipv6_ra_mode": "slaac", "ipv6_address_mode": "dhcpv6-stateful"}, INVALID),
        (IPV6 | {"ipv6_address_mode": "slaac", "enable_dhcp": False}, INVALID),
        (IPV6 | {"ipv6_address_mode": "dhcpv6-stateless", "cidr": "fd00::/80"}, INVALID),
    ],
    ids=lambda value: str(value)[:60],
)
def test_a_bad_subnet_is_refused(member, network, fields, refusal):
    sound = {"network_id": network["id"], "ip_version": 4, "cidr": "10.0.0.0/24"}
    assert member.post("subnet", sound | fields).refusal == refusal


def test_an_update_is_checked_like_a_create(member, network):
    subnet = member.subnet(network, "10.0.0.0/24")
    for fields, refusal in [*BAD_CHANGES, ({"cidr": "10.0.0.0/23"}, BAD_VALUE)]:
        assert member.put("subnet", subnet, fields).refusal == refusal, fields
    assert member.show("subnet", subnet) == subnet


def test_subnets_overlap_only_across_networks(member):
    network = member.network("10.0.0.0/24", "10.0.1.0/24")
    for cidr in "10.0.0.0/24", "10.0.0.128/25", "10.0.0.0/8":
        reply = member.post("subnet", network_id=network["id"], ip_version=4, cidr=cidr)
        assert reply.refusal == INVALID
        assert "10.0.0.0/24" in reply.message
    assert len(member.network("10.0.0.0/24")["subnets"]) == 1


def test_lists_keep_their_order_and_null_empties_them(member, network):
    given = {"dns_nameservers": ["10.0.0.9", "10.0.0.3", "10.0.0.5"], **routes(20)}
    subnet = member.subnet(network, "10.0.0.0/24", **given)
    assert pick(member.show("subnet", subnet), given) == given
    emptied = member.update("subnet", subnet, dict.fromkeys(given))
    assert pick(emptied, given) == {"dns_nameservers": [], "host_routes": []}


def test_changed_pools_apply_at_once_and_ports_keep_their_addresses(member, network):
    subnet = member.subnet(network, "10.0.0.0/24", **pools((10, 10)))
    first = member.port(network)
    member.update("subnet", subnet, pools((20, 20)))
    assert addresses(member.port(network)) == ["10.0.0.20"]
    member.update("subnet", subnet, pools((10, 11)))
    assert addresses(member.port(network)) == ["10.0.0.11"]
    assert addresses(member.show("port", first)) == ["10.0.0.10"]


def test_the_gateway_moves_onto_a_ports_address_only_if_that_port_can_route(member, network):
    subnet = member.subnet(network, "10.0.0.0/24", **pools((10, 20)))
    member.port(network, fixed("10.0.0.5", "10.0.0.10"))
    for change in {"gateway_ip": "10.0.0.5"}, {"gateway_ip": "10.0.0.10", **pools((11, 20))}:
        assert member.put("subnet", subnet, change).refusal == (409, "GatewayIpInUse")
    assert member.show("subnet", subnet) == subnet

    member.port(network, fixed("10.0.0.6"), port_security_enabled=False)
    pairs = [{"ip_address": "0.0.0.0/0"}, {"ip_address": "10.0.0.8"}]
    member.port(network, fixed("10.0.0.7"), allowed_address_pairs=pairs)
    member.port(network, fixed("10.0.0.8"))
    for address in "10.0.0.6", "10.0.0.7", "10.0.0.8":
        assert member.update("subnet", subnet, gateway_ip=address)["gateway_ip"] == address


def test_a_subnet_stays_while_a_port_has_an_address_in_it(member, network):
    subnet = member.subnet(network, "10.0.0.0/24")
    port = member.port(network, fixed("10.0.0.7"))
    assert member.remove("subnet", subnet).refusal == (409, "SubnetInUse")
    member.update("port", port, fixed())
    member.delete("subnet", subnet)
    assert member.show("network", network)["subnets"] == []
