"""Requests that arrive together, at two workers, keep every invariant."""

from functools import partial

import pytest

from tests.api.helpers import (
    CREATED,
    INVALID,
    UPDATED,
    addresses,
    fixed,
    grant,
    ids,
    outcomes,
    provider,
    race,
    segment_of,
    set_quota,
    unique,
)
from tests.api.samples import BUILT_ON, World
from tests.support.trunks import tagged

RANGE = "network_segment_range"
OVERLAPS = 409, "NetworkSegmentRangeOverlaps"
ROUNDS = 6


def created(replies, noun):
    return [reply.body[noun] for reply in replies if reply.status == 201]


def vlans(physnet, minimum, maximum):
    bounds = {"minimum": minimum, "maximum": maximum}
    return {"network_type": "vlan", "physical_network": physnet, **bounds}


def test_24_bulk_requests_of_10_ports_get_240_addresses(member):
    port = {"network_id": member.network("10.0.0.0/24")["id"]}
    batches = race([partial(member.create_many, "port", [port] * 10)] * 24)
    taken = {address for batch in batches for port in batch for address in addresses(port)}
    assert taken == {f"10.0.0.{host}" for host in range(2, 242)}
    assert len({port["mac_address"] for batch in batches for port in batch}) == 240


@pytest.mark.parametrize(
    ("fields", "winners", "kind"),
    [
        ({}, 5, "IpAddressGenerationFailure"),
        (fixed("10.0.0.4"), 1, "IpAddressAlreadyAllocated"),
        ({"mac_address": "02:00:00:00:00:01"}, 1, "MacAddressInUse"),
    ],
)
def test_ports_get_no_more_than_there_is(member, fields, winners, kind):
    network = member.network("10.0.0.0/29")
    replies = race([partial(member.post, "port", fields, network_id=network["id"])] * 12)
    assert outcomes(replies) == {CREATED: winners, (409, kind): 12 - winners}


def test_60_networks_on_50_free_ids_give_50_and_10_refusals(server, admin):
    physnet = unique()
    admin.create(RANGE, vlans(physnet, 101, 150))
    # On a busy machine every body may be late, and a worker waits for only 32 of one project's.
    clients = [admin, server.project("admin")] * 30
    replies = race([partial(each.post, "network", provider("vlan", physnet)) for each in clients])
    assert outcomes(replies) == {CREATED: 50, (503, "NoNetworkAvailable"): 10}
    taken = sorted(segment_of(network)[2] for network in created(replies, "network"))
    assert taken == list(range(101, 151))
    assert all(f"101-150 on {physnet}" in r.message for r in replies if r.status == 503)


def test_one_of_several_overlapping_ranges_is_created(admin):
    physnet = unique()
    wanted = [vlans(physnet, 10 + n, 30 + n) | {"project_id": unique()} for n in range(12)]
    replies = race([partial(admin.post, RANGE, fields) for fields in wanted])
    assert outcomes(replies) == {CREATED: 1, OVERLAPS: 11}


def test_one_of_two_ranges_grows_into_the_gap_between_them(admin):
    for _ in range(ROUNDS):
        physnet = unique()
        low, high = admin.create_many(RANGE, [vlans(physnet, 1, 9), vlans(physnet, 21, 29)])
        grow = partial(admin.put, RANGE)
        replies = race([partial(grow, low, maximum=15), partial(grow, high, minimum=15)])
        assert outcomes(replies) == {UPDATED: 1, OVERLAPS: 1}


def test_a_range_is_deleted_or_taken_from_but_not_both(admin):
    for _ in range(ROUNDS):
        physnet = unique()
        doomed = admin.create(RANGE, vlans(physnet, 1, 9))
        take = partial(admin.post, "network", provider("vlan", physnet))
        replies = race([partial(admin.remove, RANGE, doomed), take])
        assert [reply.status for reply in replies] in ([204, 503], [409, 201])


@pytest.mark.parametrize("noun", ["network", "port", "subnet", "subnetpool"])
def test_a_quota_holds(server, admin, member, noun):
    items = [World(server, member).fields(noun) for _ in range(8)]
    set_quota(admin, member, **{noun: 3}).ok()
    replies = race([partial(member.post, noun, fields) for fields in items])
    assert outcomes(replies) == {CREATED: 3, (409, "OverQuota"): 5}


def test_one_of_several_overlapping_subnets_is_created(member):
    add = partial(member.post, "subnet", network_id=member.network()["id"], ip_version=4)
    replies = race([partial(add, cidr=f"10.0.0.0/{length}") for length in range(12, 24)])
    assert outcomes(replies) == {CREATED: 1, INVALID: 11}


def test_a_pool_gives_each_prefix_once(member):
    pool = member.create("subnetpool", prefixes=["10.0.0.0/21"], default_prefixlen=24)
    carve = partial(member.post, "subnet", subnetpool_id=pool["id"], ip_version=4)
    networks = member.create_many("network", [{}] * 12)
    replies = race([partial(carve, network_id=network["id"]) for network in networks])
    assert outcomes(replies) == {CREATED: 8, (409, "SubnetAllocationError"): 4}
    cidrs = {subnet["cidr"] for subnet in created(replies, "subnet")}
    assert cidrs == {f"10.0.{n}.0/24" for n in range(8)}


