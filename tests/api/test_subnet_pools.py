"""Subnet pools, and the address scopes that they belong to."""

import pytest

from tests.api.helpers import INVALID, pick


def carve(client, subnet_pool, network=None, **fields):
    network = network or client.network()
    source = {"subnetpool_id": subnet_pool["id"], "ip_version": subnet_pool["ip_version"]}
    return client.post("subnet", source | fields, network_id=network["id"])


def cidr_of(reply):
    return reply.ok()["subnet"]["cidr"]


@pytest.mark.parametrize(
    ("given", "prefixes", "version", "lengths"),
    [
        (["10.0.1.0/24", "10.0.0.0/24", "10.0.0.0/25"], ["10.0.0.0/23"], 4, ["8", "8", "32"]),
        (["fd00::/48"], ["fd00::/48"], 6, ["64", "64", "128"]),
    ],
)
def test_a_pool_merges_its_prefixes_and_has_neutrons_lengths(
    member, given, prefixes, version, lengths
):
    pool = member.create("subnetpool", prefixes=given)
    assert (pool["prefixes"], pool["ip_version"]) == (prefixes, version)
    assert [pool[f"{which}_prefixlen"] for which in ("min", "default", "max")] == lengths


@pytest.mark.parametrize(
    ("fields", "kind"),
    [
        ({"prefixes": []}, "EmptySubnetPoolPrefixList"),
        ({"prefixes": ["10.0.0.0/8", "fd00::/48"]}, "PrefixVersionMismatch"),
        ({"min_prefixlen": 25, "max_prefixlen": 24}, "IllegalSubnetPoolPrefixBounds"),
        ({"default_prefixlen": 7}, "IllegalSubnetPoolPrefixBounds"),
        ({"max_prefixlen": 33}, "IllegalSubnetPoolPrefixBounds"),
    ],
    ids=str,
)
def test_a_bad_pool_is_refused(member, fields, kind):
    assert member.post("subnetpool", {"prefixes": ["10.0.0.0/8"]} | fields).refusal == (400, kind)


def test_subnets_take_the_lowest_aligned_room_and_give_it_back(member):
    lengths = {"min_prefixlen": 25, "default_prefixlen": 26, "max_prefixlen": 28}
    pool = member.create("subnetpool", lengths, prefixes=["10.0.0.0/24"])
    first = carve(member, pool, cidr="10.0.0.16/28").ok()["subnet"]
    assert cidr_of(carve(member, pool)) == "10.0.0.64/26"
    assert cidr_of(carve(member, pool, prefixlen=25)) == "10.0.0.128/25"
    for fields in {}, {"cidr": "10.0.0.0/27"}, {"cidr": "10.9.0.0/28"}:
        assert carve(member, pool, **fields).refusal == (409, "SubnetAllocationError")
    assert carve(member, pool, prefixlen=24).refusal == (400, "MinPrefixSubnetAllocationError")
    assert carve(member, pool, prefixlen=29).refusal == (400, "MaxPrefixSubnetAllocationError")
    assert carve(member, pool, ip_version=6).refusal == INVALID
    assert member.remove("subnetpool", pool).refusal == (400, "SubnetPoolDeleteError")
    member.delete("subnet", first)
    assert cidr_of(carve(member, pool)) == "10.0.0.0/26"


@pytest.mark.parametrize(
    ("prefix", "length", "quota"), [("10.0.0.0/8", 24, 512), ("fd00::/8", 64, 2)]
)
def test_a_pools_quota_counts_for_each_project(admin, member, stranger, prefix, length, quota):
    fields = {"prefixes": [prefix], "default_prefixlen": length, "default_quota": quota}
    pool = admin.create("subnetpool", fields, shared=True)
    assert [carve(member, pool).status for _ in range(2)] == [201, 201]
    assert carve(member, pool).refusal == (409, "SubnetPoolQuotaExceeded")
    assert carve(stranger, pool).status == 201


