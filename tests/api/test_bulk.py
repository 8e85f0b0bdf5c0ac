"""Requests are atomic: one that fails writes nothing, and so leaks no address or ID."""

import uuid

import pytest

from kaon.networking.api.assembly import RESOURCES
from tests.api.helpers import BAD_VALUE, addresses, dump, fixed, provider, unique
from tests.api.samples import BY_NAME, World, bulk_creation, is_nested, name_of, url

NOWHERE = str(uuid.uuid4())


@pytest.mark.parametrize(
    "resource", [r for r in RESOURCES if r.create and not is_nested(r)], ids=name_of
)
def test_every_resource_is_created_in_bulk(server, admin, resource):
    items = [World(server, admin).fields(resource.name) for _ in range(2)]
    reply = bulk_creation(resource, items).by(admin)
    created = reply.ok()[resource.collection]
    shown = [admin.request("GET", url(resource, item)).ok() for item in created]
    assert (reply.status, len(created)) == (201, 2)
    assert shown == [{resource.member: item} for item in created]


# What is added to two sound items and to a last one, which fails only after they were handled.
@pytest.mark.parametrize(
    ("noun", "first", "last", "kind"),
    [
        ("network", {"shared": True, "tags": ["a"]}, {"mtu": 9000}, "InvalidInput"),
        ("network", provider("flat", unique()), {}, "FlatNetworkInUse"),
        ("port", {}, fixed("10.9.9.9"), "InvalidIpForNetwork"),
        ("port", fixed("10.0.0.9"), {}, "IpAddressAlreadyAllocated"),
        ("port", {"mac_address": "02:00:00:00:00:01"}, {}, "MacAddressInUse"),
        ("subnet", {}, {}, "InvalidInput"),
        ("segment", {}, {"network_type": "flat"}, "InvalidInput"),
        ("security_group_rule", {}, {}, "SecurityGroupRuleExists"),
        ("subnetpool", {"shared": True}, {"address_scope_id": NOWHERE}, "AddressScopeNotFound"),
        ("rbac_policy", {}, {}, "DuplicateRbacPolicy"),
        ("network_segment_range", {}, {}, "NetworkSegmentRangeOverlaps"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_bulk_request_that_fails_writes_nothing(server, admin, noun, first, last, kind):
    sample = World(server, admin).fields(noun)
    items = [sample | first, sample | first, sample | last]
    before = dump(server)
    assert bulk_creation(BY_NAME[noun], items).by(admin).refusal[1] == kind
    assert dump(server) == before


def test_a_request_for_more_addresses_than_are_left_takes_none(member):
    port = {"network_id": member.network("10.0.0.0/29")["id"]}
    reply = member.request("POST", "/v2.0/ports", {"ports": [port] * 6})
    assert reply.refusal == (409, "IpAddressGenerationFailure")
    taken = [addresses(port) for port in member.create_many("port", [port] * 5)]
    assert taken == [[f"10.0.0.{host}"] for host in range(2, 7)]


def test_an_address_that_a_later_item_names_is_not_given_to_an_earlier_one(member):
    port = {"network_id": member.network("10.0.0.0/24")["id"]}
    created = member.create_many("port", [port, {"port": port | fixed("10.0.0.2")}])
    assert list(map(addresses, created)) == [["10.0.0.3"], ["10.0.0.2"]]


def test_an_update_that_fails_on_one_field_changes_no_other(server, member):
    port = member.port(member.network("10.0.0.0/24"))
    before = dump(server)
    reply = member.put("port", port, fixed("10.0.0.9", "10.9.9.9"), name="b", security_groups=[])
    assert reply.refusal == (400, "InvalidIpForNetwork")
    assert dump(server) == before


@pytest.mark.parametrize("items", [[], {}, [None], [{}] * 10_001], ids=lambda items: str(items)[:6])
def test_a_bulk_request_is_a_list_of_1_to_10000_objects(server, items):
    assert server.admin.request("POST", "/v2.0/networks", {"networks": items}).refusal == BAD_VALUE