def test_one_of_several_overlapping_pools_enters_a_scope(member):
    scope = member.create("address_scope", ip_version=4)
    pool = {"prefixes": ["10.0.0.0/8"], "address_scope_id": scope["id"]}
    replies = race([partial(member.post, "subnetpool", pool)] * 8)
    assert outcomes(replies) == {CREATED: 1, (409, "AddressScopePrefixConflict"): 7}


def test_a_new_project_gets_one_default_group(admin, member):
    network = admin.network()
    admin.create("rbac_policy", grant("network", network, member.project_id))
    listing = partial(member.list, "security_group", project_id=member.project_id)
    results = race([partial(member.port, network), partial(member.create, "network"), listing] * 5)
    [default] = listing()
    assert len(default["security_group_rules"]) == 4
    assert [port["security_groups"] for port in results[::3]] == [[default["id"]]] * 5
    assert list(map(ids, results[2::3])) == [[default["id"]]] * 5


def test_one_of_several_writers_has_the_revision(member):
    path, first = f"/v2.0/networks/{member.network()['id']}", {"If-Match": "revision_number=1"}
    bodies = [{"network": {"name": str(n)}} for n in range(8)]
    replies = race([partial(member.request, "PUT", path, body, first) for body in bodies])
    assert outcomes(replies) == {UPDATED: 1, (412, "RevisionNumberConstraintFailed"): 7}


def test_no_tag_is_lost(member):
    network = member.network()
    tag = f"/v2.0/networks/{network['id']}/tags"
    race([partial(member.request, "PUT", f"{tag}/{n}") for n in range(8)])
    shown = member.show("network", network)
    assert (shown["tags"], shown["revision_number"]) == (list("01234567"), 9)


def test_a_subnet_is_deleted_or_taken_from_but_not_both(member):
    for _ in range(ROUNDS):
        subnet = member.subnet(member.network(), "10.0.0.0/24")
        port = {"network_id": subnet["network_id"], "fixed_ips": [{"subnet_id": subnet["id"]}]}
        replies = race(
            [partial(member.remove, "subnet", subnet), partial(member.post, "port", port)]
        )
        assert [reply.status for reply in replies] in ([204, 404], [409, 201])


@pytest.mark.parametrize("noun", BUILT_ON)
def test_an_object_is_deleted_or_built_on_but_not_both(server, member, noun):
    world = World(server, member)
    for _ in range(ROUNDS):
        base = world.new(noun)
        build = partial(member.post, *BUILT_ON[noun](world, base))
        replies = race([partial(member.remove, noun, base), build])
        assert [reply.status for reply in replies] in ([204, 404], [409, 201], [400, 201])


@pytest.mark.parametrize("noun", BUILT_ON)
def test_an_object_is_unshared_or_built_on_but_not_both(server, member, stranger, noun):
    world = World(server, stranger)
    for _ in range(ROUNDS):
        base = World(server, member)[noun]
        policy = member.create("rbac_policy", grant(noun, base, stranger.project_id))
        build = partial(stranger.post, *BUILT_ON[noun](world, base))
        replies = race([partial(member.remove, "rbac_policy", policy), build])
        assert [reply.status for reply in replies] in ([204, 404], [409, 201])


def test_writes_that_meet_from_both_ends_do_not_deadlock(server, admin, member):
    """The fixture `no_deadlock` is the judge, since Kaon repeats a write that a deadlock ends."""
    set_quota(admin, member, port=1000, security_group_rule=1000).ok()
    world = World(server, member)
    groups = ids(member.create_many("security_group", [{}, {}]))
    inside, other = {"id": world.inside}, member.network()
    for number in range(1, ROUNDS):
        floating, policy = world.new("floatingip"), world.new("rbac_policy")
        ports = [member.port(network) for network in (inside, other, other, inside)]
        rule = {"direction": "ingress", "protocol": str(number)}
        replies = race(
            [
                *[partial(member.post, "port", network_id=world.inside, security_groups=groups)]
                * 2,
                *(
                    partial(
                        member.post,
                        "security_group_rule",
                        rule,
                        security_group_id=a,
                        remote_group_id=b,
                    )
                    for a, b in (groups, groups[::-1])
                ),
                *(
                    partial(member.post, "trunk", port_id=a["id"], sub_ports=[tagged(b, 1)])
                    for a, b in (ports[:2], ports[2:])
                ),
                partial(member.put, "floatingip", floating, router_id=None),
                partial(member.remove, "port", {"id": floating["port_id"]}),
                partial(member.remove, "network", {"id": policy["object_id"]}),
                partial(member.remove, "rbac_policy", policy),
            ]
        )
        assert [reply.status for reply in replies[:6]] == [201] * 6
        assert {reply.status for reply in replies[6:]} <= {200, 204, 404}