def test_prefixes_grow_by_update_and_shrink_only_where_unused(member):
    pool = member.create("subnetpool", prefixes=["10.0.0.0/24"])
    carve(member, pool, prefixlen=25).ok()

    def act(action, prefix):
        path = f"/v2.0/subnetpools/{pool['id']}/{action}_prefixes"
        return member.request("PUT", path, {"prefixes": [prefix]})

    illegal = 400, "IllegalSubnetPoolPrefixUpdate"
    assert member.put("subnetpool", pool, prefixes=["10.0.0.0/25"]).refusal == illegal
    assert act("add", "10.0.1.0/24").ok() == {"prefixes": ["10.0.0.0/23"]}
    assert act("remove", "10.0.0.0/26").refusal == illegal
    assert act("remove", "10.0.0.128/25").ok() == {"prefixes": ["10.0.0.0/25", "10.0.1.0/24"]}
    assert cidr_of(carve(member, pool, prefixlen=25)) == "10.0.1.0/25"


def test_the_default_pool_serves_those_who_ask_for_it(admin, member):
    network = member.network()
    wish = {"network_id": network["id"], "ip_version": 6, "use_default_subnetpool": True}
    assert member.post("subnet", wish).refusal == (400, "BadRequest")
    default = {"prefixes": ["fd00::/48"], "is_default": True, "shared": True}
    pool = admin.create("subnetpool", default)
    try:
        assert admin.post("subnetpool", default).refusal == INVALID
        expected = {"subnetpool_id": pool["id"], "cidr": "fd00::/64"}
        assert pick(member.create("subnet", wish), expected) == expected
    finally:
        admin.update("subnetpool", pool, is_default=False)


def test_the_pools_of_a_scope_never_overlap(member):
    scope = member.create("address_scope", ip_version=4)
    scoped = {"address_scope_id": scope["id"]}
    member.create("subnetpool", scoped, prefixes=["10.0.0.0/24"])
    conflict = 409, "AddressScopePrefixConflict"
    assert member.post("subnetpool", scoped, prefixes=["10.0.0.0/8"]).refusal == conflict
    beside = member.create("subnetpool", scoped, prefixes=["10.0.1.0/24"])
    assert member.put("subnetpool", beside, prefixes=["10.0.0.0/23"]).refusal == conflict
    outside = member.create("subnetpool", prefixes=["10.0.0.0/25"])
    assert member.put("subnetpool", outside, scoped).refusal == conflict
    assert member.post("subnetpool", scoped, prefixes=["fd00::/48"]).status == 400
    assert member.remove("address_scope", scope).refusal == (409, "AddressScopeInUse")


def test_a_network_stays_within_one_scope(member):
    scope = member.create("address_scope", ip_version=4)
    one, two, unscoped = (
        member.create("subnetpool", prefixes=[f"10.{n}.0.0/16"], address_scope_id=scope_id)
        for n, scope_id in enumerate([scope["id"], scope["id"], None])
    )
    network = member.network()
    for pool in one, two:
        carve(member, pool, network, prefixlen=24).ok()
    assert member.show("network", network)["ipv4_address_scope"] == scope["id"]
    reply = carve(member, unscoped, network, prefixlen=24)
    assert reply.refusal == (400, "NetworkSubnetPoolAffinityError")
    reply = member.put("subnetpool", two, address_scope_id=None)
    assert reply.refusal == (400, "NetworkAddressScopeAffinityError")


def test_a_networks_subnets_are_taken_into_a_pool(admin, member):
    def onboard(network):
        path = f"/v2.0/subnetpools/{pool['id']}/onboard_network_subnets"
        return member.request("PUT", path, {"network_id": network["id"]})

    pool = member.create("subnetpool", prefixes=["10.0.0.0/24"], default_prefixlen=24)
    network = member.network("fd00::/64")
    subnet = member.subnet(network, "10.0.1.0/24")
    assert (
        onboard(network).ok()
        == onboard(network).ok()
        == [{"id": subnet["id"], "cidr": "10.0.1.0/24"}]
    )
    assert member.show("subnet", subnet)["subnetpool_id"] == pool["id"]
    assert member.show("subnetpool", pool)["prefixes"] == ["10.0.0.0/23"]
    assert onboard(member.network("10.0.1.128/25")).refusal == (400, "IllegalSubnetPoolUpdate")
    shared = admin.network("10.5.0.0/24", shared=True)
    assert onboard(shared).status == 403
    admin.delete("network", shared)
